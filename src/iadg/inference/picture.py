"""A picture file's finding. The file may hold several pages, or an animation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.hints import ordered_hints
from iadg.inference.barring import barring
from iadg.inference.findings import Finding, worst_of
from iadg.inference.frame import Finder
from iadg.inference.temporal.sampler import SampledFrame, with_lengths
from iadg.inference.video import Recording
from iadg.media import Frame, Limits, MediaError, Picture, read_pictures
from iadg.media.sources import named

BOXES_ON_VIDEO = "boxes are for one picture, not a video or an animation; give each frame's to a stream"


def find_in_picture(
    model: Finder, source: Picture, face: str, limits: Limits, boxes: list[Box] | None
) -> Finding:
    """The worst image decides. An animation, whose images have times, must pass as a video too."""
    findings: list[Finding] = []

    def judged() -> Iterator[tuple[Frame, Finding]]:
        for image in read_pictures(source, limits):
            findings.append(model.find(image.pixels, face, boxes))
            yield image, findings[-1]

    # Of the images that share a time, the others are pages or the same image on another background.
    timed = (next(group) for _, group in groupby(judged(), lambda pair: pair[0].seconds))
    start = list(islice(timed, 2))
    if not start:
        raise MediaError(named(source, "the file holds no picture"))
    if len(start) < 2:
        return worst_of(findings)
    if boxes is not None:
        raise UsageError(BOXES_ON_VIDEO)
    recording = Recording(model.info.threshold)
    for (image, found), length in with_lengths(chain(start, timed), lambda pair: pair[0].seconds):
        recording.add(SampledFrame(image, length), found)
    as_video = recording.finding()
    as_video = replace(as_video, unjudged_reason=as_video.unjudged_reason or as_video.no_face_reason)
    worst = worst_of([as_video, *findings])
    return replace(worst, hints=ordered_hints([*as_video.hints, *barring(worst.hints)]))
