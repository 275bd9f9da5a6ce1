"""Linear heads, fitted to the scenes' labels."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

# For each scene. A looser fit learns the simulator, and does worse on real cameras.
_PENALTY = 1 / 3


class Head(NamedTuple):
    """From standardised features to log-odds."""

    weight: np.ndarray
    bias: float


def fit_head(features: np.ndarray, labels: np.ndarray) -> Head:
    fit = LogisticRegression(alpha=_PENALTY * len(features), max_iter=200).fit(features, labels)
    return Head(fit.coef_[0].astype(np.float32), fit.intercept_.item())
