"""A verdict on each person in a running camera's frames, steady from one frame to the next."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iadg.faces import Box
from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.arguments import checked_boxes, rgb_pixels
from iadg.inference.barring import BARRING_HINTS, barring
from iadg.inference.frame import Finder
from iadg.inference.stream.person import TrackedPerson
from iadg.inference.stream.tracker import PersonTracker
from iadg.inference.stream.verdict import StreamVerdict


@dataclass(frozen=True)
class Person:
    """One person in a stream's latest frame. It is true only if the verdict is `live`."""

    id: int
    """The same for as long as they are followed, and never given to anyone else."""
    box: Box
    """Inside the frame, in its pixels, as of the latest sample."""
    verdict: StreamVerdict
    """`live`, `spoof` or `undecided`."""
    score: float
    """From 0 to 1: their lowest recent score that lasted for about half a second."""
    hints: tuple[Hint, ...] = ()
    """What the person could change."""

    def __bool__(self) -> bool:
        """So that `if person:` lets in only a live one."""
        return self.verdict == "live"

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON."""
        return {
            "id": self.id,
            "box": [round(edge, 1) for edge in self.box],
            "verdict": self.verdict,
            "score": self.score,
            "hints": list(self.hints),
        }


class Stream:
    """Follows the people before one camera. `Model.stream` makes one, and it serves one thread at a time."""

    def __init__(self, model: Finder, face: str = "all") -> None:
        self._tracker = PersonTracker(model, face)
        self._people: list[Person] = []

    def update(
        self, frame: np.ndarray, seconds: float, boxes: ArrayLike | None = None, channels: str = "rgb"
    ) -> list[Person]:
        """Takes the camera's next frame. Give it every frame, at two a second or more.

        Args:
            frame: A uint8 array of shape (height, width, 3), which may be refilled afterwards.
            seconds: When the frame was taken, on any clock.
            boxes: Another detector's faces, as for `Model.predict`. People then come in their order.
            channels: The frame's order of colours, "rgb" or "bgr".

        Returns:
            The people in this frame.

        Raises:
            UsageError: An argument is wrong.
        """
        pixels = rgb_pixels(frame, channels)
        self._tracker.see(pixels, seconds, checked_boxes(boxes))
        self._people = [self._person(each, pixels) for each in self._tracker.shown]
        return list(self._people)

    def stall(self) -> list[Person]:
        """Tells it that frames have stopped coming. Returns the people last seen, none of whom is live."""
        self._tracker.start_over()
        return [replace(person, verdict="undecided") if person else person for person in self._people]

    @property
    def error(self) -> str | None:
        """Why the latest sample could not be judged. Nobody is live meanwhile."""
        return self._tracker.error

    @property
    def hints(self) -> tuple[Hint, ...]:
        """For the whole picture, so that there is advice when nobody is near enough to be judged."""
        urgent = [hint for each in self._people for hint in each.hints if hint in (*BARRING_HINTS, "frozen")]
        return ordered_hints([*_advisory(self._tracker.hints.recent), *urgent])

    def _person(self, person: TrackedPerson, pixels: np.ndarray) -> Person:
        track, state = person.track, person.state
        several = ["several_faces"] if len(self._tracker.shown) > 1 else []
        frozen = ["frozen"] if track.stillness.is_frozen else []
        hints = ordered_hints(
            [*_advisory(track.hints.recent), *barring(track.latest.hints), *several, *frozen]
        )
        return Person(person.id, person.place.box_in(pixels), state.verdict, state.score, hints)


def _advisory(hints: tuple[Hint, ...]) -> list[Hint]:
    """Advice is smoothed over time. A hint that bars `live` is not, so that the two never come together."""
    return [hint for hint in hints if hint not in BARRING_HINTS]
