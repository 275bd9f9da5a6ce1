"""Stored models were trained on OpenCV's pixels, so it is the reference."""

import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iadg.faces.resample import averaged, halved, shrink, warped

sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(sizes, sizes, st.sampled_from([np.s_[:], np.s_[::-1, ::-1, ::-1], np.s_[..., 0], np.s_[:, ::2]]))
def test_shrinking_gives_opencvs_pixels(old, new, view):
    pixels = noise(*old, 3)[view]
    result = shrink(pixels, *new)
    assert np.array_equal(result, cv2.resize(halved(pixels, *new), new))
    assert not np.shares_memory(result, pixels)


@pytest.mark.parametrize("step", [1, 2, 3, 4, 6, 17, 40])
def test_averaging_gives_opencvs_pixels(step):
    pixels = noise(483, 700, 3)[:, 11:652] | 128
    height, width = 483 // step, 641 // step
    whole_blocks = pixels[: height * step, : width * step]
    expected = cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)
    assert np.array_equal(averaged(pixels, step), expected)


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
    # OpenCV 4 reads at the nearest 32nd of a pixel.
    assert np.abs(warped(pixels, source, 192).astype(int) - expected).mean() < 0.1
