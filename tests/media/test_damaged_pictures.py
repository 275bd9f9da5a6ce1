"""A picture that has lost a part is an error, and one with a camera's harmless quirk is not."""

import io
import re
import struct
import zlib

import numpy as np
import pytest
from made_heif import encode_heif
from made_media import encode_picture
from PIL import Image, ImageFile

from iadg.media import MediaError, read_picture, read_pictures

END = b"\xff\xd9"
JPEGS = {
    "baseline": ("RGB", {}),
    "optimised": ("RGB", {"optimize": True, "subsampling": 0}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_blocks": 4}),
    "progressive-restarts": ("RGB", {"progressive": True, "restart_marker_rows": 1}),
    "grey": ("L", {"restart_marker_rows": 1}),
    "cmyk": ("CMYK", {}),
}
QUIRKS = {
    "none": lambda jpeg: jpeg,
    "stray-bytes": lambda jpeg: jpeg[:-2] + bytes(range(1, 40)) + END,
    "padding": lambda jpeg: jpeg[:-2] + bytes(5000) + END,
    "bytes-after-the-end": lambda jpeg: jpeg + bytes(range(256)),
    "no-end-marker": lambda jpeg: jpeg[:-2],
    "strays-in-the-header": lambda jpeg: jpeg.replace(b"\xff\xdb", b"abc\xff\xdb", 1),
    "strays-before-restarts": lambda jpeg: re.sub(rb"(?=\xff[\xd0-\xd7])", b"\0" * 9 + b"\xff", jpeg),
    "unknown-version": lambda jpeg: jpeg.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "zeros-in-the-scan-header": lambda jpeg: jpeg.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0"),
}


@pytest.fixture(scope="module")
def head(portrait):
    return Image.fromarray(portrait[40:171, 150:297])


@pytest.fixture(params=JPEGS)
def jpeg(request, head):
    mode, options = JPEGS[request.param]
    return encode_picture(head.convert(mode), "JPEG", **options)


@pytest.fixture(params=[False, True], ids=["strict", "lenient"])
def either_pillow(request, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", request.param)


def assert_damaged(source):
    with pytest.raises(MediaError, match="damaged"):
        list(read_pictures(source))


def test_a_cameras_quirks_change_no_pixel(jpeg, capfd):
    expected = np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))
    for name, quirk in QUIRKS.items():
        assert np.array_equal(read_picture(quirk(jpeg)), expected), name
    assert capfd.readouterr().err == ""


def test_a_webcams_jpeg_without_huffman_tables(head):
    jpeg = encode_picture(head, "JPEG")
    bare = jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(b"\xff\xda") :]
    assert np.array_equal(read_picture(QUIRKS["stray-bytes"](bare)), read_picture(jpeg))


@pytest.mark.parametrize(
    "quirk", ["none", "strays-in-the-header", "strays-before-restarts", "unknown-version"]
)
def test_a_jpeg_that_lost_a_part_and_kept_its_end(jpeg, quirk):
    jpeg = QUIRKS[quirk](jpeg)
    half = len(jpeg) // 2
    for rest in (END, jpeg[half + 400 :], bytes(len(jpeg) - half) + END):
        assert_damaged(jpeg[:half] + rest)
    assert_damaged(jpeg[:-30] + END)


def test_a_jpeg_that_lost_whole_scans_or_restart_intervals(head):
    progressive = encode_picture(head, "JPEG", progressive=True)
    starts = [found.start() for found in re.finditer(rb"\xff\xda", progressive)]
    for start, following in zip(starts, [*starts[1:], -2], strict=True):
        assert_damaged(progressive[:start] + END)
        assert_damaged(progressive[:start] + progressive[following:])
    restarted = QUIRKS["strays-before-restarts"](encode_picture(head, "JPEG", restart_marker_blocks=4))
    one, eight_later, *_ = [found.start() for found in re.finditer(rb"\xff\xd3", restarted)]
    assert_damaged(restarted[:one] + restarted[eight_later:])


def test_a_pil_image_is_checked_until_it_is_loaded(head):
    jpeg = encode_picture(head, "JPEG")
    assert_damaged(Image.open(io.BytesIO(jpeg[:2000] + END)))
    whole, cut = Image.open(io.BytesIO(jpeg)), Image.open(io.BytesIO(jpeg[:2000] + END))
    for image in (whole, cut):
        image.draft("RGB", (70, 60))
    assert read_picture(whole).shape == (66, 74, 3)
    assert_damaged(cut)


@pytest.mark.parametrize("kind", ["PNG", "GIF", "WEBP", "TIFF", "AVIF", "BMP", "PPM", "JPEG2000", "HEIF"])
def test_other_formats_that_lost_a_part(head, kind, either_pillow, recwarn):
    frames = {"save_all": True, "append_images": [head.rotate(180)]}
    options = {} if kind in ("BMP", "PPM", "JPEG2000") else frames
    content = encode_heif([head, head]) if kind == "HEIF" else encode_picture(head, kind, **options)
    assert len(list(read_pictures(content))) == 1 + bool(options)
    cut = len(content) * 3 // 4
    for rest in (b"", content[-12:], content[cut + len(content) // 10 :]):
        assert_damaged(content[:cut] + rest)


def test_a_png_whose_data_ends_neatly_but_early(head):
    png = bytearray(encode_picture(head, "PNG"))
    png[20:24] = struct.pack(">I", 2 * head.height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert_damaged(png)


def test_a_gif_that_ends_between_frames(head):
    gif = encode_picture(head, "GIF", save_all=True, append_images=[head.rotate(180)], duration=100)
    assert_damaged(gif[: gif.rindex(b"\x21\xf9\x04")])


def test_a_jpeg_2000_that_lost_a_whole_tile(head):
    content = encode_picture(head, "JPEG2000", tile_size=(64, 64))
    assert np.array_equal(read_picture(content), head)
    assert_damaged(content[: content.rindex(b"\xff\x90\0\x0a")] + END)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000"])
@pytest.mark.parametrize(("raised", "seen"), [(KeyboardInterrupt,) * 2, (OSError, MediaError)])
def test_whatever_a_file_object_raises_ends_the_call(head, kind, raised, seen):
    class Failing(io.BytesIO):
        def __getattribute__(self, name):
            if name in ("read", "seek"):
                calls.append(name)
                if len(calls) == failing_call:
                    raise raised
            return super().__getattribute__(name)

    content, calls, failing_call = encode_picture(head, kind), [], 0
    read_picture(Failing(content))
    for failing_call in range(2, len(calls) + 1):  # noqa: B007
        calls.clear()
        with pytest.raises(seen):
            read_picture(Failing(content))
