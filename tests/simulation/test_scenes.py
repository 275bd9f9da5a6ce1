import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iadg.faces import Box, CropRule, Patch, crop, find_faces, window
from iadg.metrics import auc
from iadg.simulation import ATTACKS, CUTOUT, FAKES, attack_scene, live_scene, photographed, recorded_scene

RULE = CropRule((4.5,), 140, "scene")


@pytest.fixture(scope="module")
def person(portrait):
    return Patch.cut(portrait, find_faces(portrait)[0])


def scene(kind, subject, room, rng, rule=RULE, filtered=False):
    if kind == "live":
        return photographed(live_scene(subject, room, [rule], rng, filtered)[0], rng)
    if kind == "recorded":
        return photographed(recorded_scene(subject, [rule], rng, filtered), rng)
    return photographed(attack_scene(subject, room, kind, [rule], rng, filtered), rng)


@pytest.mark.parametrize("kind", ["live", "recorded", CUTOUT, *ATTACKS])
def test_the_detector_finds_the_face_where_a_scene_says_it_is(person, rng, kind):
    fine, found = CropRule((1.5,), 100, "scene"), 0
    for patch in (scene(kind, person, person, rng, fine) for _ in range(30)):
        offsets = [math.dist(box.centre, patch.box.centre) for box in find_faces(patch.pixels)]
        found += min(offsets, default=math.inf) < patch.box.side / 4
    assert found >= 24


def test_the_motion_of_a_live_scene_carries_the_face_along(person, rng):
    for _ in range(30):
        patch, motion = live_scene(person, person, [RULE], rng)
        assert (motion @ (*person.box.centre, 1))[:2] == pytest.approx(patch.box.centre)


def test_neither_a_frames_shape_nor_its_faces_size_tells_the_class(person, rng):
    def cues(kind):
        patches = [scene(kind, person, person, rng) for _ in range(250)]
        return np.array(
            [(p.box.side, p.pixels.shape[0] / p.pixels.shape[1], p.pixels.size) for p in patches]
        ).T

    for live, attack in zip(cues("live"), cues("print"), strict=True):
        assert auc(live, attack) == pytest.approx(0.5, abs=0.08)


def test_a_filter_replaces_the_corners_and_leaves_the_face(person):
    def middle(patch):
        return patch.pixels[window(patch.pixels.shape, patch.box, 0.3)].astype(int)

    changes = []
    for seed in range(20):
        plain, filtered = (
            live_scene(person, person, [RULE], np.random.default_rng(seed), on)[0] for on in (False, True)
        )
        # Either may have been mirrored.
        assert np.median(middle(plain)) == pytest.approx(np.median(middle(filtered)), abs=12)
        tops = (np.sort(patch.pixels[:8], 1).astype(int) for patch in (plain, filtered))
        changes.append(np.abs(np.subtract(*tops)).mean())
    assert np.median(changes) > 15


@settings(max_examples=200)
@given(
    st.sampled_from(["live", "recorded", CUTOUT, *ATTACKS, *FAKES]),
    st.tuples(st.integers(30, 400), st.integers(30, 400)),
    st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(48, 400)),
    st.integers(0, 2**32),
    st.booleans(),
)
def test_any_face_anywhere_gives_a_scene_from_its_seed_and_stays_unchanged(
    portrait, kind, shape, face, seed, filtered
):
    x, y, side = face
    pixels = portrait[: shape[0], : shape[1]].copy()
    patch = Patch(pixels, Box(x * shape[1] - side / 2, y * shape[0] - side / 2, side, side))
    first, again = (
        crop(scene(kind, patch, patch, np.random.default_rng(seed), RULE, filtered), RULE) for _ in range(2)
    )
    assert (first.shape, first.dtype) == (RULE.shape, np.uint8)
    assert np.array_equal(first, again)
    assert np.array_equal(pixels, portrait[: shape[0], : shape[1]])
