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
    ("mpegts", "libx264"),
    ("mpegts", "mpeg2video"),
    ("mpeg", "mpeg2video"),
    ("flv", "libx264"),
    ("h264", "libx264"),
    ("hevc", "libx265"),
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


def lifelike(frames, rate=10):
    """The frames swaying by a pixel or two, as a person does. One frame repeated would be a frozen camera."""

    def swayed(number, pixels):
        across, down = 1.5 * np.sin(np.array([5, 3]) * number / rate)
        edged = Image.fromarray(np.pad(pixels, ((2, 2), (2, 2), (0, 0)), "edge"))
        window = np.array([0, 0, *pixels.shape[1::-1]]) + 2 + [across, down] * 2
        return np.asarray(edged.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR, tuple(window)))

    return [swayed(number, pixels) for number, pixels in enumerate(frames)]


def encode_video(
    frames, container="mp4", codec="libx264", rate=25, ticks=None, x264=None, title="", **container_options
):
    """`ticks` are the frames' times in units of 1 / rate."""
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=container_options) as output:
        output.metadata["title"] = title
        options = {"x264-params": x264} if x264 else {}
        output.mux(add_track(output, frames, codec, rate, ticks, **options))
    return file.getvalue()


def add_track(output, frames, codec="mpeg4", rate=10, ticks=None, pixel_format=None, **options):
    """Adds a stream to an open container, and returns its packets for the caller to change and write."""
    stream = output.add_stream(codec, rate, options={"g": "12", **_OPTIONS.get(codec, {}), **options})
    encoder, packets = stream.codec_context, []
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt = pixel_format or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
    for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame.pts, frame.time_base = tick, Fraction(1, rate)
        packets += encoder.encode(frame)
    packets += encoder.encode()
    for packet in packets:
        packet.stream = stream
    return packets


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
