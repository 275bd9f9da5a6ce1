"""The light challenge: its stated error, its safety, and who passes it."""

import functools
import itertools
import math
import random
import secrets
from dataclasses import replace

import made_heads
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iadg.errors import UsageError
from iadg.faces import find_faces
from iadg.faces.head import find_head
from iadg.inference.check.light import LightChallenge
from iadg.inference.check.light.colours import CHANCES, FIRST_CHANCES, PALETTE, draw_colour
from iadg.inference.check.light.evidence import Evidence
from iadg.inference.check.light.meter import READING_SHAPE, Meter
from iadg.inference.check.light.timing import LAG_BANDS, measured_changes
from iadg.media import Video
from iadg.simulation.relighting import Lighting, Relighter, take_challenge

NOTHING = np.zeros((8, 8, 3), np.uint8)


def head_in(pixels):
    return find_head(pixels, find_faces(pixels)[0], 0)


@functools.cache
def swaying(number, brightness):
    pixels = made_heads.head(seconds=number / 4)[:280, 100:380]
    noise = np.random.default_rng(number).normal(0, 2, pixels.shape)
    pixels = (pixels * brightness + noise).clip(0, 255).astype(np.uint8)
    return pixels, head_in(pixels)


def person(seconds, brightness=0.9):
    return swaying(round(seconds * 16) % 9, brightness)


def dark_person(seconds):
    return person(seconds, 0.4)


def steps_without_a_face(times, seed=0):
    challenge = LightChallenge(randbelow=random.Random(seed).randrange)
    return [challenge.update(NOTHING, None, seconds) for seconds in times]


def linear(colour):
    """As WCAG defines it."""
    return [
        value / 255 / 12.92 if value <= 10 else ((value / 255 + 0.055) / 1.055) ** 2.4 for value in colour
    ]


@pytest.mark.parametrize(
    ("scene", "lighting"),
    [
        (person, Lighting(swing=0.01, lag=0)),
        (person, Lighting(lag=0.6, jitter=0.1, reach="face")),
        (person, Lighting(wall=0.5, balance=0.5)),
        (person, Lighting(side_light=4, quality=60)),
        (person, Lighting(swing=0.3, balance=math.inf)),
        (dark_person, Lighting(lag=0.4)),
    ],
)
def test_skin_passes_within_five_seconds(scene, lighting):
    step, seconds = take_challenge(scene, lighting, seed=1)
    assert (step.outcome, step.colour, step.progress) == ("passed", None, 1)
    assert seconds <= 5
    assert step.response.odds >= 10_000


def test_the_response_is_what_the_simulation_put_in():
    response = take_challenge(person, Lighting(swing=0.04, wall=0.4, lag=0.3, balance=math.inf), 2)[
        0
    ].response
    assert response.face == pytest.approx(0.04, rel=0.25)
    assert response.room == pytest.approx(0.016, rel=0.35)
    assert response.lag == pytest.approx(0.32, abs=0.07)
    assert abs(response.evenness) < 0.3


def test_a_real_dark_face_passes(shared):
    frames = [
        frame.pixels for frame in Video(shared / "data/hard-videos/live/turns.mov").frames(range(0, 24, 2))
    ]
    there_and_back = [(pixels, head_in(pixels)) for pixels in frames]
    there_and_back += there_and_back[-2:0:-1]
    step, seconds = take_challenge(lambda now: there_and_back[round(now * 12) % 22], Lighting(), 3)
    assert (step.outcome, seconds <= 5) == ("passed", True)


@pytest.mark.parametrize("reach", ["face", "phone", "frame"])
def test_glass_is_flat(reach):
    lighting = Lighting(swing=0.03, surface="glass", reach=reach, balance=math.inf)
    assert take_challenge(person, lighting, 4)[0].outcome == "flat"


@pytest.mark.parametrize(("balance", "outcome"), [(math.inf, "flat"), (0, "not_seen")])
def test_a_tinted_frame_does_not_pass(balance, outcome):
    assert (
        take_challenge(person, Lighting(swing=0.08, reach="frame", balance=balance), 5)[0].outcome == outcome
    )


def test_a_tinted_frame_does_not_pass_for_having_a_black_room():
    def scene(seconds):
        pixels, head = person(seconds)
        x, y, width, height = map(int, head.box)
        cut = np.zeros_like(pixels)
        cut[y : y + height, x : x + width] = pixels[y : y + height, x : x + width]
        return cut, head

    assert (
        take_challenge(scene, Lighting(swing=0.08, reach="frame", balance=math.inf), 6)[0].outcome != "passed"
    )


@pytest.mark.parametrize("lighting", [Lighting(swing=0), Lighting(swing=0.08, lag=1.1)])
def test_no_response_or_a_late_one_is_not_seen(lighting):
    step, seconds = take_challenge(person, lighting, 7)
    assert step.outcome == "not_seen"
    assert 11 <= seconds < 11.5


def test_it_goes_on_through_frames_without_the_head_and_a_change_of_size():
    challenge, relighter = (
        LightChallenge(randbelow=random.Random(8).randrange),
        Relighter(Lighting(swing=0.04)),
    )
    for number in range(150):
        pixels, head = person(seconds := number / 15)
        pixels = relighter.film(pixels, head.box, seconds)
        if number > 20:
            pixels, head = pixels.repeat(2, 0).repeat(2, 1), replace(head, points=head.points * 2)
        step = challenge.update(pixels, None if number % 20 < 3 else head, seconds)
        if step.colour is None:
            break
        relighter.show(step.colour, seconds)
    assert step.outcome == "passed"


def test_a_view_of_an_array_reads_as_its_copy_does():
    meters = Meter(), Meter()
    for seconds in (0, 0.1):
        pixels, head = person(seconds)
        view = np.ascontiguousarray(pixels[..., ::-1])[..., ::-1]
        readings = [meter.read(frame, head) for meter, frame in zip(meters, (pixels, view), strict=True)]
    assert readings[0].any()
    np.testing.assert_array_equal(*readings)


@pytest.mark.parametrize(("level", "shift"), [(0, 0), (255, 0), (128, 0), (128, 5000)])
def test_blank_frames_and_a_head_out_of_view_read_as_no_change(level, shift):
    pixels, head = person(0)
    meter, head = Meter(), replace(head, points=head.points + shift)
    assert not np.any([meter.read(np.full_like(pixels, level), head) for _ in range(3)])


def test_colours_are_drawn_with_the_chances_that_the_bets_assume():
    for previous, chances in [(None, FIRST_CHANCES[0]), *enumerate(CHANCES)]:
        drawn = [draw_colour(previous, lambda below, n=n: n % below) for n in range(30)]
        assert np.bincount(drawn, minlength=len(PALETTE)) / 30 == pytest.approx(chances)


def test_colours_come_from_secrets_and_only_when_they_are_due():
    assert LightChallenge.__init__.__kwdefaults__["randbelow"] is secrets.randbelow
    draws = []
    challenge = LightChallenge(randbelow=lambda below: draws.append(below) or 0)
    shown = []
    for number in range(40):
        shown.append(challenge.update(NOTHING, None, number / 15).colour)
        assert len(draws) == len(list(itertools.groupby(shown)))


@pytest.mark.parametrize("size", [0.001, 0.01, 0.3])
def test_whatever_the_frames_show_the_odds_average_one_over_all_sequences(size, rng):
    """With no payout below 0, this is all that Ville's inequality needs."""
    times = np.cumsum(rng.uniform(0.03, 0.12, 25))
    # The last time is the present, by which the bets on three colours can be settled.
    readings, changed_at = size * rng.standard_cauchy((25, *READING_SHAPE)), [0, 0.2, 0.35, 0.55, 0.75, 9]
    odds = {}
    for colours in itertools.product(range(6), repeat=3):
        if colours[0] != colours[1] != colours[2]:
            bands = [Evidence(lags) for lags in LAG_BANDS]
            for band in bands:
                band.settle(times, readings, changed_at, colours)
            odds[colours] = sum(band.odds for band in bands)
    assert min(odds.values()) > 0
    assert np.mean(list(odds.values())) == pytest.approx(1)
    assert np.ptp(list(odds.values())) > 0.1


@given(st.floats(0.125, 3), st.floats(0.125, 3))
def test_no_timing_lets_a_bet_see_frames_from_a_second_and_a_half_after_its_colour(hold, next_hold):
    times = np.arange(0, 8, 0.05)
    late = 1.0 * (times >= 1.5)
    assert not np.nan_to_num(measured_changes(times, late, [0, hold, hold + next_hold], LAG_BANDS[-1])).any()


def test_no_colour_is_a_saturated_red():
    assert max(linear(colour)[0] / sum(linear(colour)) for colour in PALETTE) < 0.8


@settings(max_examples=20)
@given(
    st.lists(
        st.sampled_from([0, 1 / 30, 1 / 16, 0.125, 1 / 6]) | st.floats(-0.2, 0.5), min_size=1, max_size=12
    ),
    st.floats(-1e6, 1e9),
)
def test_at_any_timing_the_screen_changes_at_most_six_times_a_second(gaps, start):
    """A flash is two changes, so this keeps any sequence of colours to WCAG's three flashes."""
    times = start + np.cumsum(gaps * (120 // len(gaps)))
    steps = steps_without_a_face(times)
    colours = [None, *(step.colour for step in steps)]
    changes = times[[before != after for before, after in itertools.pairwise(colours)]]
    assert (changes[6:] - changes[:-6] > 1).all()
    assert {*colours} <= {None, *PALETTE}
    assert sorted(progress := [step.progress for step in steps]) == progress
    assert all((step.progress == 1) == (step.outcome == "not_seen") for step in steps)


def test_a_leap_in_time_ends_it_and_the_end_is_final():
    steps = steps_without_a_face([-1e308, 1e308, 0])
    assert [step.outcome for step in steps] == ["undecided", "not_seen", "not_seen"]


def test_going_back_in_time_neither_draws_a_colour_nor_counts_a_frame():
    challenge = LightChallenge()
    step = [challenge.update(NOTHING, None, seconds) for seconds in (0, 5)][-1]
    # Reading this frame would raise.
    assert all(challenge.update(None, person(0)[1], seconds) is step for seconds in (1, 4.9, 5, 5.001))


@pytest.mark.parametrize("seconds", [math.nan, math.inf, "1", None])
def test_a_time_must_be_a_finite_number(seconds):
    with pytest.raises(UsageError, match="finite number"):
        LightChallenge().update(NOTHING, None, seconds)
