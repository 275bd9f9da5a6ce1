"""Copies of pictures and videos with boxes, scores and the verdict drawn on them."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from iadg.errors import IadgError, UsageError
from iadg.files import naming_errors
from iadg.inference.results import Face, Result
from iadg.media import Frame

_COLOURS = {"live": (20, 130, 60), "spoof": (205, 35, 35), "no_face": (90, 90, 90)}
_MILLISECOND = Fraction(1, 1000)
# At four bytes a letter, still within what file systems allow.
_MAX_STEM_LETTERS = 55


class OutputNames:
    """Hands out names, less their suffix, that neither the folder nor an earlier input has taken."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file; name a folder to write to")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._taken = {path.stem.casefold() for path in folder.iterdir()}
        self._tries = Counter[str]()

    def reserve(self, source: str) -> Path:
        stem = Path(source).stem[:_MAX_STEM_LETTERS]
        while True:
            self._tries[stem] += 1
            name = f"{stem}.annotated" if self._tries[stem] == 1 else f"{stem}-{self._tries[stem]}.annotated"
            if name.casefold() not in self._taken:
                self._taken.add(name.casefold())
                return self._folder / name


def write_picture(name: Path, pixels: np.ndarray, faces: Iterable[Face], result: Result) -> Path:
    path = Path(f"{name}.jpg")
    # In memory first: Pillow does not notice when a full disk takes only a part.
    _draw(pixels, faces, result).save(encoded := io.BytesIO(), "JPEG", quality=92)
    with _new_file(path) as file:
        file.write(encoded.getvalue())
    return path


def write_video(name: Path, frames: Iterable[tuple[Frame, Result]], result: Result) -> Path:
    """Each frame shows its own faces' scores, under the whole video's verdict."""
    import av

    path = Path(f"{name}.mp4")
    try:
        with _new_file(path) as file, av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "20"})
            stream.codec_context.time_base = _MILLISECOND
            stream.codec_context.thread_type = "AUTO"
            shown_at = -1
            for frame, judged in frames:
                # H.264 needs even sides.
                height, width = (edge - edge % 2 for edge in frame.pixels.shape[:2])
                if shown_at < 0:
                    stream.codec_context.width, stream.codec_context.height = width, height
                drawn = _draw(frame.pixels[:height, :width], judged.faces, result)
                encoded = av.VideoFrame.from_ndarray(np.asarray(drawn), "rgb24")
                shown_at = max(shown_at + 1, round(frame.seconds / _MILLISECOND))
                encoded.pts, encoded.time_base = shown_at, _MILLISECOND
                container.mux(stream.encode(encoded))
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise IadgError(error.strerror) from None
    return path


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """Never replaces a file, and leaves none behind if the writing fails."""
    file = path.open("xb")
    try:
        with naming_errors(path), file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _draw(pixels: np.ndarray, faces: Iterable[Face], result: Result) -> Image.Image:
    canvas = Image.fromarray(pixels)
    scale = max(0.45, min(canvas.size) / 800)
    reach = round(2 * scale)  # of the line, to each side of the box's edge
    for face in faces:
        x, y, width, height = (round(edge) for edge in face.box)
        corners = x - reach, y - reach, x + width + reach, y + height + reach
        ImageDraw.Draw(canvas).rectangle(corners, outline=_COLOURS[face.verdict], width=2 * reach + 1)
        _label(canvas, f"{face.verdict} {face.score:.3f}", face.verdict, x - reach, y + height, scale)
    figures = "" if result.score is None else f" {result.score:.3f} (threshold {result.threshold:.3f})"
    _label(canvas, result.verdict + figures, result.verdict, 0, 0, scale)
    return canvas


def _label(canvas: Image.Image, text: str, verdict: str, x: int, y: int, scale: float) -> None:
    """White text on the verdict's colour, below and right of (x, y) but within the picture."""
    font = ImageFont.load_default(round(32 * scale))
    width, height = round(font.getlength(text) + 18 * scale), round(44 * scale)
    label = Image.new("RGB", (width, height), _COLOURS[verdict])
    ImageDraw.Draw(label).text((width / 2, height / 2), text, "white", font, anchor="mm")
    canvas.paste(label, (max(0, min(x, canvas.width - width)), max(0, min(y, canvas.height - height))))
