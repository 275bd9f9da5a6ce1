"""The scenes that the networks learn from. Each follows from its number, so none has to be stored twice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iadg.datasets.prepared.memory import Memory
from iadg.datasets.splits import Pair
from iadg.faces import CropRule, Patch, crop, window
from iadg.simulation import CUTOUT, attack_scene, live_scene, photographed, recorded_scene
from iadg.training.data.examples import is_live

_ATTACK_SHARES = {
    "replay": 0.46,
    "print": 0.33,
    CUTOUT: 0.14,
    "drawing": 0.035,
    "animal": 0.02,
    "nothing": 0.015,
}
_FILTERED_SHARE = 0.13
# Of the attacks, where there are real ones.
_RECORDED_SHARE = 0.7
_TONES = 6


class Scene(NamedTuple):
    crop: np.ndarray
    kind: str
    """`live`, `recorded` for a real attack, or the kind of a simulated one."""
    filtered: bool
    """Whether it went through a background filter."""


class Scenes:
    """Even numbers are live, and odd ones are attacks."""

    def __init__(self, pairs: Sequence[Pair], rule: CropRule, seed: int) -> None:
        memory = Memory()
        sources = {source: memory.holding(source) for source, _ in pairs}
        self._live = [sources[pair[0]].patch(pair[1]) for pair in pairs if is_live(pair)]
        self._attacks = [sources[pair[0]].patch(pair[1]) for pair in pairs if not is_live(pair)]
        self._chances = _balanced_by_tone(self._live)
        self._rule, self._seed = rule, seed

    def __getitem__(self, number: int) -> Scene:
        rng, rules = np.random.default_rng([self._seed, number]), [self._rule]
        subject, room = (self._live[place] for place in rng.choice(len(self._live), 2, p=self._chances))
        filtered = rng.random() < _FILTERED_SHARE
        if number % 2 == 0:
            kind, scene = "live", live_scene(subject, room, rules, rng, filtered)[0]
        elif self._attacks and rng.random() < _RECORDED_SHARE:
            attack = self._attacks[rng.integers(len(self._attacks))]
            kind, scene = "recorded", recorded_scene(attack, rules, rng, filtered)
        else:
            kind = str(rng.choice(list(_ATTACK_SHARES), p=list(_ATTACK_SHARES.values())))
            scene = attack_scene(subject, room, kind, rules, rng, filtered)
        return Scene(crop(photographed(scene, rng), self._rule), kind, filtered)


def _balanced_by_tone(faces: Sequence[Patch]) -> np.ndarray:
    """Each face's chance to be drawn. Rare tones come more often, though no few people may dominate."""
    tones = np.array([np.median(face.pixels[window(face.pixels.shape, face.box, 0.5)]) for face in faces])
    darkest, lightest = np.percentile(tones, [2, 98]).tolist()
    band = np.digitize(tones, np.linspace(darkest, lightest, _TONES + 1)[1:-1])
    weights = np.bincount(band)[band] ** -0.5
    return weights / weights.sum()
