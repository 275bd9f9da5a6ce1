"""Verdicts on a running camera. The faces' own boxes stand in for the detector, except in the last tests."""

import gc
import itertools
import json
import sys
from types import FunctionType, ModuleType

import numpy as np
import pytest
from made_media import lifelike
from PIL import Image

import iadg
from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.blazeface import Candidate
from iadg.faces.selection import Sighting
from iadg.inference.findings import Finding
from iadg.inference.frame import NotAScoreError
from iadg.inference.results import Face
from iadg.inference.stream.stream import Stream
from iadg.media import Frame, Video

SIDE = 48
WALL = np.full((72, 320, 3), 128, np.uint8)


class Stage:
    """Draws frames, and finds in each the faces and scores that it was drawn with."""

    def __init__(self, portrait, info):
        head = np.asarray(Image.fromarray(portrait[56:184, 160:288]).resize((72, 72)))
        swaying = lifelike([head] * 63)
        self.pictures = {
            "ana": swaying,
            "still": swaying[:1],
            # The same face, as a good print shows it: a little darker.
            "print": [(pixels * 0.85).astype(np.uint8) for pixels in swaying],
            "other": [pixels[::-1, :, ::-1] for pixels in swaying],
            "hand": [np.full_like(head, 30)],
        }
        self.info, self.faces, self.looks = info, (), 0

    def draw(self, seconds, actors, zoom=1):
        """Each actor is (picture, score, x). One with no score is not detected. The last is in front."""
        frame, faces = WALL.copy(), []
        for name, score, x in actors:
            frame[:, x : x + 72] = self.pictures[name][int(seconds * 10) % len(self.pictures[name])]
            faces = [face for face in faces if abs(face.box.x / zoom - 12 - x) > 36]
            if score is not None:
                faces.append(Face(Box(*np.array([x + 12.0, 12, SIDE, SIDE]) * zoom), score, "live"))
        self.faces = tuple(faces)
        return frame.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else frame

    def find(self, pixels, face, boxes):
        self.looks += 1
        if any(np.isnan(each.score) for each in self.faces):
            raise NotAScoreError
        return Finding(() if boxes == [] else self.faces)

    def play(self, *scenes, rate=30, clock=lambda seconds: seconds, stream=None, start=0):
        """Each scene is its seconds and its actors. Returns the people in each frame of each scene."""
        stream, numbers = stream or Stream(self), itertools.count()
        return [
            [
                stream.update(self.draw(start + number / rate, actors), clock(number / rate))
                for number in itertools.islice(numbers, max(1, round(seconds * rate)))
            ]
            for seconds, *actors in scenes
        ]


@pytest.fixture(scope="module")
def loaded(tiny_model):
    return iadg.load(tiny_model, threshold=0.5)


@pytest.fixture(scope="module")
def stage(portrait, loaded):
    return Stage(portrait, loaded.info)


def told(frames):
    """Each different thing that was said, in turn."""
    said = (" ".join(f"{person.id}:{person.verdict}" for person in people) for people in frames)
    return [words for words, _ in itertools.groupby(said)]


def anyone_live(*scenes):
    return any(person for frames in scenes for people in frames for person in people)


ANA, ATTACK = ("ana", 0.9, 100), ("other", 0.1, 100)
ONE_FRAME = 0


@pytest.mark.parametrize("rate", [2, 5, 30, 120])
def test_a_person_is_live_within_two_seconds_and_an_attack_never(stage, rate):
    start, rest = stage.play((2, ANA), (2, ANA), rate=rate, clock=lambda seconds: 1.8e9 + seconds)
    assert (told(start), told(rest)) == (["1:undecided", "1:live"], ["1:live"])
    assert told(*stage.play((2, ATTACK), rate=rate)) == ["1:undecided", "1:spoof"]


def test_a_still_person_needs_few_looks_however_many_frames_come(stage):
    before = stage.looks
    stage.play((3, ANA), rate=120)
    assert 12 <= stage.looks - before <= 18


def test_a_newcomer_beside_a_still_person_is_found_at_once(stage):
    _, joined = stage.play((2, ANA), (0.2, ANA, ("other", 0.1, 200)))
    assert len(joined[-1]) == 2


@pytest.mark.parametrize(("rate", "score"), [(30, 0.05), (30, 0.45), (30, None), (2, 0.45), (2, None)])
def test_single_bad_frames_change_nothing(stage, rate, score):
    bad = [(ONE_FRAME, ("ana", score, 100)), (0.23 if rate > 2 else 3, ANA)] * 6
    _, *later = stage.play((2, ANA), *bad, rate=rate)
    assert told(itertools.chain(*later)) == ["1:live"]


def test_a_turn_that_the_detector_loses_changes_nothing_unless_it_lasts(stage):
    _, lost, back, gone = stage.play((2, ANA), (0.7, ("ana", None, 100)), (1, ANA), (2, ("ana", None, 100)))
    assert (told(lost + back), told(gone)) == (["1:live"], ["1:live", ""])


@pytest.mark.parametrize("glitch", [("hand", None, 100), ATTACK, ("print", 0.1, 100)])
def test_a_person_is_live_again_straight_after_a_garbled_frame(stage, glitch):
    _, during, after = stage.play((2, ANA), (ONE_FRAME, glitch), (1, ANA))
    assert (anyone_live(during), told(after)) == (False, ["1:live"])


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize(
    "between", [[], [(0.1, ("hand", None, 100))], [(0.6,)]], ids=["at once", "behind a hand", "after a gap"]
)
@pytest.mark.parametrize(
    "attack",
    [
        pytest.param([(1, ATTACK)], id="another picture"),
        pytest.param([(1, ("print", 0.1, 100))], id="a print of them"),
        pytest.param([(0.6, ("other", 0.9, 100)), (1, ATTACK)], id="one that scores well at first"),
        pytest.param([(0.2, ("print", 0.1, 100)), (0.2, ("print", 0.9, 100))] * 5, id="a flickering one"),
    ],
)
def test_an_attack_inherits_nothing(stage, rate, between, attack):
    # Each start puts the swap at another moment between two looks.
    for start in (1.3, 1.4) if rate == 30 else (1.6,):
        before, *after = stage.play((start, ANA), *between, *attack, rate=rate)
        assert (all(before[-1]), anyone_live(*after), after[-1][-1][0].verdict) == (True, False, "spoof")


def test_an_attack_that_looks_just_the_same_is_caught_by_its_second_look(stage):
    _, after = stage.play((2, ANA), (1, ("ana", 0.1, 100)))
    assert told(after) == ["1:live", "1:undecided", "1:spoof"]
    assert not anyone_live(after[16:])


@pytest.mark.parametrize("in_front", [0, 1])
def test_two_who_cross_keep_their_own_verdicts(stage, in_front):
    def pair(x):
        # The attack scores well just as they cross.
        both = [("ana", 0.9, 20 + x), ("other", 0.9 if 70 < x < 130 else 0.1, 220 - x)]
        return both[1 - in_front], both[in_front]

    crossing = [(ONE_FRAME, *pair(x)) for x in range(0, 200, 5)]
    _, *during, end = stage.play((2, *pair(0)), *crossing, (2, *pair(200)))
    for x, (people,) in zip(range(0, 200, 5), during, strict=True):
        assert all(abs(person.box.x - 32 - x) <= 30 for person in people if person)
        assert not (in_front and x == 100 and any(people))
    assert sorted((person.box.x, person.verdict) for person in end[-1]) == [(32, "spoof"), (232, "live")]


def test_ids_stay_with_people_who_walk_and_come_in_any_order(stage):
    walk = [(ONE_FRAME, *[("ana", 0.9, x), ("other", 0.9, 140 + x)][:: (-1) ** x]) for x in range(0, 99, 3)]
    frames = [people for (people,) in stage.play(*walk, rate=15)]
    assert {tuple(each.id for each in sorted(people, key=lambda one: one.box)) for people in frames} == {
        (1, 2)
    }
    assert [(person.verdict, person.hints) for person in frames[-1]] == [("live", ("several_faces",))] * 2


def test_a_person_who_takes_an_attacks_place_is_not_held_to_its_verdict(stage):
    assert told(stage.play((2, ATTACK), (2, ANA))[1]) == ["2:undecided", "2:live"]


def test_a_spoof_recovers_only_after_some_seconds(stage):
    _, low, soon, later = stage.play((2, ANA), (1, ("ana", 0.4, 100)), (2.4, ANA), (1.6, ANA))
    assert (told(low), told(soon), told(later)) == (["1:live", "1:spoof"], ["1:spoof"], ["1:spoof", "1:live"])
    assert (soon[-1][0].score, later[-1][0].score) == (0.4, 0.9)


def test_an_attack_that_scores_well_now_and_then_is_never_live(stage):
    assert not anyone_live(*stage.play(*[(0.8, ("other", 0.9, 100)), (0.7, ATTACK)] * 4))


@pytest.mark.parametrize("rate", [2, 30])
def test_a_frozen_camera_is_not_live(stage, rate):
    still = ("still", 0.9, 100)
    assert told(*stage.play((3, still), rate=rate)) == ["1:undecided", "1:spoof"]
    assert not anyone_live(*stage.play((0.3, ANA), (3, still), rate=rate))
    _, freezing, frozen, thawed = stage.play((2, ANA), (2.6, still), (1, still), (4, ANA), rate=rate)
    assert {(each.verdict, each.score, each.hints) for (each,) in frozen} == {("spoof", 0, ("frozen",))}
    assert not any(each and "frozen" in each.hints for (each,) in freezing + thawed)
    assert all(thawed[-1])


@pytest.mark.parametrize("jump", [1.6, 3600, 1e300, -5, -1.8e9])
def test_live_lapses_when_the_clock_jumps(stage, jump):
    stream = Stream(stage)
    assert all(stage.play((2, ANA), stream=stream)[0][-1])
    (after,) = stage.play((2, ANA), stream=stream, clock=lambda seconds: 2 + jump + seconds)
    # Beside 1e300, a second is lost in rounding, so that clock stands still.
    assert (anyone_live(after[:25]), all(after[-1])) == (False, jump != 1e300)


@pytest.mark.parametrize("speed", [0, 1e-9, -1])
def test_a_clock_that_stands_still_or_runs_backwards_lets_nobody_in(stage, speed):
    assert not anyone_live(*stage.play((3, ANA), clock=lambda seconds: speed * seconds))
    _, _, later = stage.play(
        (2, ANA), (1.4, ANA), (1, ANA), clock=lambda t: min(t, 2) + speed * max(t - 2, 0)
    )
    assert not anyone_live(later)


def test_a_clock_of_whole_seconds_will_do(stage):
    _, later, swapped = stage.play((2, ANA), (2.5, ANA), (1, ATTACK), clock=int)
    assert (told(later), anyone_live(swapped)) == (["1:live"], False)


def test_two_frames_let_nobody_in_and_milliseconds_get_a_warning(stage, caplog):
    assert not anyone_live(*stage.play((2, ANA), rate=1))
    assert not caplog.text
    assert not anyone_live(*stage.play((1, ANA), clock=lambda seconds: 1000 * seconds))
    assert caplog.text.count("are their times in seconds?") == 1


def test_a_stall_ends_live_without_a_frame(stage):
    stream = Stream(stage)
    stage.play((2, ANA), stream=stream)
    assert told([stream.stall(), stream.update(stage.draw(2, [ANA]), 2)]) == ["1:undecided"]


def test_a_model_that_gives_no_number_lets_nobody_in(stage):
    stream = Stream(stage)
    _, _, broken = stage.play((2, ANA), *[(0.2, ("ana", np.nan, 100))] * 2, stream=stream)
    assert (anyone_live(broken), "not a number" in stream.error) == (False, True)
    (mended,) = stage.play((2, ANA), stream=stream, clock=lambda seconds: 2.4 + seconds, start=2.4)
    assert (anyone_live(mended[:20]), all(mended[-1]), stream.error) == (False, True, None)


@pytest.mark.parametrize(("picture", "verdict"), [("ana", "live"), ("still", "spoof")])
def test_a_refilled_array_and_a_changing_size_change_nothing(stage, picture, verdict):
    stream, arrays, frames = Stream(stage), {}, []
    for number in range(45):
        zoom = 1 + number // 4 % 2
        pixels = stage.draw(number / 15, [(picture, 0.9, 100)], zoom)
        arrays.setdefault(zoom, np.empty_like(pixels))[:] = pixels
        frames.append(stream.update(arrays[zoom], number / 15))
        assert frames[-1][0].box == stage.faces[0].box
    assert told(frames) == ["1:undecided", f"1:{verdict}"]


def test_no_box_means_nobody_at_once(stage):
    stream = Stream(stage)
    frames = [
        stream.update(stage.draw(n / 30, [ANA]), n / 30, [(112, 12, 48, 48)][: n != 50]) for n in range(52)
    ]
    assert told(frames) == ["1:undecided", "1:live", "", "1:live"]


def bytes_held(root, beside):
    seen, waiting, total = {id(beside)}, [root], 0
    while waiting:
        if id(held := waiting.pop()) not in seen and not isinstance(held, type | ModuleType | FunctionType):
            seen.add(id(held))
            total += sys.getsizeof(held)
            waiting += [held.base] if isinstance(held, np.ndarray) else gc.get_referents(held)
    return total


def test_memory_stays_flat_over_days(stage):
    stream, sizes = Stream(stage), []
    for hour in range(0, 72, 4):
        visit = (1.5, ANA, ("other", 0.1, 200)), (0.5, ("other", 0.9, 0))
        last = stage.play(*visit, rate=4, stream=stream, clock=lambda seconds, at=hour * 3600: at + seconds)
        sizes.append(bytes_held(stream, stage))
    assert (last[-1][-1][0].id >= 2 * 18, max(sizes[-5:]) < max(sizes[:5]) + 1000) == (True, True)
    stream, sizes = Stream(stage), []
    for start in range(0, 80, 20):
        stage.play((20, ANA), rate=2, stream=stream, clock=lambda seconds, at=start: at + seconds)
        sizes.append(bytes_held(stream, stage))
    assert sizes[-1] < sizes[0] + 20_000 < 200_000


@pytest.mark.parametrize(
    "wrong",
    [
        {"frame": None},
        {"frame": WALL / 255},
        {"seconds": np.nan},
        {"seconds": "1"},
        {"boxes": [1]},
        {"channels": ""},
    ],
)
def test_a_wrong_argument_is_a_usage_error(loaded, wrong):
    with pytest.raises(UsageError):
        loaded.stream().update(**{"frame": WALL, "seconds": 0} | wrong)


def test_a_threshold_means_what_it_does_for_a_video(loaded, portrait, monkeypatch):
    sighting = Sighting(Candidate(Box(24, 24, 80, 80), 1, 0))
    monkeypatch.setattr("iadg.inference.frame.sight_faces", lambda *_: [sighting])
    dips = 1 - 0.1 * np.sin(np.arange(50) / 16) ** 2
    swaying = lifelike([(portrait[56:184, 160:288] * dip).astype(np.uint8) for dip in dips])
    frames = [Frame(number, number / 10, pixels) for number, pixels in enumerate(swaying)]
    score = loaded.predict_frames(frames).score
    for threshold, ending in ((score - 0.005, "1:live"), (score + 0.005, "1:spoof")):
        stream = iadg.load(loaded.path, threshold=threshold).stream()
        assert (
            told(stream.update(each.pixels, each.seconds) for each in frames)
            == ["1:undecided", "1:live", ending][: 2 + (threshold > score)]
        )


def test_a_videos_result_has_the_hints_that_lasted(loaded, portrait, monkeypatch):
    frames = [Frame(n, n / 5, pixels) for n, pixels in enumerate(lifelike([portrait[56:184, 160:288]] * 20))]
    script = iter([("too_dark", "blurred")] * 3 + [("too_dark",)] * 13 + [("several_faces",)] * 4)

    def find(*_):
        face = Face(Box(24, 24, 80, 80), 0.9, "live", hints=next(script))
        return Finding((face,), face.score, hints=face.hints)

    monkeypatch.setattr(loaded, "find", find)
    monkeypatch.setattr(loaded, "workers", 1)
    result = loaded.predict_frames(frames)
    assert (result.hints, result.faces[0].hints) == (("too_dark", "several_faces"), ("too_dark",))


def test_real_faces_in_bgr_come_in_the_order_of_their_boxes(loaded, portrait):
    head = portrait[16:240, 112:336]
    stream, boxes = loaded.stream(), [(290, 60, 95, 95), (0, 170, 50, 50), (66, 60, 95, 95)]
    for number, pixels in enumerate(lifelike([np.hstack([head, head // 2])] * 5, 4)):
        people = stream.update(pixels[..., ::-1], number / 3, boxes, "bgr")
    assert [(person.verdict, bool(person)) for person in people] == [("spoof", False), ("live", True)]
    assert list(json.loads(json.dumps(people[1].to_dict()))) == ["id", "box", "verdict", "score", "hints"]
    assert "several_faces" in stream.hints


@pytest.mark.manual
def test_real_people_stay_live_and_a_real_attack_takes_nothing_over(shared):
    def frames(name):
        video = Video(shared / "data" / name)
        return list(video.frames(range(len(video))))

    model = iadg.load("open")
    for name in ("head-turns/1.mov", "head-turns/2.mov", "clips/live.mov"):
        stream = model.stream()
        said = [(each.seconds, stream.update(each.pixels, each.seconds)) for each in frames(name)]
        assert set(told(people for seconds, people in said if seconds > 2)) - {""} == {"1:live"}
    attack = frames("clips/spoof.mp4")[35:90]
    assert not anyone_live(
        [stream.update(each.pixels, said[-1][0] + n / 15) for n, each in enumerate(attack, 1)]
    )
