import base64
import io
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from made_heif import encode_heif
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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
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


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "BMP"),
        ("P", "PNG"),
        ("RGBA", "PNG"),
        ("CMYK", "JPEG"),
        ("P", "GIF"),
        ("RGB", "PPM"),
        ("RGB", "JPEG2000"),
    ],
)
def test_colour_modes(mode, kind):
    image = Image.fromarray(quadrants()).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert looks_like(read_picture(encode_picture(image, kind)), quadrants())


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM", "JPEG2000"])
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
    assert len(list(read_pictures(Image.open(io.BytesIO(content))))) == 3
    assert len(list(read_pictures(Image.open(io.BytesIO(content)).copy()))) == 1
    for limits, cause in ((Limits(images=2), "limit of 2"), (Limits(pixels=48 * 64), "in all")):
        longer = encode_picture(first, kind, save_all=True, append_images=others * 2)
        with pytest.raises(TooLargeError, match=cause):
            read_picture(longer, limits)


def test_a_heif_collection_starts_with_its_primary_image_and_has_no_thumbnails():
    shown = [quadrants(), quadrants()[::-1]]
    content = encode_heif(map(Image.fromarray, shown), primary_index=1, thumbnails=[32])
    assert all(looks_like(f.pixels, p) for f, p in zip(read_pictures(content), shown[::-1], strict=True))


def test_what_a_viewer_does_not_show_is_not_read():
    for kind in ("MPO", "TIFF"):
        image, small = Image.fromarray(quadrants()), Image.new("RGB", (16, 12))
        small.encoderinfo = {"tiffinfo": {254: 1}}  # marked as a smaller copy
        (frame,) = read_pictures(encode_picture(image, kind, save_all=True, append_images=[small]))
        assert looks_like(frame.pixels, quadrants())
    no_smaller = encode_picture(image, "TIFF", save_all=True, append_images=[image], tiffinfo={254: 1})
    assert len(list(read_pictures(no_smaller))) == 2


def with_palette(image):
    indexed = image.convert("RGB").quantize(2)
    indexed.putalpha(image.getchannel("A"))
    return indexed


@pytest.mark.parametrize(
    "kind", ["PNG", "WEBP", "TIFF", "AVIF", "JPEG2000", "HEIF", "array", "RGBa", "LA", "PA"]
)
def test_transparency_is_shown_on_white_and_on_black(kind):
    alpha = np.array([0, 10, 128, 255], np.uint8).repeat(16)
    image = Image.new("RGBA", (64, 16), (100, 100, 100))
    image.putalpha(Image.fromarray(np.tile(alpha, (16, 1))))
    made = {
        "HEIF": lambda: encode_heif([image]),
        "array": lambda: np.asarray(image),
        "RGBa": lambda: image.convert("RGBa"),
        "LA": lambda: image.convert("LA"),
        "PA": lambda: with_palette(image),
    }
    source = made[kind]() if kind in made else encode_picture(image, kind)
    white, black = (frame.pixels[8, 8::16, 1].tolist() for frame in read_pictures(source))
    assert white == pytest.approx([255, 255, 177, 100], abs=3)
    assert black == pytest.approx([0, 0, 50, 100], abs=3)


@pytest.mark.parametrize(
    ("mode", "kind", "value"),
    [("P", "GIF", 7), ("P", "PNG", 7), ("L", "PNG", 7), ("I;16", "PNG", 700), ("RGB", "PNG", (7, 8, 9))],
)
def test_a_transparent_colour(mode, kind, value):
    image = Image.new(mode, (8, 8), value)
    if mode == "P":
        image.putpalette(range(48))
    views = read_pictures(encode_picture(image, kind, transparency=value))
    assert [np.unique(view.pixels).tolist() for view in views] == [[255], [0]]


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("kind", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize(
    "exif", [b"stray bytes", b"Exif\0\0stray", b"Exif\0\0II*\0", b"Exif\0\0II*\0\xff\xff\0\0"]
)
def test_stray_bytes_in_exif_are_passed_over(kind, exif):
    assert looks_like(read_picture(encode_picture(quadrants(), kind, exif=exif)), quadrants())


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_photo_past_pillows_own_limit_is_read(portrait, monkeypatch, kind):
    content = encode_picture(np.tile(portrait[::4, ::4], (8, 8, 1)), kind, compress_level=0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 200_000)
    with_stray_bytes = content[:-2] + bytes(range(1, 40)) + content[-2:]
    assert read_picture(with_stray_bytes).shape == read_picture(content).shape == (1024, 1024, 3)
    assert Limits().pixels >= 16_384 * 12_288


def test_text_in_place_of_a_picture_gets_short_advice(portrait):
    jpeg = encode_picture(portrait, "JPEG")
    text = base64.b64encode(jpeg).decode()
    for source, words in [
        (text, "base64 text"),
        (text.encode(), "base64 text"),
        (base64.encodebytes(jpeg[99:]).decode(), "base64 text"),
        (base64.urlsafe_b64encode(jpeg).decode(), "base64 text"),
        (f"data:image/jpeg;base64,{text}", "data URL"),
        ("https://example.invalid/me.jpg?token=secret", "downloads nothing"),
        (Path("http://example.invalid/secret.jpg"), "downloads nothing"),
        ("no such name " * 5000, "too long"),
    ]:
        with pytest.raises(MediaError, match=words) as raised:
            read_picture(source)
        assert len(str(raised.value)) < 200
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("mpegts", "mpeg2video"),
        ("flv", "flv"),
        ("h264", "libx264"),
        ("hevc", "libx265"),
        ("mpeg", "mpeg2video"),
    ],
)
def test_streams_are_known_as_videos(container, codec):
    content = encode_video([quadrants()] * 9, container, codec)
    assert holds_video(content)
    if container == "mpegts":
        assert holds_video(content[100:])
        assert holds_video(encode_video([quadrants()] * 9, container, codec, mpegts_m2ts_mode="1"))


def test_a_picture_with_the_bytes_of_a_stream_is_no_video():
    assert not holds_video(encode_picture(np.full((64, 64, 3), ord("G"), np.uint8), "BMP"))


def test_typescript_is_no_video(tmp_path):
    contents = {
        "app.ts": "// Größe\nexport {};\n".encode(),
        "app.d.mts": b"export {};\n",
        "clip.ts": encode_video([quadrants()], "mpegts"),
        "failed.ts": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert [name for name in contents if is_media(name, tmp_path)] == ["clip.ts", "failed.ts"]
