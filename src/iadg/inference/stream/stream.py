"""A verdict on each person in a running camera's frames, steady from one frame to the next."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iadg.faces import Box
from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.arguments import checked_boxes, rgb_pixels
from iadg.inference.frame import Finder
from iadg.inference.stream.person import TrackedPerson
from iadg.inference.stream.tracker import PersonTracker
from iadg.inference.stream.verdict import StreamVerdict


@dataclass(frozen=True)
class Person:
    id: int
    """The same for as long as they are followed, and never given to anyone else."""
    box: Box
    """Inside the frame, in its pixels, as of the latest look."""
    verdict: StreamVerdict
    score: float
    """The lowest level that lasted lately, from 0 to 1."""
    hints: tuple[Hint, ...] = ()

    def __bool__(self) -> bool:
        """So that `if person:` lets in only a live one."""
        return self.verdict == "live"

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "box": [round(edge, 1) for edge in self.box],
            "verdict": self.verdict,
            "score": self.score,
            "hints": list(self.hints),
        }


class Stream:
    """For one camera, and one thread at a time."""

    def __init__(self, finder: Finder, face: str = "all") -> None:
        self._follower = PersonTracker(finder, face)
        self._people: list[Person] = []

    def update(
        self, frame: np.ndarray, seconds: float, boxes: ArrayLike | None = None, channels: str = "rgb"
    ) -> list[Person]:
        """The people in this frame. Give it every frame, with the time at which it was taken."""
        pixels = rgb_pixels(frame, channels)
        self._follower.see(pixels, seconds, checked_boxes(boxes))
        self._people = [self._person(each, pixels) for each in self._follower.shown]
        return list(self._people)

    def stall(self) -> list[Person]:
        """Tells it that frames have stopped coming. Returns the people last seen, none of whom is live."""
        self._follower.start_over()
        return [replace(person, verdict="undecided") if person else person for person in self._people]

    @property
    def error(self) -> str | None:
        """Why the latest look could not be judged. Nobody is live meanwhile."""
        return self._follower.error

    @property
    def hints(self) -> tuple[Hint, ...]:
        """For the whole picture, so that there is advice when nobody is near enough to be judged."""
        frozen = [hint for person in self._people for hint in person.hints if hint == "frozen"]
        return ordered_hints([*self._follower.hints.recent, *frozen])

    def _person(self, presence: TrackedPerson, pixels: np.ndarray) -> Person:
        track, standing = presence.track, presence.standing
        several = ["several_faces"] if len(self._follower.shown) > 1 else []
        frozen = ["frozen"] if track.stillness.is_frozen else []
        hints = ordered_hints([*track.hints.recent, *several, *frozen])
        return Person(presence.id, presence.place.box_in(pixels), standing.verdict, standing.score, hints)
