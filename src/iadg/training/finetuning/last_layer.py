"""Training a model file's last layer on a new camera, without forgetting the cameras that it knew.

The last layer of each stage is a linear probe. The file stores the main directions of the features that the
probe was trained on (its `spread`). A change to the probe is penalised by how much it would change the
log-odds of those features, so the probe changes mostly in directions that are new with this camera.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from iadg.datasets.splits import Split
from iadg.parallel import ordered_map
from iadg.progress import track
from iadg.training.data.batches import Batches
from iadg.training.data.examples import Examples, is_live, plain_crops, spread_over
from iadg.training.export.stages import ModelParts, Stage, unpacked_spread
from iadg.training.recipes.settings import DataSettings, ScheduleSettings

_PLAIN_FRAMES = 600


def tuned_graphs(
    old: ModelParts, split: Split, data: DataSettings, schedule: ScheduleSettings
) -> list[bytes]:
    """Each stage's graph, with its probe fitted to the training frames and to scenes simulated from them."""
    stages = [Stage(graph, old.info) for graph in old.graphs]
    examples = Examples(split.train, data, depth_size=1, read_depth=False)
    batches = Batches(examples, schedule)
    draws = [draw for epoch in range(1, schedule.epochs + 1) for row in batches.draws(epoch) for draw in row]
    plain = spread_over(split.train, min(_PLAIN_FRAMES, len(draws)))

    def stage_outputs(crops: Iterable[np.ndarray], count: int) -> list[list[tuple[float, np.ndarray]]]:
        return list(
            track(ordered_map(lambda crop: [stage(crop) for stage in stages], crops), "Learning", count)
        )

    outputs = stage_outputs(plain_crops(plain, old.info.crop), len(plain))
    outputs += stage_outputs(map(examples.view, draws), len(draws))
    live = np.array(
        [*map(is_live, plain), *(is_live(split.train[d.place]) and not d.simulated for d in draws)]
    )
    weights = _balanced(live, np.arange(len(live)) < len(plain))
    graphs = []
    for stage, spread, column in zip(stages, old.info.spread, zip(*outputs, strict=True), strict=True):
        scores, features = map(np.array, zip(*column, strict=True))
        # Relative to 0.5, as in training. Relative to the threshold, the fit would cancel a strict one.
        margins = logit(scores.clip(1e-6, 1 - 1e-6))
        known = unpacked_spread(spread, stage.features)
        graphs.append(
            stage.with_probe_moved(
                probe_move(features, margins, live, weights, known, schedule.probe_weight_decay)
            )
        )
    return graphs


def _balanced(live: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Sample weights: a half for each class, shared equally by its plain frames and its simulated scenes."""
    _, kind, counts = np.unique(2 * live + plain, return_inverse=True, return_counts=True)
    weights = 1 / counts[kind]
    return weights / (2 * np.bincount(live, weights)[live.astype(int)])


def probe_move(
    features: np.ndarray,
    margins: np.ndarray,
    live: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
    cost: float,
) -> np.ndarray:
    """The change to a probe's weights: logistic regression with `margins` as the offset of the log-odds.

    `cost` weighs an L2 penalty that is strongest along the rows of `spread`.
    """
    from scipy.optimize import minimize  # slow to import, and most runs never need it

    signs, features = 2.0 * live - 1, features.astype(np.float64)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        signed_margins = signs * (margins + features @ move)
        # Other cameras' attacks lie outside the stored spread too, so no direction is free.
        penalty = cost * (spread.T @ (spread @ move) + move)
        gradient = features.T @ (weights * signs * expit(-signed_margins))
        return weights @ np.logaddexp(0, -signed_margins) + penalty @ move / 2, penalty - gradient

    return minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
