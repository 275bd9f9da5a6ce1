"""The work that is skipped in large frames. The faces that were drawn stand in for the detector."""

import numpy as np
import pytest

from iadg.faces import Box
from iadg.inference.findings import Finding
from iadg.inference.results import Face
from iadg.inference.temporal.follower import FaceFollower

ONE, TWO, SMALL = Box(100, 200, 96, 96), Box(900, 200, 96, 96), Box(600, 400, 48, 48)


class Room:
    def __init__(self, portrait):
        self._face, self.boxes, self.calls = portrait[70:166, 176:272], [], []
        self.follower = FaceFollower(self, "all", 0.15)

    def find(self, pixels, face, boxes):
        self.calls.append(boxes)
        found = [box for box in self.boxes if boxes is None or box in boxes]
        return Finding(tuple(Face(box, 0.9, "live") for box in found))

    def show(self, now, *boxes, fade=0.0, may_repeat=True):
        """Returns the faces' boxes, and what the model was asked. The first face fades into another."""
        frame, self.boxes, self.calls = np.full((480, 1280, 3), 128, np.uint8), boxes, []
        for box in boxes:
            step, share = 96 // box.width, fade * (box is boxes[0])
            face = (1 - share) * self._face + share * self._face[::-1]
            frame[box.y : box.y + box.height, box.x : box.x + box.width] = face[::step, ::step]
        found = self.follower.find(frame, None, now, now + 0.03, lambda _: may_repeat)
        return {face.box for face in found.faces}, self.calls


@pytest.fixture
def room(portrait):
    room = Room(portrait)
    assert room.show(0, ONE, TWO) == ({ONE, TWO}, [None])
    return room


def test_a_still_view_is_scored_twice_a_second_and_searched_once(room):
    calls = [room.show(now, ONE, TWO)[1] for now in (0.25, 0.5, 0.75, 1)]
    assert calls == [[], [[ONE, TWO]], [], [None]]


def test_a_face_that_is_not_settled_is_always_scored(room):
    assert room.show(0.1, ONE, TWO, may_repeat=False)[1] == [[ONE, TWO]]


def test_the_smallest_newcomer_is_found_at_once(room):
    assert room.show(0.1, ONE, TWO, SMALL)[0] == {ONE, TWO, SMALL}


def test_a_slow_fade_is_measured_from_the_scored_frame(room):
    assert any(room.show(step / 100, ONE, TWO, fade=step / 40)[1] for step in range(1, 13))


def test_in_a_busy_view_only_the_changed_face_is_scored_and_a_lost_one_is_searched_for(room):
    assert room.show(0.1, ONE, TWO, fade=1)[1] == [None]
    assert room.show(0.2, ONE, TWO) == ({ONE, TWO}, [[ONE]])
    assert room.show(0.3, TWO) == ({TWO}, [[ONE], None])
