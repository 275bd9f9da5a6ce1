"""One training example: a frame, perhaps turned into an attack, perhaps augmented, and cropped."""

import bisect
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from iadg.datasets.prepared.memory import Memory
from iadg.datasets.splits import Pair
from iadg.faces import CropRule, Patch, crop, crop_depth
from iadg.parallel import ordered_map
from iadg.simulation import ATTACKS, attack_scene, live_scene, photographed, recorded_scene
from iadg.training.data.augment import recapture, reframe
from iadg.training.export.stages import Teacher
from iadg.training.recipes.settings import DataSettings

_FLAT = np.zeros((1, 1), np.uint8)
_SIMULATED_KINDS = {"replay": 0.54, "print": 0.4, "drawing": 0.04, "nothing": 0.02}


class Draw(NamedTuple):
    place: int
    """Which training frame."""
    simulated: bool
    variant: int


class Example(NamedTuple):
    view: np.ndarray
    """uint8 RGB (S, S, 3)."""
    label: int
    """1 for live, 0 for spoof."""
    target: np.float32
    """The P(live) to learn."""
    depth: np.ndarray
    """(D, D) from 0 to 1, and NaN for a live face without a map."""
    teacher_features: np.ndarray
    """The teacher's features, if they are learnt. NaN where it was not asked."""


def is_live(pair: Pair) -> bool:
    return pair[1].record.label == "live"


def teacher_feature_dim(teacher: Teacher | None) -> int:
    """How many of the teacher's features are learnt. 0 if there is no teacher, or only its score counts."""
    return teacher.stage.features if teacher and teacher.settings.teacher_features else 0


class Examples:
    """Makes the example for each `Draw`. The same draw always gives the same example.

    Without `read_depth`, live faces have no depth maps. `keep_decoded` keeps frames in memory, for a network
    so small that decoding them would be a noticeable share of a step.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        settings: DataSettings,
        depth_size: int,
        teacher: Teacher | None = None,
        *,
        read_depth: bool = True,
        keep_decoded: bool = False,
    ) -> None:
        self.pairs, self.settings = pairs, settings
        self._depth_size, self._teacher, self._read_depth = depth_size, teacher, read_depth
        for source in dict.fromkeys(source for source, _ in pairs):
            for rule in self._rules(taught=teacher is not None):
                source.check_holds(rule)
        memory, sources = Memory(), {source for source, _ in pairs}
        self._kept = {s: memory.holding(s) for s in sources} if keep_decoded or settings.simulate else {}
        self._backgrounds = sorted(
            (_hash(*self._seed(place)), place) for place, p in enumerate(pairs) if is_live(p)
        )

    def identity(self, draw: Draw) -> Hashable:
        """Under one recipe, draws with the same identity give the same example, in any run."""
        places = [draw.place, self._background(draw)] if self.settings.simulate else [draw.place]
        samples = (self.pairs[place][1] for place in places)
        return *((s.key, s.frame, s.record.label) for s in samples), draw.simulated, draw.variant

    def make(self, draw: Draw) -> Example:
        live, teacher = is_live(self.pairs[draw.place]) and not draw.simulated, self._teacher
        patch, depth, rule, taught = self._staged(draw)
        view, target = crop(patch, rule), live + self.settings.label_smoothing * (0.5 - live)
        teacher_features = np.full(teacher_feature_dim(teacher), np.nan, np.float32)
        if teacher is not None and taught:
            wanted = teacher.info.crop
            teacher_score, features = teacher.stage(view if wanted == rule else crop(patch, wanted))
            target += teacher.settings.teacher_score_weight * (teacher_score - target)
            teacher_features = features[: len(teacher_features)]
        if depth is None:
            depth = np.full((self._depth_size, self._depth_size), np.nan, np.float32)
        else:
            depth = crop_depth(depth, patch, rule.scales[0], self._depth_size, rule.kind) / np.float32(255)
        return Example(view, int(live), np.float32(target), depth, teacher_features)

    def view(self, draw: Draw) -> np.ndarray:
        """The `view` that `make` would give, without the cost of running the teacher."""
        patch, _, rule, _ = self._staged(draw)
        return crop(patch, rule)

    def _staged(self, draw: Draw) -> tuple[Patch, np.ndarray | None, CropRule, bool]:
        """The changed patch, its depth if known, the rule of its view, and whether the teacher sees it."""
        settings, frame = self.settings, self._seed(draw.place)
        rng = np.random.default_rng([settings.seed, *frame, int(draw.simulated), draw.variant])
        live = is_live(self.pairs[draw.place]) and not draw.simulated
        rate = self._teacher.settings.teacher_sample_rate if self._teacher else None
        taught = rate is not None and (rate == 1 or rng.random() < rate)
        patch, depth = self._read(draw.place)
        unlabelled = live and depth is None
        depth = depth if live and depth is not None else _FLAT
        if settings.simulate:
            patch, depth = self._scene(draw, patch, depth, self._rules(taught), rng)
        elif settings.augment:
            patch, depth = reframe(patch, depth, rng)
            patch = recapture(patch, rng)
        scale = settings.crops[(draw.variant + frame[0]) % len(settings.crops)]
        return patch, None if unlabelled else depth, replace(settings.crop_rule, scales=(scale,)), taught

    def _scene(
        self, draw: Draw, patch: Patch, depth: np.ndarray, rules: list[CropRule], rng: np.random.Generator
    ) -> tuple[Patch, np.ndarray]:
        """Real frames are staged and photographed as the simulated ones are."""
        if not is_live(self.pairs[draw.place]):
            return photographed(recorded_scene(patch, rules, rng), rng), depth
        background, _ = self._read(self._background(draw))
        if draw.simulated:
            kind = str(rng.choice(list(_SIMULATED_KINDS), p=list(_SIMULATED_KINDS.values())))
            return photographed(attack_scene(patch, background, kind, rules, rng), rng), depth
        scene, motion = live_scene(patch, background, rules, rng)
        if depth is not _FLAT:
            enlarged = cv2.resize(depth, patch.pixels.shape[1::-1])
            depth = cv2.warpAffine(enlarged, motion[:2], scene.pixels.shape[1::-1])
        return photographed(scene, rng), depth

    def _rules(self, taught: bool) -> list[CropRule]:
        return [self.settings.crop_rule, *([self._teacher.info.crop] if self._teacher and taught else [])]

    def _background(self, draw: Draw) -> int:
        """The live frame that serves as the scene's background.

        It is chosen by consistent hashing, so that adding data changes the background of few draws.
        """
        key = _hash(self.settings.seed, *self._seed(draw.place), draw.simulated, draw.variant)
        return self._backgrounds[bisect.bisect(self._backgrounds, (key,)) % len(self._backgrounds)][1]

    def _seed(self, place: int) -> tuple[int, int]:
        sample = self.pairs[place][1]
        return zlib.crc32(sample.digest.encode()), sample.frame

    def _read(self, place: int) -> tuple[Patch, np.ndarray | None]:
        source, sample = self.pairs[place]
        source = self._kept.get(source, source)
        return source.patch(sample), source.depth(sample) if self._read_depth else None


def _hash(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def spread_over(pairs: Sequence[Pair], most: int) -> Sequence[Pair]:
    return pairs[:: -(-len(pairs) // most)]


def attack_crops(live: Sequence[Pair], settings: DataSettings, count: int) -> Iterator[np.ndarray]:
    """Prints and screens that show those live frames, as `predict` would crop them."""

    def attack(number: int) -> np.ndarray:
        rng = np.random.default_rng([settings.seed, number])
        subject, background = (
            live[place][0].patch(live[place][1]) for place in rng.integers(len(live), size=2)
        )
        scene = attack_scene(subject, background, ATTACKS[number % len(ATTACKS)], [settings.crop_rule], rng)
        return crop(photographed(scene, rng), settings.crop_rule)

    return ordered_map(attack, range(count))


def plain_crops(pairs: Iterable[Pair], rule: CropRule) -> Iterator[np.ndarray]:
    """The crops that `predict` would make."""
    return ordered_map(lambda pair: pair[0].crop(pair[1], rule), pairs)
