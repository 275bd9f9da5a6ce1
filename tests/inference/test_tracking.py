import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iadg.faces import Box
from iadg.inference import Face
from iadg.inference.findings import Finding
from iadg.inference.temporal.evidence import Scores, Tracker
from iadg.inference.temporal.sampler import SampledFrame, samples_of_frames
from iadg.inference.video import Recording
from iadg.media import Frame

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 16, 2000, 3), np.uint8)


def look_at(tick, seconds=0.2):
    pixels = np.random.default_rng(tick).integers(0, 256, (16, 2000, 3), np.uint8)
    return SampledFrame(Frame(tick, tick * seconds, pixels[: 15 + tick % 2]), 0.2)


def followed(looks):
    """Each look is a list of (x, score)."""
    recording = Recording(0.5)
    for tick, seen in enumerate(looks):
        faces = tuple(Face(Box(x, 0, 100, 100), score, "live") for x, score in seen)
        recording.add(look_at(tick), Finding(faces, min((face.score for face in faces), default=None)))
    return recording.finding()


LIVE, SPOOF = (0, 0.9), (400, 0.1)


@pytest.mark.parametrize(
    ("looks", "score"),
    [
        pytest.param([[LIVE]] * 20 + [[(0, 0.1)]] * 2 + [[LIVE]] * 20, 0.9, id="a noisy moment"),
        pytest.param(([[LIVE]] * 20 + [[LIVE, SPOOF]]) * 5, 0.9, id="scattered false detections"),
        pytest.param([[LIVE]] * 500 + [[(0, 0.1)]] * 3 + [[LIVE]] * 500, 0.1, id="replaced in place"),
        pytest.param([[LIVE]] * 50 + [[LIVE, SPOOF]] * 3 + [[LIVE]] * 50, 0.1, id="beside a live face"),
        pytest.param([[LIVE, (300 + 500 * tick, 0.1)] for tick in range(4)], 0.1, id="moving fast"),
        pytest.param(([[LIVE]] * 7 + [[LIVE, SPOOF]]) * 3, 0.1, id="seldom detected"),
        pytest.param(([[SPOOF]] + [[]] * 20) * 3 + [[LIVE]] * 9, 0.1, id="seldom detected, alone"),
        pytest.param([[(0, 0.1)], [(0, 0.1)], [LIVE]], 0.1, id="most of a short video"),
        pytest.param([[]] * 20 + [[LIVE]] * 2, None, id="too few faces"),
    ],
)
def test_video_rule(looks, score):
    assert followed(looks).score == score


def test_faces_keep_their_tracks_whatever_their_order():
    looks = [[LIVE]] * 5 + [[LIVE, SPOOF], [SPOOF, LIVE]] * 3 + [[LIVE]] * 30
    tracks = [(face.score, *face.seconds) for face in followed(looks).faces]
    assert tracks == [(0.9, 0, 8), (0.1, 1, 2)]


@given(st.lists(st.floats(0, 1), min_size=5, max_size=40))
def test_one_face_scores_the_lowest_level_that_three_of_eight_looks_reach(scores):
    def lasted(level):
        return any(sum(s <= level for s in scores[start : start + 8]) >= 3 for start in range(len(scores)))

    assert followed([[(0, score)] for score in scores]).score == min(filter(lasted, scores))


others = st.lists(st.tuples(st.integers(0, 900), st.floats(0.5, 1)), max_size=3)


@given(st.lists(others, min_size=3, max_size=20), st.lists(st.integers(0, 900), min_size=3, max_size=3))
def test_no_crowd_hides_a_spoof_seen_three_times_running(looks, places):
    for look, x in zip(looks[-3:], places, strict=True):
        look.append((x, 0.1))
    assert followed(looks).score == 0.1


def test_evidence_does_not_grow_with_time():
    tracker, sizes = Tracker(), []
    tracemalloc.start()
    for tick in range(300):
        tracker.add([Face(Box(0, 0, 9, 9), 0.9, "live")] * (1 + (tick % 20 == 0)), look_at(tick))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[200:]) < max(sizes[:100]) + 40_000


def lowest_of(spoofed, rate):
    """The score of frames that are 0 where `spoofed`, and 1 elsewhere."""
    scores = Scores()
    for look in samples_of_frames(Frame(n, n / rate, PICTURES[0, :, :32]) for n in range(len(spoofed))):
        scores.add(not spoofed[look.frame.index], look.length)
    return scores.lowest


@pytest.mark.parametrize("rate", [5, 10, 15, 25, 30])
def test_a_spoof_of_six_tenths_of_a_second_counts_anywhere_and_one_of_two_tenths_nowhere(rate):
    numbers = np.arange(3 * rate)
    for start in range(0, round(2.4 * rate) + 1, 1 + rate // 20):
        assert lowest_of((start <= numbers) & (numbers < start + round(0.6 * rate)), rate) == 0
        assert lowest_of((start <= numbers) & (numbers < start + round(0.2 * rate)), rate) == 1


@pytest.mark.parametrize("rate", [10, 25, 30])
def test_no_rhythm_of_live_frames_hides_the_spoofs_between_them(rate):
    numbers = np.arange(3 * rate)
    for period in range(2, 9):
        assert [lowest_of(numbers % period != phase, rate) for phase in range(period)] == [0] * period
