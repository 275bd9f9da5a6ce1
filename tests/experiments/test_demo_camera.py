import numpy as np
import pytest

from iadg.experiments.demo import CAMERAS


def test_a_picture_that_does_not_fit_on_the_disk_is_an_error_that_names_it(tmp_path, portrait):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"frame\.jpg"):
            CAMERAS["phone"].capture(portrait[:128, :128], tmp_path / "frame.jpg", np.random.default_rng(0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
