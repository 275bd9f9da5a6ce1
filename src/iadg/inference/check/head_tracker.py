"""The one person whom a check is about, and whether they are still the one in view."""

import math
from dataclasses import replace

import numpy as np

from iadg.faces.head import Head, find_head, least_likeness
from iadg.inference.check.scene import Scene
from iadg.inference.check.view import Sight, View, has_shape_of, sight_of
from iadg.inference.results import Face
from iadg.inference.temporal.clock import STALL_SECONDS
from iadg.inference.temporal.evidence import faces_apart
from iadg.media import Frame

LEFT = "the face left the view"
JUMPED = "the face jumped to another place or size"
REPLACED = "the face was covered, or replaced by another"
STALLED = "the camera's frames stopped"

# Degrees of yaw and pitch from the first pose or from the camera, whichever is nearer.
_STRAIGHT, _NEARLY_STRAIGHT = (13, 20), (20, 25)
# A head may move 0.45 face widths between frames, and 2 more a second, for a gap of up to 0.3 s.
_STEP, _STEP_A_SECOND, _STEP_SECONDS = 0.45, 2.0, 0.3
_SIZE_RATIO = 1.5
# A turned head is less like its frontal view. A nearly straight one may give the best frame, so it gets only
# this share of that allowance.
_STRAIGHT_EXCUSE = 0.45
_DRIFT = 0.15
_UNSEEN_SECONDS = 0.7
# The mesh loses a head in profile, so one that was turned this far may be unseen for longer.
_PROFILE_DEGREES, _EXCUSED_SECONDS = 25, 2.0
_TURNED_CAMERA_SECONDS = 3.0
# A picture whose squeeze changes by this share has been drawn anew.
_RESHAPED = 0.15
# A turning head's shape changes by less than this share from one frame to the next.
_SHAPE_IN_A_FRAME = 0.1


class HeadTracker:
    """Follows one head from frame to frame with the face mesh."""

    def __init__(self, sight: Sight, frame: Frame) -> None:
        self.view = sight.view
        """Heads lie in this view of the frames."""
        self.first = self.latest = self._straight = sight.head
        self.loss: str | None = None
        """Why they no longer count as in view. It is final."""
        self.interval = 0.0
        """The seconds between the last two frames."""
        self._seen_at = self.frame_at = frame.seconds
        self._unseen, self._shape = 0.0, frame.pixels.shape
        self._turning_until = -math.inf

    def is_straight(self, head: Head) -> bool:
        return self._is_within(head, *_STRAIGHT)

    def is_nearly_straight(self, head: Head) -> bool:
        return self._is_within(head, *_NEARLY_STRAIGHT)

    def is_level(self, head: Head) -> bool:
        return self._is_within(head, math.inf, _NEARLY_STRAIGHT[1])

    def match(
        self, scene: Scene, head: Head | None, pixels: np.ndarray, view: np.ndarray, now: float
    ) -> tuple[Face | None, Head | None, np.ndarray]:
        """Their face in a sample, with the head and view from `find`, or better ones if it lost them."""
        scene.view = self.view
        if scene.is_sideways:
            self.allow_for_turned_camera(now)
        face = self._face_among(scene.found.faces, head)
        face = scene.lone_face if face is None and head is None else face
        head = self.view.head_of(face, view) if head is None and face is not None else head
        is_squeezed = head is not None and self.is_straight(head) and not has_shape_of(head, self.first)
        if scene.lone_face is not None and (is_squeezed or not self.is_surely_theirs(head, now)):
            sight = sight_of(scene.lone_face, pixels, like=self.first)
            if sight and self._recover(sight, now):
                return scene.lone_face, sight.head, sight.pixels
        return face, head, view

    def _face_among(self, faces: tuple[Face, ...], head: Head | None) -> Face | None:
        """The face at `head`, or else where they were last seen."""
        box, reach = (head.box, _STEP) if head else (self.latest.box, _STEP + _STEP_A_SECOND * _STEP_SECONDS)
        near = [face for face in faces if faces_apart(self.view.box(face.box), box) < reach]
        return min(near, key=lambda face: faces_apart(self.view.box(face.box), box), default=None)

    def find(self, pixels: np.ndarray, now: float) -> tuple[Head | None, np.ndarray]:
        """The head near the latest one, and the view of the frame that it lies in."""
        # A browser or a network camera may change its resolution at any time.
        zoom, across = (new / old for new, old in zip(pixels.shape[:2], self._shape[:2], strict=True))
        if zoom != 1 and math.isclose(zoom, across, rel_tol=0.02):
            self.latest = replace(self.latest, points=self.latest.points * zoom)
        elif zoom != across:
            self.allow_for_turned_camera(now)
            self._follow_squeeze(pixels, zoom, across)
        self._shape, view = pixels.shape, self.view.of(pixels)
        return find_head(view, self.latest.box, self.latest.roll), view

    def _follow_squeeze(self, pixels: np.ndarray, zoom: float, across: float) -> None:
        """If frames of a new shape show the same scene squeezed, undoes that at once, even in mid-turn."""
        view, latest = View(self.view.stretch * zoom / across), self.latest
        if view.is_plausible:
            latest = replace(latest, points=latest.points * zoom)
            head = find_head(view.of(pixels), latest.box, latest.roll)
            if head and has_shape_of(head, latest, _SHAPE_IN_A_FRAME) and self.is_alike(head):
                self.view, self.latest = view, latest

    def allow_for_turned_camera(self, now: float) -> None:
        """Turning a phone moves, tilts and squeezes the picture, so the head may be lost for a while."""
        self._turning_until = now + _TURNED_CAMERA_SECONDS

    def _recover(self, sight: Sight, now: float) -> bool:
        """Takes up a head that was lost because the camera was turned, if it is straight and still theirs."""
        is_reshaped = not math.isclose(sight.view.stretch, self.view.stretch, rel_tol=_RESHAPED)
        head = sight.head
        if not (
            (is_reshaped or now < self._turning_until) and self.is_straight(head) and self.is_alike(head)
        ):
            return False
        self.view, self.latest, self._seen_at, self._unseen = sight.view, head, now, 0.0
        return True

    def has_drifted(self, head: Head) -> bool:
        """Whether a straight head is well on its way from the first, as when its owner turns to a lamp."""
        return head.likeness(self.first) < least_likeness(0)

    def is_in_place(self, head: Head, now: float) -> bool:
        """False for a head that has jumped, unless a turned camera has been allowed for already."""
        return now < self._turning_until or not self._has_jumped(head, now)

    def is_surely_theirs(self, head: Head | None, now: float) -> bool:
        return head is not None and not self._has_jumped(head, now) and self.is_alike(head)

    def follow(self, head: Head | None, now: float) -> bool:
        """Takes the head in each frame, and says whether it is surely theirs."""
        self.interval, self.frame_at = now - self.frame_at, now
        is_theirs = head is not None and self.is_alike(head)
        if self.interval >= STALL_SECONDS:
            self.loss = STALLED
        elif now < self._turning_until and not self.is_surely_theirs(head, now):
            return False
        elif head and self._has_jumped(head, now):
            self.loss = JUMPED
        elif head and (is_theirs or not self._is_within(head, _PROFILE_DEGREES, _PROFILE_DEGREES)):
            self.latest, self._seen_at = head, now
            if is_theirs:
                self._unseen = 0.0
                self._straight = head if self.is_straight(head) else self._straight
        else:
            self._unseen += min(self.interval, _STEP_SECONDS)
            is_excused = not head and abs(self.latest.yaw) > _PROFILE_DEGREES
            if self._unseen > (_EXCUSED_SECONDS if is_excused else _UNSEEN_SECONDS):
                self.loss = REPLACED if head else LEFT
        return is_theirs and not self.loss

    def _is_within(self, head: Head, yaw: float, pitch: float) -> bool:
        angles = (head.yaw, self.first.yaw, yaw), (head.pitch, self.first.pitch, pitch)
        return all(min(abs(now - first), abs(now)) <= most for now, first, most in angles)

    def _has_jumped(self, head: Head, now: float) -> bool:
        before, box = self.latest.box, head.box
        seconds = min(now - self._seen_at, _STEP_SECONDS)
        ratio = max(before.side / box.side, box.side / before.side)
        return faces_apart(box, before) > _STEP + _STEP_A_SECOND * seconds or ratio > _SIZE_RATIO + seconds

    def is_alike(self, head: Head) -> bool:
        """The latest straight view allows for changing light, and the first stops a fade to another face."""
        share = _STRAIGHT_EXCUSE if self.is_straight(head) else 1
        return all(
            head.likeness(known) >= least_likeness(share * head.angle_to(known)) - drift
            for known, drift in ((self._straight, 0), (self.first, _DRIFT))
        )
