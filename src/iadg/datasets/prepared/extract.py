"""One picture or video to face patches and depth maps on disk."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from iadg.datasets.prepared.patches import depth_path, patch_path
from iadg.datasets.records import Record
from iadg.faces import Box, Patch, pseudo_depth, select_faces
from iadg.files import replacing
from iadg.media import Frame, holds_video, read_picture, sample_frames


class ExtractedFrame(NamedTuple):
    """What one frame gave."""

    frame: int
    reason: str
    box: Box | None
    has_depth: bool
    shrunk_by: int = 1


class ExtractedFile(NamedTuple):
    """What one file gave. `key` stands for its content and the settings, and names the stored pictures."""

    key: str
    cuts: list[ExtractedFrame]
    damage: str

    def files(self, folder: Path) -> Iterator[Path]:
        for cut in self.cuts:
            if cut.box is not None:
                yield patch_path(folder, self.key, cut.frame)
            if cut.has_depth:
                yield depth_path(folder, self.key, cut.frame)


def extract(record: Record, frames: int, folder: Path, key: str) -> ExtractedFile:
    damage: list[str] = []
    if holds_video(record.path):
        shown = sample_frames(record.path, frames, on_damage=damage.append)
    else:
        shown = iter([Frame(0, 0.0, read_picture(record.path))])
    cuts = [_cut(record, frame, folder, key) for frame in shown]
    return ExtractedFile(key, cuts, "".join(damage).removeprefix(f"{record.path}: "))


def _cut(record: Record, frame: Frame, folder: Path, key: str) -> ExtractedFrame:
    boxes, reason = select_faces(frame.pixels, "largest")
    if reason:
        return ExtractedFrame(frame.index, reason, None, False)
    patch = Patch.cut(frame.pixels, boxes[0])
    if record.label == "spoof":
        depth = None
    elif record.depth:
        whole = np.asarray(Image.fromarray(read_picture(record.depth)).convert("L"))
        depth = patch.cut_depth(whole, frame.pixels.shape, boxes[0])
    else:
        depth = pseudo_depth(patch)
    _write_png(patch_path(folder, key, frame.index), patch.pixels)
    if depth is not None:
        _write_png(depth_path(folder, key, frame.index), depth)
    shrunk_by = round(boxes[0].side / patch.box.side)
    return ExtractedFrame(frame.index, "", Box(*map(float, patch.box)), depth is not None, shrunk_by)


def _write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        # In a photograph, looking for repeats takes time and finds none.
        Image.fromarray(pixels).save(scratch, "PNG", compress_level=1, compress_type=zlib.Z_HUFFMAN_ONLY)
