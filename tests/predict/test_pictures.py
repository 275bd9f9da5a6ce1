import io
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from made_media import encode_picture, encode_video, looks_like, quadrants
from PIL import Image

from iadg.errors import UsageError
from iadg.media import Limits, MediaError, TooLargeError, holds_video, is_media, read_picture, read_pictures

# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: lambda p: p,
    2: lambda p: p[:, ::-1],
    3: lambda p: p[::-1, ::-1],
    4: lambda p: p[::-1],
    5: lambda p: p.swapaxes(0, 1),
    6: lambda p: np.rot90(p),
    7: lambda p: p[::-1, ::-1].swapaxes(0, 1),
    8: lambda p: np.rot90(p, -1),
}
HEIC = Path(__file__).with_name("turned_quadrants.heic")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientation_is_applied_once(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = tmp_path / "顔 1.picture"
    path.write_bytes(encode_picture(STORED[orientation](quadrants()), kind, exif=exif))
    with Image.open(path) as image:
        for source in (path, path.read_bytes(), image, image):
            assert looks_like(read_picture(source), quadrants())


def test_turned_heic_is_an_upright_picture():
    assert not holds_video(HEIC)
    assert looks_like(read_picture(HEIC), quadrants())


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "BMP"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG")])
def test_colour_modes(mode, kind):
    image = Image.fromarray(quadrants()).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert looks_like(read_picture(encode_picture(image, kind)), quadrants())


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize(("dtype", "factor"), [(np.uint8, 1), (np.uint16, 257)])
def test_grey_is_scaled_not_clipped(kind, dtype, factor):
    grey = np.arange(256).reshape(16, 16)
    pixels = read_picture(encode_picture((grey * factor).astype(dtype), kind))
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels, np.dstack([grey] * 3))


def test_arrays_of_other_channel_counts_and_strides():
    pixels = quadrants()
    assert np.array_equal(read_picture(np.dstack([pixels, np.full_like(pixels[..., 0], 255)])), pixels)
    assert np.array_equal(read_picture(pixels[..., 1]), pixels[..., [1, 1, 1]])
    assert read_picture(pixels[::-1, :, ::-1]).flags.c_contiguous


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (quadrants() / 255, "float64.*uint8"),
        (quadrants().transpose(2, 0, 1), "shape"),
        (np.zeros((0, 4, 3), np.uint8), "shape"),
        (None, "NoneType"),
    ],
)
def test_wrong_arguments_are_refused(source, cause):
    with pytest.raises(UsageError, match=cause):
        read_picture(source)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a readable"),
        (encode_picture(quadrants(), "JPEG")[:-60], "damaged"),
        (encode_picture(np.ones((4, 4), np.float32), "TIFF"), "floating-point"),
    ],
    ids=["empty", "postscript", "cut", "float"],
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(MediaError, match=rf"bad\.jpg: .*{cause}"):
        read_picture(tmp_path / "bad.jpg")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(MediaError, match="not a regular file"):
        read_picture(tmp_path / "pipe.jpg")


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_a_pixel_bomb_is_refused_from_its_header(side):
    png = bytearray(encode_picture(quadrants(), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(TooLargeError):
        read_picture(png)


def test_the_pixel_limit_is_inclusive():
    for source in (encode_picture(quadrants(), "PNG"), quadrants(), HEIC):
        assert read_picture(source, Limits(pixels=48 * 64)).shape == (48, 64, 3)
        with pytest.raises(TooLargeError):
            read_picture(source, Limits(pixels=48 * 64 - 1))


def test_names_and_contents():
    names = ["a/B.JPG", "x.y.MoV", "a/._b.jpg", ".DS_Store", "Thumbs.db", "notes.txt"]
    assert [name for name in names if is_media(name)] == names[:2]
    assert holds_video(io.BytesIO(encode_video([quadrants()])))
    assert not holds_video(encode_picture(quadrants(), "WEBP"))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"keep_rgb": True}]
)
def test_a_jpeg_file_gives_the_very_pixels_of_its_pil_image(portrait, options, progressive):
    jpeg = encode_picture(portrait[:301, :459], "JPEG", progressive=progressive, **options)
    assert np.array_equal(read_picture(jpeg), np.asarray(Image.open(io.BytesIO(jpeg))))


def test_a_webcams_stray_bytes_in_a_jpeg_are_passed_over_in_silence(portrait, capfd):
    jpeg = encode_picture(portrait, "JPEG")
    assert np.array_equal(read_picture(jpeg[:-2] + bytes(range(1, 40)) + jpeg[-2:]), read_picture(jpeg))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("mode", ["RGB", "P", "LA", "1"])
def test_a_picture_of_many_strips_is_whole(portrait, mode):
    image = Image.fromarray(portrait[:, :509]).convert(mode)
    assert np.array_equal(read_picture(encode_picture(image, "PNG")), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("kind", ["WEBP", "PNG", "GIF", "AVIF", "TIFF"])
def test_every_page_and_frame_is_read(kind):
    first, *others = shown = [Image.fromarray(quadrants()[::y, ::x]) for y, x in ((1, 1), (-1, 1), (1, -1))]
    content = encode_picture(first, kind, save_all=True, append_images=others, duration=[100, 300, 100])
    frames = list(read_pictures(content))
    assert all(looks_like(f.pixels, np.asarray(image)) for f, image in zip(frames, shown, strict=True))
    assert [f.seconds for f in frames] == pytest.approx([0, 0, 0] if kind == "TIFF" else [0, 0.1, 0.4])
