"""A small network that learns to give the teacher's features through one linear layer."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from timm.layers.attention import Attention
from torch import Tensor, nn

from iadg.files import replacing
from iadg.nn.pretrained import TimmBackbone
from iadg.progress import track

log = logging.getLogger(__name__)

_RIDGE_SCENES, _RIDGE = 1536, 300
_WARM_UP_SHARE = 0.03
_STEPS_BETWEEN_SAVES = 100
# Each side of a scene may lose this share, so that no pass shows the same pixels twice.
_TRIM = 0.04


@dataclass(frozen=True)
class Phase:
    """A stretch of training with its own rise and fall of the learning rate."""

    size: int
    """Of the input, in pixels. Early phases may be smaller, which is quicker."""
    examples: int
    lr: float
    output_lr: float
    """That of the linear layer."""
    logit_weight: float
    """Of the squared error in the teacher's log-odds, beside that in its features."""
    batch_size: int = 32
    weight_decay: float = 0.0


@dataclass(frozen=True)
class StudentSettings:
    backbone: str
    phases: tuple[Phase, ...]


class Student(nn.Module):
    def __init__(self, backbone: str, size: int, teacher_feature_dim: int) -> None:
        super().__init__()
        self.size, self.is_transformer = size, backbone.startswith("vit_")
        self.backbone = TimmBackbone(
            backbone,
            size,
            "full",
            kernel="none",
            with_head=self.is_transformer,
            learn_statistics=not self.is_transformer,
        ).to(memory_format=torch.channels_last)
        self.output = nn.Linear(self.backbone.summary_channels, teacher_feature_dim)
        for module in self.backbone.modules():
            if isinstance(module, Attention):
                # On a CPU, the fused kernel's backward pass takes a quarter of a step.
                module.fused_attn = False  # type: ignore[misc]

    def resize(self, size: int) -> None:
        self.size = size
        if self.is_transformer:
            self.backbone.trunk.set_input_size((size, size))

    def summary(self, crops: Tensor) -> Tensor:
        """From uint8 RGB (N, S, S, 3). Small convolutions are quicker in float32."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self.is_transformer):
            return self.backbone.encode(pixels_of(crops, self.size)).summary

    def forward(self, crops: Tensor) -> Tensor:
        return self.output(self.summary(crops))

    @torch.no_grad()
    def summaries(self, crops: np.ndarray) -> np.ndarray:
        return torch.cat([self.summary(part) for part in torch.from_numpy(crops).split(32)]).numpy()

    @torch.no_grad()
    def start_output(self, crops: np.ndarray, targets: np.ndarray) -> None:
        """By ridge regression, so that the first steps do not spoil the pretrained weights."""
        views = resized(crops[:_RIDGE_SCENES], self.size)
        fit = Ridge(_RIDGE).fit(self.train().summaries(views), targets[: len(views)])
        self.output.weight.copy_(torch.from_numpy(fit.coef_))
        self.output.bias.copy_(torch.from_numpy(fit.intercept_))


def pixels_of(crops: Tensor, size: int) -> Tensor:
    """From uint8 (N, S, S, 3) to (N, 3, size, size). Model files take crops of the teacher's size."""
    pixels = crops.permute(0, 3, 1, 2).float()
    return pixels if crops.shape[1] == size else nn.functional.interpolate(pixels, size, mode="bicubic")


def resized(crops: np.ndarray, size: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """With `rng`, each is also trimmed a little and perhaps mirrored."""

    def view(crop: np.ndarray) -> np.ndarray:
        trim = rng.uniform(0, _TRIM, 4) if rng else np.zeros(4)
        box = tuple(len(crop) * (np.array([0, 0, 1, 1]) + trim * (1, 1, -1, -1)))
        small = np.asarray(Image.fromarray(crop).resize((size, size), Image.Resampling.BICUBIC, box))
        return small[:, ::-1] if rng and rng.random() < 0.5 else small

    return np.stack([view(crop) for crop in crops])


def distil(
    student: Student,
    crops: np.ndarray,
    targets: np.ndarray,
    head: np.ndarray,
    settings: Phase,
    file: Path,
    seed: int,
) -> None:
    """Trains the student to give `targets`, most of all along `head`. It resumes from the state in `file`."""
    student.resize(settings.size)
    groups = [
        {"params": student.backbone.parameters(), "lr": settings.lr, "weight_decay": settings.weight_decay},
        {"params": student.output.parameters(), "lr": settings.output_lr, "weight_decay": 0},
    ]
    optimizer, done = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True), 0
    if file.exists():
        weights, moments, done = torch.load(file)
        student.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    steps, direction = settings.examples // settings.batch_size, torch.from_numpy(head).float()
    rounds = np.tile(np.arange(len(crops)), (-(-settings.examples // len(crops)), 1))
    order = np.random.default_rng(seed).permuted(rounds, axis=1).ravel()
    student.train()
    for step in track(range(done, steps), file.stem, steps - done):
        share = min(1, (step + 1) / (_WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, lr in zip(optimizer.param_groups, (settings.lr, settings.output_lr), strict=True):
            group["lr"] = share * lr
        rows = order[step * settings.batch_size : (step + 1) * settings.batch_size]
        views = resized(crops[rows], student.size, np.random.default_rng(seed * steps + step))
        error = student(torch.from_numpy(views)) - torch.from_numpy(targets[rows])
        of_features, of_logits = error.square().mean(), (error @ direction).square().mean()
        (of_features + settings.logit_weight * of_logits).backward()
        nn.utils.clip_grad_norm_(student.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if (step + 1) % _STEPS_BETWEEN_SAVES == 0 or step + 1 == steps:
            log.info(
                "step %d: squared error %.3f, of log-odds %.2f",
                step + 1,
                of_features.item(),
                of_logits.item(),
            )
            with replacing(file) as scratch:
                torch.save((student.state_dict(), optimizer.state_dict(), step + 1), scratch)
    student.eval()
