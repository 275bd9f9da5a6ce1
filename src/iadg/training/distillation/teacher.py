"""The frozen teacher, which encodes each scene once. Its answers are kept on disk, and it does not ship."""

import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
import torch

from iadg.files import write_whole
from iadg.inference.scorer import compiled
from iadg.nn.pretrained import TimmBackbone
from iadg.progress import track
from iadg.runtime import Runner, core
from iadg.training.distillation.scenes import Scenes
from iadg.training.export.graph import to_onnx
from iadg.training.export.quantize import quantize

_SCENES_A_FILE, _SCENES_A_BATCH = 1000, 4
_INT8_SCENES = 32


@dataclass(frozen=True)
class EncodedScenes:
    crops: np.ndarray
    kinds: np.ndarray
    filtered: np.ndarray
    features: np.ndarray
    """The teacher's class token and mean patch token."""

    @property
    def live(self) -> np.ndarray:
        return self.kinds == "live"

    def first(self, count: int) -> Self:
        return type(self)(*(getattr(self, each.name)[:count] for each in fields(self)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        files = sorted(folder.glob("*.npz"), key=lambda file: int(file.stem.partition("-")[0]))
        return cls.joined(*(cls(*np.load(file).values()) for file in files))

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


class _Encoder(torch.nn.Module):
    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.backbone = TimmBackbone(name, size, kernel="none")

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return self.backbone.encode(crops.permute(0, 3, 1, 2).float()).summary


def load_teacher(name: str, scenes: Scenes, file: Path) -> Runner:
    """In int8, which takes half the time and moves the features far less than a student misses them by."""
    crops = np.stack([scenes[number].crop for number in range(_INT8_SCENES)])
    if not file.exists():
        write_whole(file, quantize(to_onnx(_Encoder(name, crops.shape[1]).eval(), crops.shape[1:]), crops))
    graph = core.read_model(file)
    graph.reshape([_SCENES_A_BATCH, *crops.shape[1:]])
    return compiled(graph, None, "auto")


def encode_scenes(teacher: Runner, scenes: Scenes, count: int, folder: Path) -> EncodedScenes:
    """The first `count` scenes. Those that an earlier call left in `folder` are not encoded again."""
    folder.mkdir(parents=True, exist_ok=True)
    for first in track(range(0, count, _SCENES_A_FILE), "Encoding scenes", -(-count // _SCENES_A_FILE)):
        last = min(first + _SCENES_A_FILE, count)
        file = folder / f"{first}-{last}.npz"
        if not file.exists():
            crops, kinds, filtered = map(
                np.array, zip(*map(scenes.__getitem__, range(first, last)), strict=True)
            )
            np.savez(content := io.BytesIO(), crops, kinds, filtered, encode(teacher, crops))
            write_whole(file, content.getvalue())
    return EncodedScenes.read(folder).first(count)


def encode(teacher: Runner, crops: np.ndarray) -> np.ndarray:
    """The number of crops must be a multiple of the teacher's batch."""
    return np.concatenate(
        [teacher(batch)[0] for batch in crops.reshape(-1, _SCENES_A_BATCH, *crops.shape[1:])]
    )
