"""Generated pictures and videos."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

CODECS = [
    ("mp4", "libx264"),
    ("mov", "libx265"),
    ("avi", "mpeg4"),
    ("avi", "mjpeg"),
    ("matroska", "libx264"),
    ("webm", "libvpx"),
    ("webm", "libvpx-vp9"),
]
_OPTIONS = {
    "libx264": {"preset": "superfast", "x264-params": "open-gop=1:scenecut=0:b-adapt=0:qp=16"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime"},
}


def quadrants():
    """48 × 64, and unlike itself under every turn and flip."""
    colours = np.array([[[250, 10, 10], [10, 250, 10]], [[10, 10, 250], [240, 240, 240]]], np.uint8)
    return colours.repeat(24, 0).repeat(32, 1)


def looks_like(pixels, expected):
    return pixels.shape == expected.shape and np.abs(pixels.astype(int) - expected).mean() < 8


def encode_picture(picture, kind, **options):
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def encode_video(
    frames, container="mp4", codec="libx264", rate=25, ticks=None, x264=None, title="", **container_options
):
    """`ticks` are the frames' times in units of 1 / rate."""
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=container_options) as output:
        output.metadata["title"] = title
        options = {"g": "12", **_OPTIONS.get(codec, {}), **({"x264-params": x264} if x264 else {})}
        stream = output.add_stream(codec, rate, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def numbered(count):
    """Frames that show their own number, as eight black or white bars."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1) * np.uint8(255)
    return list(np.broadcast_to(bits.repeat(16, 1)[:, None, :, None], (count, 32, 128, 3)))


def number_on(pixels):
    return int(np.packbits(pixels[16, 8::16, 1] > 127)[0])


def scene(portrait, *brightness):
    """Two places side by side, each empty (None) or with the face at that brightness."""
    head = portrait[16:240, 112:336]
    places = [*brightness, None][:2]
    return np.hstack([np.full_like(head, 128) if b is None else (head * b).astype(np.uint8) for b in places])
