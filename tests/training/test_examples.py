import math
from collections import Counter

import numpy as np
import pytest

from iadg.datasets import open_data
from iadg.faces import Box, CropRule, Patch, crop, crop_depth, find_faces
from iadg.inference.scorer import Network
from iadg.training.data.augment import recapture, reframe
from iadg.training.data.batches import Batches
from iadg.training.data.examples import Draw, Examples, is_live, plain_crops
from iadg.training.export.stages import Teacher
from iadg.training.recipes.recipe import load_recipe


@pytest.fixture(scope="module")
def pairs(domains):
    source = open_data(domains[0])
    return [(source, sample) for sample in source.samples if not sample.reason]


def test_without_augmentation_training_sees_the_crop_that_predict_makes(pairs):
    recipe = load_recipe("paper")
    examples = Examples(pairs, recipe.data, 32)
    for place, expected in enumerate(plain_crops(pairs, recipe.crop_rule)):
        example = examples.make(Draw(place, False, 5))
        assert np.array_equal(example.view, expected)
        assert example.label == example.target == is_live(pairs[place])
        assert example.depth.max() == pytest.approx(example.label, abs=0.05)


def test_batches_are_half_live_and_cover_the_data(pairs):
    skewed = [pair for pair in pairs if is_live(pair)][:3] + [pair for pair in pairs if not is_live(pair)][:9]
    recipe = load_recipe("narrow", {"batch_size": 6, "steps_per_epoch": 3})
    batches = Batches(Examples(skewed, recipe.data, 8), recipe.schedule)
    assert [batch.labels.tolist() for batch in batches.epoch(1)] == [[1, 1, 1, 0, 0, 0]] * 3
    drawn = Counter(draw.place for draws in batches.draws(1) for draw in draws)
    assert [drawn[place] for place in range(12)] == [3] * 3 + [1] * 9


def test_simulated_attacks_come_from_live_frames_and_are_labelled_spoof(pairs):
    recipe = load_recipe("narrow", {"simulate": 0.3, "steps_per_epoch": 40})
    examples = Examples(pairs, recipe.data, 8)
    simulated = [
        draw for draws in Batches(examples, recipe.schedule).draws(1) for draw in draws if draw.simulated
    ]
    assert len(simulated) / (40 * 15) == pytest.approx(0.3, abs=0.06)
    assert all(is_live(pairs[draw.place]) for draw in simulated)
    for example in map(examples.make, simulated[:10]):
        assert (example.label, example.target, example.depth.any()) == (0, 0, False)


def test_live_frames_alone_give_half_a_batch_of_simulated_attacks(pairs):
    live = [pair for pair in pairs if is_live(pair)]
    recipe = load_recipe("narrow", {"simulate": 0.3, "batch_size": 6, "steps_per_epoch": 2})
    assert [
        batch.labels.tolist() for batch in Batches(Examples(live, recipe.data, 8), recipe.schedule).epoch(1)
    ] == [[1] * 3 + [0] * 3] * 2


def test_draws_of_one_identity_give_one_example_whatever_else_is_trained_on(pairs):
    """Or a benchmark's runs, which share encoded examples, would see rooms of their own target."""
    recipe = load_recipe("narrow", {"simulate": 0.5})
    few, more = Examples(pairs[:6], recipe.data, 8), Examples(pairs, recipe.data, 8)
    draws = [Draw(place, True, variant) for place in range(6) for variant in range(4)]
    shared = [draw for draw in draws if few.identity(draw) == more.identity(draw)]
    assert 0 < len(shared) < len(draws)
    assert all(np.array_equal(few.make(draw).view, more.make(draw).view) for draw in shared)


def test_the_target_mixes_the_smoothed_label_with_the_teachers_score(pairs, tiny_model):
    recipe, teacher = (
        load_recipe(
            "paper", {"label_smoothing": 0.2, "teacher": str(tiny_model), "teacher_score_weight": 0.25}
        ),
        Network(tiny_model),
    )
    opinion = teacher.score_crops(np.stack(list(plain_crops(pairs[:1], teacher.info.crop))))[0]
    assert is_live(pairs[0])
    assert Examples(pairs, recipe.data, 8, Teacher(recipe.teaching)).make(
        Draw(0, False, 0)
    ).target == pytest.approx(0.75 * 0.9 + opinion / 4)


def test_depth_stays_under_the_face_through_augmentation(rng):
    # A patch that shows its own depth map.
    depth = np.zeros((60, 80), np.uint8)
    depth[22:34, 28:40] = 255
    patch = Patch(np.dstack([depth.repeat(4, 0).repeat(4, 1)] * 3), Box(110, 70, 90, 90))
    for _ in range(30):
        moved, moved_depth = reframe(patch, depth, rng)
        for scale in (1.3, 2.7):
            shown = crop(moved, CropRule((scale,), 32))[..., 0] > 127
            labelled = crop_depth(moved_depth, moved, scale, 32) > 127
            assert (shown & labelled).sum() > 0.7 * (shown | labelled).sum()


def test_augmentation_changes_a_picture_but_keeps_its_face(portrait, rng):
    patch = Patch.cut(portrait, find_faces(portrait)[0])
    changed = [recapture(patch, rng) for _ in range(20)]
    for result in changed:
        offsets = [math.dist(box.centre, result.box.centre) for box in find_faces(result.pixels)]
        assert min(offsets) < result.box.side / 5
    assert len({result.pixels.tobytes() for result in changed}) > 10
