"""Generated HEIF files."""

import io

from pillow_heif import HeifFile


def encode_heif(images, **options):
    heif, file = HeifFile(), io.BytesIO()
    for image in images:
        heif.add_from_pillow(image)
    heif.save(file, quality=90, enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()
