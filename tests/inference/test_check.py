import functools
from collections import Counter
from itertools import pairwise

import cv2
import numpy as np
import pytest
from check_margins import head_in, recording
from made_heads import WIDTH, YAWS, head, photo, turning

import iadg
from iadg.errors import UsageError
from iadg.inference.check import attempt, draw_prompts, phases
from iadg.inference.check import head_tracker as subject
from iadg.inference.check.turns import TURN_DEGREES, Turn

LEFT, RIGHT = "turn_left", "turn_right"
NOT_TURNED = "time ran out: the head did not turn left far and smoothly enough"
EMPTY = np.full_like(head(), 128)


@pytest.fixture(scope="module")
def loaded(tiny_model):
    return iadg.load(tiny_model)


@pytest.fixture
def scoring(loaded, monkeypatch):
    """A model that gives every face `score(frame)`. Its threshold is 0.5."""

    def model(score):
        find = type(loaded).find

        def scored(pixels, *rest):
            monkeypatch.setattr(loaded, "score_crops", lambda _: np.array([score(pixels)]))
            return find(loaded, pixels, *rest)

        monkeypatch.setattr(loaded, "find", scored)
        return loaded

    return model


@pytest.fixture
def model(scoring):
    """It accepts everything, so that only the check's own rules can refuse."""
    return scoring(lambda _: 0.9)


def steps(check, frames, **options):
    made = []
    for frame, seconds in frames:
        made.append(check.update(frame, seconds, **options))
        if made[-1].result is not None:
            break
    return made


def outcome(check, frames, **options):
    steps(check, frames, **options)
    result = check.expire().result
    assert (result.best_frame is not None) == (result.verdict == "live")
    return result.verdict, result.reason


def moving(*prompts):
    return turning(prompts, rate=5, rest=0.8)


def filmed(show, seconds, rate=5):
    return ((show(number / rate), number / rate) for number in range(round(seconds * rate)))


def changed(frames, change, start, end=99):
    return ((change(frame) if start <= seconds < end else frame, seconds) for frame, seconds in frames)


def marked(frame):
    frame = frame.copy()
    frame[0, 0] = 0
    return frame


def is_marked(frame):
    return not frame[0, 0].any()


def shifted(frame, across):
    return np.roll(frame, across, 1)


def crowded(frame):
    frame = frame.copy()
    frame[60:260, 330:] = head()[60:260, 170:320]
    return frame


@functools.cache
def stranger():
    """The same shape in the same place, but with a beard and dark brows."""
    shade = np.ones(EMPTY.shape[:2], np.float32)
    cv2.ellipse(shade, (240, 218), (48, 36), 0, 0, 360, 0.3, -1)
    cv2.rectangle(shade, (195, 115), (295, 128), 0.4, -1)
    return np.uint8(head() * cv2.GaussianBlur(shade, (0, 0), 3)[..., None])


def test_a_person_who_follows_the_prompts_is_live(model):
    check, shown, buffer = model.check(), [], head().copy()
    yaw, asked = 0, [None] * 3  # they react after 0.4 s
    for seconds in np.arange(0, 20, 0.125):
        yaw += np.clip(YAWS.get(asked[-3], 0) - yaw, -10, 10)
        buffer[:] = head(yaw, seconds)
        shown.append(check.update(buffer, 1.7e9 + seconds))
        asked.append(shown[-1].prompt)
        if shown[-1].result is not None:
            break
    result, progress = shown[-1].result, [step.progress for step in shown]
    assert (result.verdict, result.score, result.reason) == ("live", 0.9, None)
    assert tuple(now for before, now in pairwise(asked) if now and not before) == check.prompts
    assert progress == sorted(progress) and progress[-2] < progress[-1] == 1
    buffer[:] = 0
    assert abs(head_in(result.best_frame).yaw) < 5
    assert check.update(EMPTY, 0).result is check.expire().result is result


def test_left_is_the_persons_own():
    nose = {yaw: head_in(head(yaw)).points[4, 0] for yaw in (0, YAWS[LEFT])}
    assert nose[YAWS[LEFT]] > nose[0] + 20


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ((RIGHT, LEFT), ("live", None)),
        ((LEFT, RIGHT), ("spoof", phases.WRONG_WAY)),
        ((RIGHT, RIGHT), ("spoof", phases.WRONG_WAY)),
    ],
)
def test_a_recording_matches_one_order(model, prompts, expected):
    assert outcome(model.check(prompts), moving(RIGHT, LEFT)) == expected


def test_one_turn_does_not_count_twice(model):
    verdict, reason = outcome(model.check([LEFT, LEFT]), moving(LEFT))
    assert (verdict, reason) == ("no_face", NOT_TURNED)


def test_the_draw_is_even_over_the_orders_with_both_sides():
    drawn = Counter(draw_prompts() for _ in range(3000))
    assert len(drawn) == 6 and min(drawn.values()) > 350
    assert all(set(order) == {LEFT, RIGHT} for order in drawn)
    assert len({draw_prompts(4) for _ in range(1000)}) == 14


@pytest.mark.parametrize(
    "held",
    [{}, {"pitch": 25, "roll": 15}, {"bend": 110}, {"bend": -60}, {"fold": 80}, {"bend": 80, "axis": 45}],
    ids=str,
)
def test_a_slanted_photo_makes_no_turn(held):
    first, frames = (
        head_in(photo(**held)),
        [photo(yaw=yaw, distance=400, **held) for yaw in (-55, -40, 40, 55)],
    )
    seen = [(found, frame) for frame in frames if (found := head_in(frame))]
    proven = [Turn(side, first).proven_degrees(*each) for each in seen for side in (LEFT, RIGHT)]
    assert max(proven) < TURN_DEGREES - 5


def test_a_waved_photo_is_not_live(model):
    def waved(seconds):
        return photo(yaw=55 * np.sin(2 * max(seconds - 0.5, 0)), roll=8 * np.sin(seconds), bend=60)

    check = model.check([LEFT, RIGHT])
    shown = steps(check, filmed(waved, 3.6))
    assert {step.prompt for step in shown} == {None, LEFT}
    assert check.expire().result.verdict != "live"


@pytest.mark.parametrize(("yaws", "rate"), [([0, 45, 0, 0], 5), ([0, 20, 45, 20, 0], 15)])
def test_separate_photos_make_no_turn(model, yaws, rate):
    frames = filmed(lambda seconds: head(yaws[int(seconds / 0.6)], seconds), 0.6 * len(yaws), rate)
    verdict, reason = outcome(model.check([LEFT]), frames)
    assert (verdict, reason) == ("no_face", NOT_TURNED)


@pytest.mark.parametrize(
    ("score", "start", "end", "expected"),
    [
        (0.3, 1.2, 2.1, ("live", None)),
        (0.05, 1.2, 2.1, ("spoof", attempt.LOW_SCORE)),
        (0.3, 2.2, 99, ("spoof", attempt.LOW_SCORE)),
        (0.3, 0, 1.1, ("spoof", attempt.LOW_SCORE)),
    ],
    ids=["doubtful turn", "attack in the turn", "attack after it", "attack before it"],
)
def test_scores_count_throughout_but_a_turn_is_excused(scoring, score, start, end, expected):
    model = scoring(lambda frame: score if is_marked(frame) else 0.9)
    frames = changed(turning([LEFT], rate=8, rest=0.9), marked, start, end)
    assert outcome(model.check([LEFT]), frames) == expected


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda _: EMPTY, subject.LEFT),
        (lambda frame: shifted(frame, 150), subject.JUMPED),
        (lambda _: stranger(), subject.REPLACED),
    ],
)
def test_one_person_stays_in_view(model, change, reason):
    assert outcome(model.check([LEFT]), changed(moving(LEFT), change, 0.7, 2)) == ("no_face", reason)


def test_a_gap_in_the_frames_ends_it(model):
    frames = ((frame, seconds + 3 * (seconds > 0.7)) for frame, seconds in moving(LEFT))
    assert outcome(model.check([LEFT]), frames) == ("no_face", subject.STALLED)


def test_a_lost_frame_or_a_new_resolution_is_no_failure(model):
    frames = changed(moving(LEFT), lambda _: EMPTY, 0.7, 0.9)
    frames = changed(frames, lambda frame: cv2.resize(frame, None, fx=2, fy=2), 1.9)
    assert outcome(model.check([LEFT]), frames) == ("live", None)


def test_several_faces_are_waited_out(model):
    frames = changed(turning([LEFT], rate=5, rest=2), crowded, 0.7, 1.5)
    shown = steps(model.check([LEFT]), frames)
    assert (shown[7].prompt, shown[7].hints) == (None, ("several_faces",))
    assert shown[-1].result.verdict == "live"


def test_nobody_is_exchanged_among_several_faces(model):
    frames = changed(changed(moving(LEFT), lambda _: stranger(), 1.1), crowded, 0.7)
    assert outcome(model.check([LEFT]), frames) == ("no_face", subject.REPLACED)


def test_a_turn_beside_another_face_does_not_count(model):
    verdict, reason = outcome(model.check([LEFT]), changed(moving(LEFT), crowded, 0.7))
    assert (verdict, reason) == ("no_face", "time ran out: more than one face was in view")


def test_passive_only_needs_two_seconds_and_takes_boxes_and_bgr(model):
    frames = filmed(lambda seconds: head(0, seconds)[..., ::-1], 4)
    shown = steps(model.check(()), frames, boxes=[(180, 95, 125, 150)], channels="bgr")
    assert {step.prompt for step in shown} == {None} and len(shown) > 2 * 5
    assert np.abs(shown[-1].result.best_frame.mean((0, 1)) - head().mean((0, 1))).max() < 2


@pytest.mark.parametrize("freezes_at", [0, 1])
def test_a_frozen_camera_is_a_spoof(model, freezes_at):
    result = steps(model.check(()), filmed(lambda seconds: head(0, min(seconds, freezes_at)), 5))[-1].result
    assert (result.verdict, result.score, result.reason) == ("spoof", 0, attempt.FROZEN)
    assert "frozen" in result.hints


def cut_off(frame):
    return frame[:, : WIDTH // 2 + 45]


def test_hints_come_first_and_the_person_may_move_to_follow_them(model):
    frames = changed(turning([LEFT], rate=5, rest=2), cut_off, 0, 1.1)
    shown = steps(model.check([LEFT]), frames)
    assert shown[5].prompt is None and "cut_off" in shown[5].hints
    assert shown[-1].result.verdict == "live" and shown[-1].result.best_frame.shape == EMPTY.shape


def test_hints_do_not_hold_back_a_live_face_for_ever(model):
    result = steps(model.check(()), filmed(lambda seconds: cut_off(head(0, seconds)), 5))[-1].result
    assert result.verdict == "live" and "cut_off" in result.hints


def test_time_runs_out(model):
    shown = steps(model.check(seconds=1), filmed(lambda seconds: head(0, seconds), 3), boxes=[])
    assert len(shown) == 6
    assert (shown[-1].result.verdict, shown[-1].result.reason) == ("no_face", "time ran out: no face found")
    assert outcome(model.check(), []) == ("no_face", "time ran out: no frame came")


def test_a_stopped_clock_lets_nobody_in(model):
    assert outcome(model.check(()), ((head(0, number / 5), 7) for number in range(50)))[0] == "no_face"


def test_a_score_that_is_no_number_is_an_error(scoring):
    model = scoring(lambda frame: np.nan if is_marked(frame) else 0.9)
    assert outcome(model.check([LEFT]), changed(moving(LEFT), marked, 0.7))[0] == "error"


@pytest.mark.parametrize(
    "options",
    [
        *({"prompts": bad} for bad in (LEFT, ["nod"], [[LEFT]], 2, {LEFT}, [LEFT] * 17)),
        *({"seconds": bad} for bad in (0, -1, np.nan, np.inf, "30", True)),
    ],
    ids=str,
)
def test_bad_options_are_refused(loaded, options):
    with pytest.raises(UsageError, match=r"prompt|seconds"):
        loaded.check(**options)


@pytest.mark.parametrize(
    ("frame", "seconds", "message"),
    [(EMPTY, 4, "order of time"), (EMPTY, np.nan, "finite"), (None, 6, "uint8"), (EMPTY / 2, 6, "uint8")],
    ids=["early", "nan", "none", "float"],
)
def test_bad_frames_are_refused(loaded, frame, seconds, message):
    check = loaded.check()
    check.update(EMPTY, 5)
    with pytest.raises(UsageError, match=message):
        check.update(frame, seconds)


@pytest.mark.parametrize("name", ["1.mov", "2.mov"])
def test_real_recordings_pass_with_their_own_order_only(shared, name):
    model, frames = iadg.load(), recording(shared / "data" / "head-turns" / name)[::5]
    assert outcome(model.check([LEFT, RIGHT]), frames) == ("live", None)
    assert outcome(model.check([RIGHT, LEFT]), frames) == ("spoof", phases.WRONG_WAY)


def test_times_in_milliseconds_are_named_as_the_cause(tiny_model, portrait):
    check = iadg.load(tiny_model).check()
    check.update(portrait, 0)
    result = check.update(portrait, 33).result
    assert (result.verdict, "in seconds?" in result.reason) == ("no_face", True)


def test_an_empty_view_and_a_sideways_phone_get_their_hints(model):
    for show, hint in (
        (lambda _: EMPTY, "no_face"),
        (lambda seconds: np.rot90(head(0, seconds)), "sideways"),
    ):
        assert steps(model.check(), filmed(show, 0.8))[-1].hints == (hint,)


def test_a_turn_that_stops_short_is_asked_to_go_further(model):
    shown = steps(model.check([LEFT]), filmed(lambda seconds: head(20 * (seconds > 0.7), seconds), 2.2))
    assert (shown[4].hints, shown[-1].hints, shown[-1].prompt) == ((), ("turn_further",), LEFT)


def test_mirrored_frames_turn_the_same_way(model):
    frames = changed(moving(LEFT), lambda frame: frame[:, ::-1], 0)
    assert outcome(model.check([LEFT]), frames, mirrored=True) == ("live", None)


@pytest.mark.parametrize(
    "change",
    [lambda frame: cv2.resize(frame, None, fx=0.75, fy=1), lambda frame: frame[:, 150:400]],
    ids=["squeezed", "portrait"],
)
def test_a_picture_that_changes_its_shape_loses_no_turn(model, change):
    frames = changed(turning([LEFT, RIGHT], rate=8, rest=0.8), change, 2.3)
    assert outcome(model.check([LEFT, RIGHT]), frames) == ("live", None)


def test_a_squeeze_in_mid_turn_loses_no_turn(model):
    frames = changed(moving(LEFT), lambda frame: cv2.resize(frame, None, fx=0.56, fy=1), 1.1)
    assert outcome(model.check([LEFT]), frames) == ("live", None)


def test_a_squeeze_takes_no_room_from_a_near_face(shared, tiny_model, monkeypatch):
    model = iadg.load(tiny_model, room=1.5)
    monkeypatch.setattr(model, "score_crops", lambda _: np.array([0.9]))
    frames = recording(shared / "data/hard-videos/live/near.mp4")[::4]
    frames = changed(frames, lambda frame: cv2.resize(frame, None, fx=0.75, fy=1), 0)
    assert outcome(model.check([LEFT, RIGHT]), frames) == ("live", None)


def test_a_crowd_has_only_two_faces_scored(loaded, monkeypatch):
    scored = []
    monkeypatch.setattr(loaded, "score_crops", lambda crops: scored.append(1) or np.array([0.9]))
    step = loaded.check().update(np.tile(head()[60:260, 160:320], (2, 4, 1)), 0)
    assert (len(scored), "several_faces" in step.hints) == (2, True)
