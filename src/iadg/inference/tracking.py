"""The evidence on each person: faces followed through time, in seconds and in constant memory."""

import math
from collections.abc import Sequence

from iadg.inference.looks import Look
from iadg.inference.results import Face
from iadg.inference.stillness import Stillness

# A score counts only if it was that low for 0.45 s of the last 0.6 s, or for 0.6 s of the last 1.6 s. The
# first is the least that the looks can measure of an unbroken 0.6 s, and more than any two looks stand for.
LASTING_SECONDS = 0.45
_UNBROKEN = (LASTING_SECONDS, 0.6)
_SCATTERED = (0.6, 1.6)
_FORGET_SECONDS = 2.0
_ROUNDING = 0.003


class Scores:
    """A series of scores, each of which stood for some seconds. Time with no score is not counted."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._window: list[tuple[float, float]] = []
        self._lowest = math.inf

    def add(self, score: float, length: float) -> None:
        self.seconds += length
        self._window.append((score, length))
        self._window = self._latest(_SCATTERED[1])[::-1]
        self._lowest = min(self._lowest, self._low_for(*_UNBROKEN), self._low_for(*_SCATTERED))

    @property
    def recent(self) -> float:
        """The lowest score that lasted just now. In a short series, that is at most the lower median."""
        low_for, within = _SCATTERED
        return min(self._low_for(*_UNBROKEN), self._low_for(min(low_for, self.seconds / 2), within))

    @property
    def lowest(self) -> float:
        """The lowest score that ever lasted."""
        return min(self._lowest, self.recent)

    def _latest(self, seconds: float) -> list[tuple[float, float]]:
        """The scores of the last `seconds` and how long each stood in them, newest first."""
        latest = []
        for score, stood in reversed(self._window):
            if seconds > _ROUNDING:
                latest.append((score, min(stood, seconds)))
            seconds -= stood
        return latest

    def _low_for(self, seconds: float, within: float) -> float:
        for score, stood in sorted(self._latest(within)):
            seconds -= stood
            if seconds <= _ROUNDING:
                return score
        return math.inf


class Track:
    """One face over time."""

    def __init__(self, face: Face, look: Look) -> None:
        self.latest = self.worst = face
        self.first_seen = self.last_seen = look.frame.seconds
        self.scores = Scores()
        self.stillness = Stillness(look.frame.pixels, face.box)
        self.has_frozen = False

    def add(self, face: Face, look: Look) -> None:
        self.latest, self.last_seen = face, look.frame.seconds
        self.worst = min(self.worst, face, key=lambda seen: seen.score)
        self.scores.add(face.score, look.length)
        self.stillness.add(look.frame.pixels, face.box, look.length)
        self.has_frozen = self.has_frozen or self.stillness.is_frozen


class Tracker:
    """Takes the faces of each look, in order, and keeps only those seen lately."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []

    def add(self, faces: Sequence[Face], look: Look) -> list[Track]:
        """Returns the tracks that it forgot."""
        gone = [track for track in self.tracks if look.frame.seconds - track.last_seen > _FORGET_SECONDS]
        self.tracks = [track for track in self.tracks if track not in gone]
        for track, face in self._match(faces, look):
            track.add(face, look)
        return gone

    def _match(self, faces: Sequence[Face], look: Look) -> list[tuple[Track, Face]]:
        """Nearest pairs first. No distance is too far, or a fast face would never last."""

        def cost(pair: tuple[Track, int]) -> float:
            track, box = pair[0], faces[pair[1]].box
            unseen = look.frame.seconds - track.last_seen
            return math.dist(track.latest.box.centre, box.centre) / box.side + unseen

        matched: dict[int, Track] = {}
        pairs = ((track, number) for track in self.tracks for number in range(len(faces)))
        for track, number in sorted(pairs, key=cost):
            if number not in matched and track not in matched.values():
                matched[number] = track
        for number, face in enumerate(faces):
            if number not in matched:
                matched[number] = Track(face, look)
                self.tracks.append(matched[number])
        return [(track, faces[number]) for number, track in matched.items()]
