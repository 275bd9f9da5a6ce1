"""The light challenge as a phase of a check."""

import functools
import random
from itertools import groupby

import cv2
import numpy as np
import pytest
from lit_checks import RATE, Visitor
from made_heads import head

import iadg
from iadg.errors import UsageError
from iadg.inference.check import attempt, head_tracker, phases
from iadg.inference.check.light import LightChallenge


@pytest.fixture
def model(tiny_model, monkeypatch):
    """It accepts every face. The colours are seeded."""
    monkeypatch.setattr(
        phases, "LightChallenge", lambda: LightChallenge(randbelow=random.Random(1).randrange)
    )
    model = iadg.load(tiny_model)
    model.score_crops = lambda crops: np.full(len(crops), 0.9)
    return model


def passed(check):
    return [name for name, has_passed in check.steps if has_passed]


def runs_of_colour(steps):
    return sum(is_lit for is_lit, _ in groupby(step.light is not None for step in steps))


@functools.cache
def beard():
    shade = np.ones(head().shape[:2], np.float32)
    cv2.ellipse(shade, (240, 218), (48, 36), 0, 0, 360, 0.3, -1)
    cv2.rectangle(shade, (195, 115), (295, 128), 0.4, -1)
    return cv2.GaussianBlur(shade, (0, 0), 3)[..., None]


def test_turns_and_then_colours_through_a_slow_caller_and_a_slow_camera(model):
    check = model.check(["turn_left"], light=True)
    steps = Visitor(lag=0.6).take(check, delay=0.4)
    assert (steps[-1].result.verdict, steps[-1].light, runs_of_colour(steps)) == ("live", None, 1)
    assert passed(check) == ["face", "turn_left", "light", "liveness"]
    assert not any(step.prompt and step.light for step in steps)
    assert [step.progress for step in steps] == sorted(step.progress for step in steps)
    assert check.light_response.face == pytest.approx(0.05, abs=0.015)
    assert check.light_response.lag == pytest.approx(0.6, abs=0.11)


def test_strong_colours_spoil_neither_the_scores_nor_the_best_frame(model):
    def tint(pixels):
        lit, own = (each[140:220, 210:270].mean((0, 1)) for each in (pixels, head()))
        return abs(np.log(lit / own)).max()

    def find(pixels, *rest):
        model.score_crops = lambda crops: np.full(len(crops), 0.9 if tint(pixels) < 0.08 else 0.01)
        return iadg.Model.find(model, pixels, *rest)

    model.find = find
    steps = Visitor(swing=0.4, reach="face").take(model.check((), light=True))
    assert (steps[-1].result.verdict, steps[-1].result.score) == ("live", 0.9)
    assert tint(steps[-1].result.best_frame) < 0.05
    assert not any(step.hints for step in steps)


def test_a_print_that_comes_in_for_the_colours_is_scored(model):
    def swap(picture, lit_for):
        model.score_crops = lambda crops: np.full(len(crops), 0.4 if lit_for > 0 else 0.9)
        return picture

    result = Visitor(swap).take(model.check((), light=True))[-1].result
    assert (result.verdict, result.reason) == ("spoof", attempt.LOW_SCORE)


def test_a_recording_gets_one_run_of_colours_though_its_picture_improves(model):
    check = model.check((), light=True)
    blurring = Visitor(
        lambda picture, lit_for: cv2.blur(picture, (11, 11)) if lit_for < 2 else picture, swing=0
    )
    steps = blurring.take(check)
    result = steps[-1].result
    assert "blurred" in steps[20].hints
    assert (result.verdict, result.hints, passed(check)) == ("no_face", ("light_not_seen",), ["face"])
    assert runs_of_colour(steps) == 1
    assert sum(step.light is not None for step in steps) < 11.5 * RATE
    assert "light_not_seen" in steps[-20].hints


def test_time_that_runs_out_in_the_colours(model):
    result = Visitor(swing=0).take(model.check((), 3.5, light=True))[-1].result
    assert (result.verdict, result.hints, result.reason[:12]) == (
        "no_face",
        ("light_not_seen",),
        "time ran out",
    )


@pytest.mark.parametrize(
    ("scene", "lighting", "verdict", "reason"),
    [
        (None, {"surface": "glass", "reach": "phone"}, "spoof", phases.FLAT_LIGHT),
        (lambda picture, lit: picture * 0 + 128 if lit > 0.5 else picture, {}, "no_face", head_tracker.LEFT),
        (
            lambda picture, lit: np.uint8(picture * beard()) if lit > 0 else picture,
            {},
            "no_face",
            head_tracker.REPLACED,
        ),
        (lambda *_: head(), {"swing": 0.3, "reach": "face"}, "spoof", attempt.FROZEN),
        (
            lambda picture, lit: head() if lit > 0 else picture,
            {"swing": 0.3, "reach": "face", "balance": 0.5},
            "spoof",
            attempt.FROZEN,
        ),
    ],
    ids=["glass", "leaves", "swapped", "frozen", "freezes"],
)
def test_what_responds_to_the_colours_and_still_fails(model, scene, lighting, verdict, reason):
    result = Visitor(scene, **lighting).take(model.check((), light=True))[-1].result
    assert (result.verdict, result.reason, result.best_frame) == (verdict, reason, None)
    assert "light_not_seen" not in result.hints


def test_the_options(model):
    assert [model.check().light, model.check().seconds, model.check(light=True).seconds] == [False, 30, 45]
    with pytest.raises(UsageError, match="light must be"):
        model.check(light="no")
    with pytest.raises(UsageError, match="finite"):
        model.check().report_delay(float("nan"))
