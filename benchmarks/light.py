"""Measures the light challenge on real recordings that are relit by simulation. See docs/light.md."""

import argparse
import math
import random
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iadg.faces import find_faces, shrink
from iadg.faces.head import find_head
from iadg.inference.check.light import LightChallenge
from iadg.inference.check.light.challenge import LONGEST_SECONDS
from iadg.inference.check.light.colours import PALETTE, draw_colour, is_change_due
from iadg.inference.check.light.evidence import ODDS, STAKES, likelihoods, payouts
from iadg.inference.check.light.meter import READING_SHAPE, Meter
from iadg.inference.check.light.timing import LAG_BANDS, measured_changes
from iadg.media import Video, is_video, read_picture
from iadg.simulation.relighting import Lighting, Relighter, take_challenge

# Each live video's skin tone, which is model-labelled, and whether the challenge was tuned on it.
PEOPLE = {
    "head-turns/1.mov": ("light", True),
    "hard-videos/live/blue-wall-1.mpg": ("light", True),
    "head-turns/2.mov": ("light", False),
    "clips/live.mov": ("medium", True),
    "hard-videos/live/near.mp4": ("medium", True),
    "hard-videos/live/bows.3gp": ("medium", False),
    "dim-videos/live.webm": ("medium", False),
    "hard-videos/live/turns.mov": ("dark", True),
    "hard-videos/live/blue-wall-2.mpg": ("dark", False),
}
# Each swing, and how many times --trials it is tried.
SWINGS = {0: 1, 0.005: 2, 0.01: 4, 0.02: 4, 0.04: 2}
CONDITIONS = {
    "lag of 0.6 s": {"lag": 0.6},
    "colours drawn up to 0.15 s late": {"jitter": 0.15},
    "JPEG quality 55": {"quality": 55},
    "one cheek lit 4 times as much": {"side_light": 4},
    "whole person lit": {"reach": "person"},
    "whole person lit, and the wall half as much": {"reach": "person", "wall": 0.5},
}
ATTACKS = {
    "glass over the face": {"surface": "glass", "reach": "face"},
    "glass over a phone, in a room": {"surface": "glass", "reach": "phone"},
    "glass over the whole frame": {"surface": "glass", "reach": "frame"},
    "whole frame tinted": {"reach": "frame"},
    "skin that responds 1.2 s late": {"lag": 1.2},
}
LONGEST_SIDE = 640
PICTURES_A_SECOND = 12


class Recording(NamedTuple):
    seconds: np.ndarray
    frames: list
    """Pixels, and the head in them or None."""

    def at(self, seconds):
        """Plays forwards and backwards without end."""
        length = self.seconds[-1] - self.seconds[0] or 1
        return self.frames[
            abs(self.seconds - self.seconds[-1] + abs(seconds % (2 * length) - length)).argmin()
        ]

    def darkened(self):
        return Recording(self.seconds, [(pixels // 2, head) for pixels, head in self.frames])

    def with_head(self):
        kept = [number for number, (_, head) in enumerate(self.frames) if head]
        return Recording(self.seconds[kept], [self.frames[number] for number in kept])

    def facing(self):
        """Its longest stretch with the head within 20 degrees of yaw and 30 of pitch."""
        is_facing = [bool(head) and abs(head.yaw) < 20 and abs(head.pitch) < 30 for _, head in self.frames]
        edges = np.flatnonzero(np.diff([0, *is_facing, 0])).reshape(-1, 2)
        kept = slice(*max(edges, key=lambda edge: edge[1] - edge[0]))
        return Recording(self.seconds[kept], self.frames[kept])


def load(path):
    """A video, or a folder of frames, with the head followed through it."""
    if path.is_dir():
        timed = ((n / PICTURES_A_SECOND, read_picture(file)) for n, file in enumerate(sorted(path.iterdir())))
    else:
        video = Video(path)
        timed = ((frame.seconds, frame.pixels) for frame in video.frames(range(len(video))))
    seconds, frames, head = [], [], None
    for now, pixels in timed:
        if (zoom := LONGEST_SIDE / max(pixels.shape)) < 1:
            pixels = shrink(pixels, round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom))
        head = head and find_head(pixels, head.box, head.roll)
        if not head and (boxes := find_faces(pixels, distant=False)):
            head = find_head(pixels, boxes[0], 0)
        seconds.append(now)
        frames.append((pixels, head))
    return Recording(np.array(seconds), frames)


def trials(recording, count, rng, **settings):
    """(outcome, seconds) from random starts, with lags up to 0.6 s and three kinds of white balance."""
    for _ in range(count):
        start, lag, balance = rng.uniform(0, 60), rng.uniform(0, 0.6), rng.choice([0, 0.5, math.inf])
        lighting = replace(Lighting(reach="face", lag=lag, balance=balance), **settings)
        step, seconds = take_challenge(
            lambda now, start=start: recording.at(start + now), lighting, rng.getrandbits(32)
        )
        yield step.outcome, seconds


def passes(results):
    times = [seconds for outcome, seconds in results if outcome == "passed"]
    soon = sum(seconds <= 5 for seconds in times)
    return f"{100 * soon / len(results):.0f} ({100 * len(times) / len(results):.0f})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def curve(people, count, rng):
    results = {
        name: {
            swing: list(trials(person, count * times, rng, swing=swing)) for swing, times in SWINGS.items()
        }
        for name, person in people.items()
    }
    groups = {"all": list(people)}
    for name in people:
        tone, is_tuned = PEOPLE[name]
        for group in (f"{tone} skin", "tuned on" if is_tuned else "not tuned on", name):
            groups.setdefault(group, []).append(name)
    row("Percent passed within 5 s (and at all)", "People", *(f"{swing:.1%}" for swing in SWINGS))
    for group, names in sorted(groups.items(), key=lambda item: item[0] in people):
        cells = (passes([each for name in names for each in results[name][swing]]) for swing in SWINGS)
        row(group, len(names), *cells)
    times = [seconds for each in results.values() for outcome, seconds in each[0.02] if outcome == "passed"]
    print(f"The median pass at 2% took {np.median(times):.1f} s.")
    print("Outcomes:", Counter(one[0] for each in results.values() for some in each.values() for one in some))


def conditions(people, whole, count, rng):
    row("At a swing of 2%", "Percent passed within 5 s (and at all)", "Called flat")
    cases = [(name, people.values(), settings) for name, settings in CONDITIONS.items()]
    cases.append(("pixel values halved", (person.darkened() for person in people.values()), {}))
    cases.append(("whole recordings, with their turns", (each.with_head() for each in whole.values()), {}))
    for name, recordings, settings in cases:
        results = [each for person in recordings for each in trials(person, count, rng, **settings)]
        row(name, passes(results), f"{sum(outcome == 'flat' for outcome, _ in results)} of {len(results)}")


def attacks(people, count, rng):
    row("At swings of 1, 2 and 8%", "Passed", "Flat", "Not seen")
    for name, settings in ATTACKS.items():
        ends = Counter(
            outcome
            for person in people.values()
            for swing in (0.01, 0.02, 0.08)
            for outcome, _ in trials(person, math.ceil(count / 3), rng, swing=swing, **settings)
        )
        row(name, ends["passed"], ends["flat"], ends["not_seen"])


def highest_odds(frames, count, rng):
    """The highest odds that each of `count` sequences of colours reaches on (seconds, pixels, head).

    The bets depend on the frames alone, so they are placed once and paid for every sequence.
    """
    meter, times, readings, changed_at = Meter(), [], [], []
    for seconds, pixels, head in frames:
        if head:
            times.append(seconds)
            readings.append(meter.read(pixels, head))
        if is_change_due(changed_at, seconds):
            changed_at.append(seconds)
    drawn = [np.array([draw_colour(None, rng.randrange) for _ in range(count)])]
    offsets = np.random.default_rng(rng.getrandbits(32))
    for _ in changed_at:
        drawn.append(draw_colour(drawn[-1], lambda below: offsets.integers(below, size=count)))
    highest = np.zeros(count)
    for lags in LAG_BANDS:
        wealth, into = np.tile(STAKES.ravel(), (count, 1)).astype(np.float32), None
        for number in range(len(changed_at) - 2):
            span = changed_at[number : number + 3]
            out_of = likelihoods(
                measured_changes(np.array(times), np.reshape(readings, (-1, *READING_SHAPE)), span, lags)
            )
            paid = np.moveaxis(payouts(into, out_of).reshape(STAKES.size, -1, len(PALETTE)), 0, -1)
            wealth *= paid.astype(np.float32, order="C")[drawn[number - 1] if number else 0, drawn[number]]
            highest, into = np.maximum(highest, wealth.sum(1)), out_of
    return highest


def played(recording, rng, lamp=None):
    """A challenge's worth of frames. `lamp` gives the colour, at each time, of a light on the face."""
    relighter = Relighter(Lighting(swing=0.04, lag=0))
    seconds = 0.0
    while seconds < LONGEST_SECONDS + 0.2:
        pixels, head = recording.at(seconds)
        if lamp and head:
            relighter.show(lamp(seconds), seconds)
            pixels = relighter.film(pixels, head.box, seconds)
        yield seconds, pixels, head
        seconds += rng.uniform(1 / 16, 1 / 10)


def unresponsive(data, people, count, rng):
    earlier = [draw_colour(None, rng.randrange)]
    while len(earlier) < 100:
        earlier.append(draw_colour(earlier[-1], rng.randrange))
    lamps = {
        "a warm lamp that flickers": lambda now: np.array([255, 160, 40]) * (1 + math.sin(17 * now)) / 2,
        "colours that cycle": lambda now: PALETTE[int(now / 0.18) % len(PALETTE)],
        "the colours of an earlier challenge": lambda now: PALETTE[earlier[int(now / 0.18)]],
    }
    videos = sorted(path for path in data.rglob("*") if path.is_file() and is_video(path))
    clips = sorted(path for label in ("live", "spoof") for path in data.glob(f"*/{label}/*") if path.is_dir())
    row("Frames that do not respond", "Recordings", "Sequences", "Odds of 100", "1,000", f"{ODDS:,}")

    def report(name, odds):
        reached = np.concatenate(odds)
        row(name, len(odds), f"{len(reached):,}", *((reached >= least).sum() for least in (100, 1000, ODDS)))

    report(
        "as recorded", [highest_odds(played(load(path), rng), 300 * count, rng) for path in videos + clips]
    )
    for name, lamp in lamps.items():
        report(name, [highest_odds(played(one, rng, lamp), 3000 * count, rng) for one in people.values()])


def speed(people, rng):
    costs = []
    for person in people.values():
        challenge, frames = LightChallenge(), list(played(person, rng))
        start = time.process_time()
        steps = [challenge.update(pixels, head, seconds) for seconds, pixels, head in frames]
        costs.append((time.process_time() - start) / sum(step.colour is not None for step in steps))
    print(f"A frame takes {1000 * np.mean(costs):.2f} ms of processor time.")


def main():
    parts = ["curve", "conditions", "attacks", "unresponsive", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of recordings")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--trials", type=int, default=3, help="the least for each person in each cell")
    arguments = parser.parse_args()
    whole = {name: load(arguments.data / name) for name in PEOPLE}
    people = {name: recording.facing() for name, recording in whole.items()}
    for part in arguments.parts:
        rng = random.Random(part)
        match part:
            case "curve":
                curve(people, arguments.trials, rng)
            case "conditions":
                conditions(people, whole, arguments.trials, rng)
            case "attacks":
                attacks(people, arguments.trials, rng)
            case "unresponsive":
                unresponsive(arguments.data, people, arguments.trials, rng)
            case "speed":
                speed(people, rng)
        print()


if __name__ == "__main__":
    main()
