"""The evidence on each person: faces followed through time, in seconds and in constant memory."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from iadg.faces import Box
from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.results import Face
from iadg.inference.temporal.frozen import Stillness
from iadg.inference.temporal.sampler import SampledFrame

# A low score "lasts" if scores were that low for 0.45 s of the last 0.6 s, or for 0.6 s of the last 1.6 s.
# An attack that is shown for 0.6 s always covers 0.45 s of samples, and two bad samples never do.
LASTING_SECONDS = 0.45
_UNBROKEN = (LASTING_SECONDS, 0.6)
_SCATTERED = (0.6, 1.6)
FORGET_SECONDS = 2.0
LAPSE_SECONDS = 3.0
"""For how long a poor view of someone who was seen well may count as unseen."""
# The detector's degrees. It reads a head that is bowed by 40° as about 20°.
_MAX_YAW, _MAX_RAISED, _MAX_BOWED = 25, 25, 18
_HINT_SECONDS = 0.6
_ROUNDING = 0.003
# At a low frame rate, one bad frame alone must not make a score that lasts.
MAX_SAMPLE_WEIGHT = 0.3


class Scores:
    """A series of scores, each of which counted for some seconds. Time with no score is not counted."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._window: list[tuple[float, float]] = []
        self._lowest = math.inf

    def add(self, score: float, length: float) -> None:
        self.seconds += length
        self._window.append((score, length))
        self._window = self._latest(_SCATTERED[1])[::-1]
        self._lowest = min(self._lowest, self.lasting)

    @property
    def lasting(self) -> float:
        """The lowest score that lasted just now, or infinity if the series is too short for any to last."""
        return min(self._low_for(*_UNBROKEN), self._low_for(*_SCATTERED))

    @property
    def recent(self) -> float:
        """As `lasting`, but a short series scores at most its lower median."""
        low_for, within = _SCATTERED
        return min(self._low_for(*_UNBROKEN), self._low_for(min(low_for, self.seconds / 2), within))

    @property
    def lowest(self) -> float:
        """The lowest score that ever lasted."""
        return min(self._lowest, self.recent)

    def _latest(self, seconds: float) -> list[tuple[float, float]]:
        """The scores of the last `seconds` and how long each counted in them, newest first."""
        latest = []
        for score, length in reversed(self._window):
            if seconds > _ROUNDING:
                latest.append((score, min(length, seconds)))
            seconds -= length
        return latest

    def _low_for(self, seconds: float, within: float) -> float:
        for score, length in sorted(self._latest(within)):
            seconds -= length
            if seconds <= _ROUNDING:
                return score
        return math.inf


class Hints:
    """The hints of a series of samples. One counts if it held for half of the time, so that none flickers."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._held: defaultdict[Hint, float] = defaultdict(float)
        self._window: deque[tuple[Sequence[Hint], float]] = deque()

    def add(self, hints: Sequence[Hint], length: float) -> None:
        self.seconds += length
        for hint in hints:
            self._held[hint] += length
        self._window.append((hints, length))
        while sum(length for _, length in self._window) - self._window[0][1] >= _HINT_SECONDS:
            self._window.popleft()

    @property
    def overall(self) -> tuple[Hint, ...]:
        return ordered_hints(hint for hint, held in self._held.items() if 2 * held >= self.seconds)

    @property
    def recent(self) -> tuple[Hint, ...]:
        lately = Hints()
        for hints, length in self._window:
            lately.add(hints, length)
        return lately.overall


class Track:
    """One face over time."""

    def __init__(self, face: Face, sample: SampledFrame) -> None:
        self.latest = self.worst = face
        self.first_seen = self.last_seen = sample.frame.seconds
        self.scores, self.hints = Scores(), Hints()
        self.stillness = Stillness(sample.frame.pixels, face.box)
        self.frozen_at: float | None = None
        """When the face first counted as frozen."""

    def move_to(self, face: Face, sample: SampledFrame) -> None:
        self.latest, self.last_seen = face, sample.frame.seconds
        self.hints.add(face.hints, sample.length)

    def add(self, face: Face, sample: SampledFrame) -> None:
        """Follows the face and tests whether it is frozen. Its score counts only if given to `count`."""
        self.move_to(face, sample)
        self.stillness.add(sample.frame.pixels, face.box, sample.length)
        if self.frozen_at is None and self.stillness.is_frozen:
            self.frozen_at = sample.frame.seconds

    def count(self, face: Face, seconds: float) -> None:
        self.worst = min(self.worst, face, key=lambda seen: seen.score)
        self.scores.add(face.score, seconds)

    def is_forgotten(self, seconds: float) -> bool:
        return seconds - self.last_seen > FORGET_SECONDS


class Tracker:
    """Takes the faces of each sample of a recording, in order, and keeps only those seen lately."""

    def __init__(self, tests_stillness: bool = True) -> None:
        self.tracks: list[Track] = []
        self._follow = Track.add if tests_stillness else Track.move_to

    def add(self, faces: Sequence[Face], sample: SampledFrame) -> list[Track]:
        """Returns each face's track."""

        def cost(track: Track, face: Face) -> float:
            """No distance is too far, or a fast face would never last."""
            return faces_apart(track.latest.box, face.box) + sample.frame.seconds - track.last_seen

        self.tracks = [track for track in self.tracks if not track.is_forgotten(sample.frame.seconds)]
        owners = []
        for face, track in zip(faces, paired(self.tracks, faces, cost), strict=True):
            if track is None:
                self.tracks.append(Track(face, sample))
            owners.append(track or self.tracks[-1])
            self._follow(owners[-1], face, sample)
        return owners


def is_well_posed(face: Face) -> bool:
    """Whether the head faces the camera as those that models learn from do."""
    pose = face.detection
    return pose is None or (abs(pose.yaw) <= _MAX_YAW and -_MAX_RAISED <= pose.pitch <= _MAX_BOWED)


def faces_apart(before: Box, now: Box) -> float:
    """The distance between two boxes, in widths of a face."""
    return math.dist(before.centre, now.centre) / now.side


def paired[T](known: Sequence[T], faces: Sequence[Face], cost: Callable[[T, Face], float]) -> list[T | None]:
    """Whose each face is, cheapest pairs first. A pair of infinite cost is never made."""
    costs = [(cost(one, face), k, f) for k, one in enumerate(known) for f, face in enumerate(faces)]
    owners: dict[int, int] = {}
    for price, owner, number in sorted(costs):
        if price < math.inf and number not in owners and owner not in owners.values():
            owners[number] = owner
    return [known[owners[number]] if number in owners else None for number in range(len(faces))]
