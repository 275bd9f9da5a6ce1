"""Everything that the figures show of one run, as arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from iadg.experiments.explain.attention import attention, weighed_features
from iadg.experiments.explain.sampling import Frames
from iadg.faces import crop_depth
from iadg.methods.iadg import IADG
from iadg.nn.aiaw import covariance
from iadg.nn.arrangement import ReleasedArrangement
from iadg.nn.backbones import Features
from iadg.nn.csa import CSA, style_of
from iadg.nn.network import LivenessNetwork
from iadg.progress import track
from iadg.training.assembly import choose_hardware
from iadg.training.data.examples import plain_crops
from iadg.training.loop.hardware import Hardware
from iadg.training.recipes.recipe import Recipe
from iadg.training.runs.checkpoint import Checkpoint


@dataclass(frozen=True)
class Face:
    view: np.ndarray
    score: float
    grad_cam: np.ndarray
    layer_cam: np.ndarray
    depth: np.ndarray | None
    """None where the depth head was not trained."""
    depth_label: np.ndarray | None
    """None for a live face without a sure mesh."""


@dataclass(frozen=True)
class FigureData:
    """Arrays with a first axis of 2 hold spoof, then live. What the run's recipe lacks is None."""

    features: np.ndarray
    faces: list[Face]
    styles: np.ndarray
    augmented: list[np.ndarray] | None
    """For each class, a new style for each of its source frames."""
    bank: np.ndarray | None
    covariance: np.ndarray | None
    """(2, C, C): the mean of |Σ|."""
    masks: np.ndarray | None


@torch.no_grad()
def examine(checkpoint: Checkpoint, frames: Frames, seen: np.ndarray, seed: int) -> FigureData:
    """Features and faces come from the epoch that the model file holds.

    Styles and covariances come from the last epoch, the only one whose bank and masks are stored.
    `seen` says which datasets the run was trained on.
    """
    recipe = checkpoint.recipe
    hardware = choose_hardware(recipe.changed(device="auto"))
    network = checkpoint.network().to(hardware.device).eval()
    features = [weighed_features(network, part) for part, _ in _encoded(network, recipe, frames, hardware)]
    faces = [_face(network, recipe, frames, place, hardware.device) for place in frames.shown]

    last = checkpoint.last_method().to(hardware.device).eval()
    restyler, whitening, mixer = None, None, None
    if isinstance(last, IADG):
        restyler, whitening = last.csa, last.aiaw
        mixer = last.arrangement.mixer if isinstance(last.arrangement, ReleasedArrangement) else None
    # The released arrangement normalises over its batch, so it is given batches as in training.
    size = hardware.part_size if mixer is None else recipe.batch_size
    styles, means = _statistics(
        mixer or last.network.classifier.normalised,
        _encoded(last.network, recipe, frames, replace(hardware, part_size=size)),
    )
    augmented = None
    if restyler is not None:
        torch.manual_seed(seed)
        source = seen[frames.domains] | ~seen.any()
        labels = frames.labels[source]
        drawn = _array(restyler.draw(styles[source], torch.from_numpy(labels).to(hardware.device)))
        augmented = [drawn[labels == label] for label in (0, 1)]
    return FigureData(
        _array(torch.cat(features)),
        faces,
        _array(styles),
        augmented,
        _array(restyler.bank) if isinstance(restyler, CSA) else None,
        _array(means) if recipe.probe_share < 1 else None,
        None if whitening is None else _array(whitening.masks),
    )


def _statistics(
    whitened: Callable[[Tensor], Tensor], parts: Iterator[tuple[Features, Tensor]]
) -> tuple[Tensor, Tensor]:
    """Each frame's style, and each class's mean |Σ| at the place where this run's whitening takes it."""
    styles, totals, counts = [], torch.zeros(()), torch.zeros(())
    for part, labels in parts:
        styles.append(style_of(part.map))
        classes = functional.one_hot(labels, 2).float()
        totals = totals + torch.einsum("nk,nij->kij", classes, covariance(whitened(part.map)).abs())
        counts = counts + classes.sum(0)
    return torch.cat(styles), totals / counts[:, None, None]


def _encoded(
    network: LivenessNetwork, recipe: Recipe, frames: Frames, hardware: Hardware
) -> Iterator[tuple[Features, Tensor]]:
    rule = replace(recipe.crop_rule, scales=recipe.crops[:1])
    views = plain_crops(frames.pairs, rule)
    for labels in track(torch.from_numpy(frames.labels).split(hardware.part_size), "Examining"):
        part = torch.from_numpy(np.stack([next(views) for _ in labels])).to(hardware.device)
        yield network.backbone.adapt(network.encode(part)), labels.to(hardware.device)


def _face(network: LivenessNetwork, recipe: Recipe, frames: Frames, place: int, device: torch.device) -> Face:
    source, sample = pair = frames.pairs[place]
    (views,) = plain_crops([pair], recipe.crop_rule)
    pixels, live = torch.from_numpy(views[None]).to(device), frames.labels[place]
    encoded = network.encode(pixels[:, :, : recipe.image_size])
    grad_cam, layer_cam = attention(network, encoded, torch.tensor([live], device=device))
    depth = None
    if issubclass(recipe.method_class, IADG) and recipe.needs_depth:
        depth = _array(network.depth(network.backbone.adapt(encoded).map)[0, 0])
    label = source.depth(sample) if live else np.zeros((1, 1), np.uint8)
    if label is not None:
        label = (
            crop_depth(label, source.patch(sample), recipe.crops[0], network.backbone.size, recipe.view) / 255
        )
    view = views[:, : recipe.image_size]
    return Face(view, network(pixels).item(), _array(grad_cam[0]), _array(layer_cam[0]), depth, label)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
