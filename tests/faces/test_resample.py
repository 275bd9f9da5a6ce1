"""OpenCV is the independent reference."""

import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iadg.faces.resample import averaged, shrink, warped

sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(sizes, sizes, st.sampled_from([np.s_[:], np.s_[::-1, ::-1, ::-1], np.s_[..., 0], np.s_[:, ::2]]))
def test_any_view_is_resized_to_a_new_array(old, new, view):
    pixels = (noise(*old, 3) // 8 + 100)[view]
    result = shrink(pixels, *new)
    assert result.shape == (*new[::-1], *pixels.shape[2:])
    assert pixels.min() - 1 <= result.min() <= result.max() <= pixels.max() + 1
    assert not np.shares_memory(result, pixels)


@pytest.mark.parametrize("side", [32, 64, 140, 300, 700])
def test_a_resized_photo_is_close_to_opencvs(portrait, side):
    kind = cv2.INTER_AREA if side < len(portrait) else cv2.INTER_LINEAR
    expected = cv2.resize(portrait, (side, side), interpolation=kind)
    assert np.abs(shrink(portrait, side, side).astype(int) - expected).mean() < 2


def test_fine_stripes_become_grey():
    stripes = np.tile(np.uint8([0, 255]), (700, 350))
    assert np.abs(shrink(stripes, 131, 131)[:, 1:-1] - 127.5).max() < 2


@pytest.mark.parametrize("step", [1, 2, 3, 4, 6, 17, 40])
def test_averaging_gives_opencvs_pixels(step):
    pixels = noise(483, 700, 3)[:, 11:652] | 128
    height, width = 483 // step, 641 // step
    whole_blocks = pixels[: height * step, : width * step]
    expected = cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)
    assert np.abs(averaged(pixels, step).astype(int) - expected).max() <= 1


def test_a_huge_photo_is_shrunk_without_a_copy_of_it():
    pixels = np.zeros((3000, 4000, 3), np.uint8)
    tracemalloc.start()
    shrink(pixels, 140, 140)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < pixels.nbytes / 2


@pytest.mark.parametrize(("rows", "columns"), [(512, 512), (150, 230), (1, 40), (40, 1)])
def test_warping_gives_opencvs_pixels(portrait, rows, columns):
    pixels, source = portrait[:rows, :columns], cv2.getRotationMatrix2D((20, 90), 25, 1.4)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(pixels, source, (192, 192), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Pillow rounds down, and OpenCV to the nearest level.
    assert np.abs(warped(pixels, source, 192).astype(int) - expected).max() <= 1
