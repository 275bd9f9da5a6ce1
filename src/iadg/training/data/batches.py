"""Class-balanced batches, streamed from prepared data. Only `DomainBatches` reads domain labels."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from iadg.methods.batch import Batch
from iadg.nn import ranks
from iadg.nn.backbones import Features
from iadg.parallel import ordered_map
from iadg.training.data.examples import Draw, Example, Examples, is_live
from iadg.training.recipes.settings import ScheduleSettings

_CACHE_BYTES = 2 * 2**30

FeatureCache = dict[Hashable, tuple[Tensor, ...]]
"""Encoded examples of a frozen backbone. Runs may share them if they make and encode examples alike."""


class Batches:
    """Every batch follows from the seed and its place in the run, so a resumed run sees the same ones."""

    def __init__(self, examples: Examples, schedule: ScheduleSettings) -> None:
        self.examples, self.size = examples, schedule.batch_size
        live = np.array([is_live(pair) for pair in examples.pairs])
        self._live, self._spoof = np.flatnonzero(live), np.flatnonzero(~live)
        self.steps = schedule.steps_per_epoch or -(-len(live) // self.size)

    def epoch(self, number: int) -> Iterator[Batch]:
        return ordered_map(lambda draws: _stack(map(self.examples.make, draws)), self.draws(number))

    def draws(self, epoch: int) -> Iterator[list[Draw]]:
        """This rank's rows of each batch."""
        data = self.examples.settings
        rng = np.random.default_rng([data.seed, epoch])
        half = self.size // 2
        live = self._deal(self._live, (self.steps, half), rng)
        # Without real attacks, all are simulated.
        share, attacks = (data.simulate, self._spoof) if len(self._spoof) else (1, self._live)
        spoof = self._deal(attacks, (self.steps, self.size - half), rng)
        places = np.hstack([live, spoof])
        simulated = rng.random(places.shape) < share * (np.arange(self.size) >= half)
        places[simulated] = rng.choice(self._live, simulated.sum())
        # Simulated attacks are drawn less often, so fewer variants repeat them as often as the rest.
        choices = data.augmented_copies or 2**31
        variants = rng.integers(np.where(simulated, max(1, round(choices * share)), choices))
        for row in zip(places, simulated, variants, strict=True):
            yield list(map(Draw, *(column[ranks.own_rows()].tolist() for column in row), strict=True))

    def _deal(self, places: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Shuffled rounds, so that no sample comes twice before all have come once."""
        needed = shape[0] * shape[1]
        rounds = np.tile(places, (-(-needed // len(places)), 1))
        return rng.permuted(rounds, axis=1).ravel()[:needed].reshape(shape)


class DomainBatches(Batches):
    """Within a class the sources take turns, and a batch says which each sample came from."""

    def __init__(self, examples: Examples, schedule: ScheduleSettings) -> None:
        super().__init__(examples, schedule)
        sources = list(dict.fromkeys(source for source, _ in examples.pairs))
        self._domains = np.array([sources.index(source) for source, _ in examples.pairs])

    def epoch(self, number: int) -> Iterator[Batch]:
        for batch, draws in zip(super().epoch(number), self.draws(number), strict=True):
            yield replace(batch, domains=torch.from_numpy(self._domains[[draw.place for draw in draws]]))

    def _deal(self, places: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        domains, needed = self._domains[places], shape[0] * shape[1]
        deal = super()._deal
        turns = [deal(places[domains == domain], (needed, 1), rng) for domain in np.unique(domains)]
        return np.hstack(turns).ravel()[:needed].reshape(shape)


class EncodedBatches(Batches):
    """Puts each variant of a frame through a frozen backbone only once, as far as memory allows."""

    def __init__(
        self,
        examples: Examples,
        schedule: ScheduleSettings,
        encode: Callable[[Tensor], Features],
        cache: FeatureCache,
    ) -> None:
        super().__init__(examples, schedule)
        self._encode, self._cache = encode, cache

    def epoch(self, number: int) -> Iterator[Batch]:
        for draws in self.draws(number):
            wanted: dict[Hashable, Draw] = {self.examples.identity(draw): draw for draw in draws}
            rows = {key: self._cache[key] for key in wanted if key in self._cache}
            if missing := [key for key in wanted if key not in rows]:
                new = _stack(ordered_map(self.examples.make, map(wanted.__getitem__, missing)))
                columns = (*(part.cpu() for part in self._encode(*new.inputs)), *new.columns[1:])
                encoded = dict(zip(missing, zip(*columns, strict=True), strict=True))
                rows |= encoded
                if len(self._cache) * columns[0][0].nbytes < _CACHE_BYTES:
                    self._cache |= encoded
            ordered = (rows[self.examples.identity(draw)] for draw in draws)
            yield Batch.of(map(torch.stack, zip(*ordered, strict=True)))


def _stack(examples: Iterable[Example]) -> Batch:
    return Batch.of(torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True))
