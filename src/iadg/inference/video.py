"""The video rule: a whole recording's finding, read from the evidence on each person in it."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from iadg.faces.hints import Hint, ordered_hints, scene_hints
from iadg.inference.barring import scored
from iadg.inference.findings import Finding, worst_of
from iadg.inference.frame import Finder
from iadg.inference.results import Face
from iadg.inference.temporal.evidence import LASTING_SECONDS, Hints, Scores, Track, Tracker
from iadg.inference.temporal.frozen import FROZEN_SECONDS
from iadg.inference.temporal.lapses import Entry, Lapses
from iadg.inference.temporal.sampler import SampledFrame, own_copy, samples_of_frames, samples_of_video
from iadg.media import Encoded, Frame, Limits, Video
from iadg.parallel import ordered_map, usable_cores

_MIN_FRAMES = 3
# Low scores that are no more seconds apart are reported as one stretch.
_STRETCH_GAP = 1.0
# More would only wait for the decoder, each holding frames.
_MAX_WORKERS = 8


def find_in_video(model: Finder, source: Encoded, face: str, limits: Limits) -> Finding:
    """Each track that a player could show is judged, and the worst decides."""

    def find(video: Video) -> Finding:
        recording = _recorded(model, samples_of_video(video), face)
        return _hinted_if_blank(recording, recording.finding(video.damage), lambda: video.frames([0]))

    first = Video(source, limits)
    tracks = [first, *(Video(source, limits, track) for track in range(1, first.tracks))]
    # Cover art is often stored as a track of one brief frame, with nothing else to mark it.
    played = [
        video for video in tracks if len(video) > 1 or video.duration >= LASTING_SECONDS or video.damage
    ]
    return worst_of(map(find, played or tracks))


def find_in_frames(model: Finder, frames: Iterable[Frame], face: str) -> Finding:
    last = deque[Frame](maxlen=1)

    def noting_the_last() -> Iterator[Frame]:
        for frame in frames:
            last.append(frame)
            yield frame

    recording = _recorded(model, samples_of_frames(noting_the_last()), face)
    return _hinted_if_blank(recording, recording.finding(), lambda: map(own_copy, last))


def on_cores[T, R](model: Finder, work: Callable[[T], R], frames: Iterable[T]) -> Iterator[R]:
    return ordered_map(work, frames, min(model.workers or usable_cores(), _MAX_WORKERS))


def _recorded(model: Finder, samples: Iterable[SampledFrame], face: str) -> Recording:
    def find(sample: SampledFrame) -> tuple[SampledFrame, Finding]:
        return sample, model.find(sample.frame.pixels, face)

    recording = Recording(model.info.threshold)
    for sample, found in on_cores(model, find, samples):
        recording.add(sample, found)
    return recording


def _hinted_if_blank(
    recording: Recording, found: Finding, any_frame: Callable[[], Iterable[Frame]]
) -> Finding:
    """Blank frames are never sampled, so a covered lens would get no hint."""
    if recording.samples or found.damage:
        return found
    return replace(found, hints=next((scene_hints(frame.pixels) for frame in any_frame()), ()))


class Recording:
    """Takes each sample in order, with what was found in it."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._tracker = Tracker()
        self._lapses = Lapses()
        self._tracks: list[Track] = []
        # A track that has ended is kept only as its face, and when it froze.
        self._ended: list[tuple[Face, float | None]] = []
        # Each sample's lowest face, whoever it is, so that a spoof cannot hide in the tracks' mistakes.
        self._lowest = Scores()
        # 0 for a sample with a face that could not be judged, and 1 for any other with a face.
        self._clear = Scores()
        # The same for a sample with several faces.
        self._alone = Scores()
        self._hints, self._unjudged_hints, self._no_face_hints = Hints(), Hints(), Hints()
        self._no_face_reasons, self._unjudged_reasons = Counter[str](), Counter[str]()
        self._seconds, self.samples, self._samples_with_face = 0.0, 0, 0
        self._anyone_changed = False
        self._low_spells: list[tuple[float, float]] = []

    def add(self, sample: SampledFrame, found: Finding) -> None:
        self._seconds += sample.length
        self.samples += 1
        self._no_face_reasons.update(filter(None, [found.no_face_reason]))
        tracks = self._tracker.add(found.faces, sample)
        self._tracks += [track for track in tracks if track not in self._tracks]
        if found.faces or found.unjudged_reason:
            self._count(self._lapses.add(Entry(found, tracks, sample.frame.seconds, sample.length), sample))
        else:
            self._no_face_hints.add(found.hints, sample.length)
        needed = {*self._tracker.tracks, *(track for entry in self._lapses.held for track in entry.tracks)}
        self._end([track for track in self._tracks if track not in needed])

    def finding(self, damage: str | None = None) -> Finding:
        self._count(self._lapses.finish())
        self._end(self._tracks)
        return replace(self._judged(damage), hints=self._lasting_hints(), spoof_reason=self._spoof_reason())

    def _count(self, entries: list[Entry]) -> None:
        for found, tracks, seconds, length in entries:
            self._unjudged_reasons.update(filter(None, [found.unjudged_reason]))
            self._clear.add(not found.unjudged_reason, length)
            self._alone.add("several_faces" not in found.hints, length)
            (self._unjudged_hints if found.unjudged_reason else self._hints).add(found.hints, length)
            for track, face in zip(tracks, found.faces, strict=True):
                track.count(face, length)
            if found.score is not None:
                self._samples_with_face += 1
                self._lowest.add(found.score, length)
                if found.score < self._threshold:
                    self._low_spells.append((seconds, seconds + length))

    def _end(self, tracks: list[Track]) -> None:
        self._ended += [
            (self._face(each), each.frozen_at) for each in tracks if self._has_lasted(each.scores)
        ]
        self._anyone_changed |= any(not each.stillness.never_changed for each in tracks)
        self._tracks = [track for track in self._tracks if track not in tracks]

    def _spoof_reason(self) -> str | None:
        """Names the longest stretch of low scores."""
        stretches: list[list[float]] = []
        for start, end in sorted(self._low_spells):
            if not stretches or start - stretches[-1][1] > _STRETCH_GAP:
                stretches.append([start, end])
            stretches[-1][1] = max(stretches[-1][1], end)
        if not stretches:
            return None
        start, end = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
        return f"a face looks like a print or a screen from {start:.1f} s to {end:.1f} s"

    def _lasting_hints(self) -> tuple[Hint, ...]:
        """Those of the faces, of an unjudged face that lasted, and of the scene if no face did."""
        return ordered_hints(
            (self._hints if self._has_lasted(self._lowest) else self._no_face_hints).overall
            + (self._unjudged_hints.overall if self._clear.lowest == 0 else ())
            + (("several_faces",) if self._alone.lowest == 0 else ())
        )

    def _judged(self, damage: str | None) -> Finding:
        people, changed = sorted(self._ended, key=lambda one: one[0].seconds or ()), self._anyone_changed
        unjudged_reason = self._unjudged_reasons.most_common(1)[0][0] if self._clear.lowest == 0 else None
        enough = self._samples_with_face >= _MIN_FRAMES and self._has_lasted(self._lowest)

        frozen = None
        if enough and not changed:
            frozen = "the face never changes, as in a still picture or a short loop"
        # The frame before a hole only seems to be held.
        elif any(frozen_at is not None for _, frozen_at in people) and not damage:
            frozen = f"a face does not change for over {FROZEN_SECONDS:g} s, as when a camera freezes"
            frozen += f", at {min(at for _, at in people if at is not None):.1f} s"
        faces = tuple(
            replace(face, score=0.0, verdict="spoof", hints=(*face.hints, "frozen"))
            if frozen and (frozen_at is not None or not changed)
            else face
            for face, frozen_at in people
        )
        if frozen:
            return Finding(faces, 0.0, None, unjudged_reason, frozen, damage)
        if not self._has_lasted(self._lowest):
            return Finding(
                no_face_reason=self._no_face_reason(), unjudged_reason=unjudged_reason, damage=damage
            )
        # One or two frames may show a spoof, but are too few to accept.
        unjudged_reason = unjudged_reason or (None if enough else self._no_face_reason())
        score = min([self._lowest.lowest, *(face.score for face in faces)])
        return Finding(faces, score, None, unjudged_reason, None, damage)

    def _has_lasted(self, scores: Scores) -> bool:
        return scores.seconds > 0 and scores.seconds >= min(LASTING_SECONDS, self._seconds / 2)

    def _face(self, track: Track) -> Face:
        face = Face(track.worst.box, 0.0, "no_face", (track.first_seen, track.last_seen))
        return scored(face, track.scores.lowest, self._threshold, track.hints.overall)

    def _no_face_reason(self) -> str:
        if not self.samples:
            return "there is no frame that is not blank"
        found = f"{self._samples_with_face} of {self.samples} frames had a face to judge"
        needed = (
            f"a video needs {_MIN_FRAMES}" if self._samples_with_face < _MIN_FRAMES else "only for a moment"
        )
        return "; ".join(
            [f"{found}, and {needed}", *(cause for cause, _ in self._no_face_reasons.most_common(1))]
        )
