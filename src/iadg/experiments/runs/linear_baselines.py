"""Comparison methods with no network: fixed features of a face, and a linear classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit
from skimage.feature import local_binary_pattern
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from iadg.datasets.splits import Pair
from iadg.faces import CropRule
from iadg.parallel import ordered_map
from iadg.training.data.examples import is_live

_FACE = CropRule((1.0,), 64)
_UNIFORM_PATTERNS = 59
CUES = ("brightness", "face size")


def colour_texture(face: np.ndarray) -> np.ndarray:
    """After Boulkenafet, Komulainen and Hadid (2015): an LBP histogram for each HSV and YCbCr channel."""
    planes = [
        p
        for code in (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2YCrCb)
        for p in cv2.split(cv2.cvtColor(face, code))
    ]
    # A border pixel's neighbours would be padding.
    codes = [local_binary_pattern(plane, 8, 1, "nri_uniform")[1:-1, 1:-1].astype(int) for plane in planes]
    return np.concatenate([np.bincount(c.ravel(), minlength=_UNIFORM_PATTERNS) / c.size for c in codes])


def _texture(pair: Pair) -> np.ndarray:
    return colour_texture(_face(pair))


def _shortcuts(pair: Pair) -> np.ndarray:
    """The `CUES`, neither of which has anything to do with being live."""
    sample = pair[1]
    assert sample.box is not None
    brightness = cv2.cvtColor(_face(pair), cv2.COLOR_RGB2GRAY).mean()
    return np.array([brightness, np.log(sample.box.side * sample.shrunk_by)])


def _face(pair: Pair) -> np.ndarray:
    return pair[0].crop(pair[1], _FACE)


# Each one's features, and its SVM's C. Hundreds of features for a few cameras need the wider margin.
LINEAR_BASELINES = {"lbp": (_texture, 0.01), "shortcuts": (_shortcuts, 1.0)}


@dataclass(frozen=True)
class LinearBaseline:
    """`val_fraction` and `seed` choose the validation split, as they do in a recipe."""

    name: str
    val_fraction: float
    seed: int

    @property
    def has_single_cues(self) -> bool:
        """Whether its features are the `CUES`."""
        return LINEAR_BASELINES[self.name][0] is _shortcuts

    def features(self, pairs: Sequence[Pair]) -> np.ndarray:
        return np.stack(list(ordered_map(LINEAR_BASELINES[self.name][0], pairs)))

    def fit(self, pairs: Sequence[Pair]) -> Callable[[Sequence[Pair]], np.ndarray]:
        """Returns the function that scores faces, from 0 to 1 with 0.5 on the SVM's boundary."""
        svm = LinearSVC(C=LINEAR_BASELINES[self.name][1], class_weight="balanced", dual=False)
        model = make_pipeline(StandardScaler(), svm).fit(self.features(pairs), list(map(is_live, pairs)))
        return lambda faces: expit(model.decision_function(self.features(faces)))
