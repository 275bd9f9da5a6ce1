"""Guided checks by visitors who follow the prompts, against their targets. Exits with 1 on a miss.

The visitors are played from a recording of one person who faces the camera and turns to both sides. Their
faces are lit by each colour that the server sends.
"""

import argparse
import asyncio
import json
import math
import random
import statistics
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
import psutil
import simplejpeg
from PIL import Image
from serve import MEMORY_GROWTH, MEMORY_READINGS, report, server
from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection, connect

from iadg.faces import Box, find_faces
from iadg.faces.head import find_head
from iadg.inference.check.light.colours import PALETTE, Colour
from iadg.media import Video
from iadg.simulation.relighting import Lighting, Relighter

# As in the web component.
RATE, UNANSWERED_FRAMES, LONGEST_WAIT_SECONDS, PIXELS = 10, 3, 180, 640 * 480
ANSWERED_SHARE, LATENCY_SECONDS = 0.9, 0.3
TURN_DEGREES, TAKES = 35, 50
# Of the simulated screen and camera.
SWING, LAG_FRAMES = 0.04, 2
PARTS = ("rush", "load", "memory")


class Recording:
    """The stretch from one turn to the other, at ten frames a second, encoded beforehand to spare the cores.

    A check takes repeated frames for a frozen camera, so each frame has many takes, with a camera's noise
    and a hand's sway. The frame that faces the camera also has takes in each colour.
    """

    def __init__(self, path: Path) -> None:
        video, frames, heads, head = Video(path), [], [], None
        for frame in video.frames(video.evenly(round(RATE * video.duration))):
            image = Image.fromarray(frame.pixels)
            scale = min(1, (PIXELS / (image.width * image.height)) ** 0.5)
            size = round(image.width * scale), round(image.height * scale)
            frames.append(pixels := np.asarray(image.resize(size, reducing_gap=2)))
            head = head and find_head(pixels, head.box, head.roll)
            head = head or next((find_head(pixels, box, 0) for box in find_faces(pixels)), None)
            heads.append(head)
        yaws = [head.yaw if head else np.nan for head in heads]
        left, right = int(np.nanargmax(yaws)), int(np.nanargmin(yaws))
        if min(yaws[left], -yaws[right]) < TURN_DEGREES:
            sys.exit(f"{path} must show a head that turns {TURN_DEGREES} degrees to each side")
        first, last = sorted((left, right))
        straight = first + int(np.nanargmin(np.abs(yaws[first:last])))
        self.places = {"turn_left": left, "turn_right": right, None: straight}
        self.jpegs = {}
        for take in range(TAKES):
            noise = np.random.default_rng(take).integers(-3, 4, (*frames[0].shape[:2], 1), np.int16)
            sway = [round(4 * wave(2 * np.pi * take / TAKES)) for wave in (np.sin, np.cos)]
            for place in range(first, last + 1):
                pixels = (np.roll(frames[place], sway, (0, 1)) + noise).clip(0, 255).astype(np.uint8)
                self.jpegs[place, take, None] = encoded(pixels)
                for colour in PALETTE if place == straight else ():
                    self.jpegs[place, take, colour] = encoded(lit(pixels, heads[place].box, colour))


def encoded(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="420")


def lit(pixels: np.ndarray, face: Box, colour: Colour) -> np.ndarray:
    relighter = Relighter(Lighting(SWING, lag=0, balance=math.inf, quality=100))
    relighter.show(colour, 0)
    return relighter.film(pixels, face, 0)


class Visitor:
    """Plays the recording forwards or backwards, towards the pose that is asked for."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self.prompt, self.light = recording, None, None

    def frames(self) -> Iterator[bytes]:
        place = self._recording.places[None]
        jpegs, shown = self._recording.jpegs, deque([None] * LAG_FRAMES)
        for take in cycle(range(TAKES)):
            shown.append(self.light)
            yield jpegs.get((place, take, shown.popleft()), jpegs[place, take, None])
            place += int(np.sign(self._recording.places[self.prompt] - place))


@dataclass
class Tally:
    sent: int = 0
    latencies: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)

    def counts(self) -> str:
        return ", ".join(f"{count} {ending}" for ending, count in self.endings.most_common())


async def follow_prompts(link: ClientConnection, visitor: Visitor, tally: Tally) -> None:
    """The camera runs in real time, so a frame that cannot be sent is lost, and counts as unanswered."""
    sent_at, answered, skipped = [], 0, 0

    async def film() -> None:
        nonlocal skipped
        began = time.perf_counter()
        with suppress(ConnectionClosed):
            for number, jpeg in enumerate(visitor.frames(), 1):
                if len(sent_at) - answered < UNANSWERED_FRAMES:
                    sent_at.append(time.perf_counter())
                    await link.send(jpeg)
                else:
                    skipped += 1
                await asyncio.sleep(began + number / RATE - time.perf_counter())

    filming = asyncio.create_task(film())
    with suppress(ConnectionClosed):
        while (step := json.loads(await link.recv()))["type"] == "step":
            visitor.prompt, answered = step["prompt"], step["frame"]
            visitor.light = step["light"] and tuple(step["light"])
            tally.latencies.append(time.perf_counter() - sent_at[answered - 1])
    filming.cancel()
    tally.sent += answered + skipped


async def end_early(link: ClientConnection, recording: Recording, number: int) -> None:
    """After two frames, it sends one that is no picture or hangs up."""
    for jpeg in islice(Visitor(recording).frames(), 2):
        await link.send(jpeg)
        await link.recv()
    if number % 2:
        await link.send(b"no picture")
        await link.recv()


@dataclass
class Bench:
    backend: httpx.AsyncClient
    process: psutil.Process
    recording: Recording
    args: argparse.Namespace

    async def session(self, tally: Tally, number: int | None = None) -> None:
        """One with a `number` is for the memory figure, where only one in ten is a whole check."""
        options = {"light": self.args.light}
        opened = (await self.backend.post("/v1/sessions", json=options)).raise_for_status().json()
        path, began = f"/v1/sessions/{opened['id']}", time.perf_counter()
        while True:
            async with connect(f"ws://127.0.0.1:{self.backend.base_url.port}/v1/check", proxy=None) as link:
                await link.send(json.dumps({"token": opened["token"]}))
                first, waited = json.loads(await link.recv()), time.perf_counter() - began
                if first["type"] == "ready":
                    tally.waits.append(waited)
                    if number is None or number % 10 == 0:
                        await follow_prompts(link, Visitor(self.recording), tally)
                    else:
                        await end_early(link, self.recording, number)
                    break
            if "retry_after" not in first or waited > LONGEST_WAIT_SECONDS:
                tally.endings[first["code"]] += 1
                return
            await asyncio.sleep(first["retry_after"] * (1 + random.random()))
        while not (state := (await self.backend.get(path)).json())["verdict"]:
            await asyncio.sleep(0.01)
        await self.backend.delete(path)
        reason = f" ({state['reason']})" if state["reason"] else ""
        tally.endings[state["code"] or state["verdict"] + reason] += 1

    async def rush(self) -> bool:
        """Everyone arrives at a fresh server in the same moment."""
        tally = Tally()
        await asyncio.gather(*(self.session(tally) for _ in range(self.args.visitors)))
        median, longest = np.percentile(tally.waits, [50, 100])
        figures = (
            f"{self.args.visitors} visitors at once: {tally.counts()}; "
            f"half waited at most {median:.0f} s for their turn, and the last {longest:.0f} s"
        )
        return report("rush", figures, "all live", set(tally.endings) == {"live"})

    async def load(self) -> bool:
        """Each of `--checks` visitors takes one check after another."""
        await self.session(Tally())  # loads the networks
        checks, tally, began, spent = self.args.checks, Tally(), time.perf_counter(), self._cpu_seconds()

        async def one_after_another(place: int) -> None:
            await asyncio.sleep(3 * place / checks)
            while time.perf_counter() < began + self.args.seconds:
                await self.session(tally)

        await asyncio.gather(*map(one_after_another, range(checks)))
        milliseconds = 1000 * (self._cpu_seconds() - spent) / len(tally.latencies)
        share, (median, slow) = len(tally.latencies) / tally.sent, np.percentile(tally.latencies, [50, 95])
        delayed = sum(wait > 1 for wait in tally.waits)
        figures = (
            f"{checks} at once at {RATE} frames/s: {share:.1%} answered, in {1000 * median:.0f} ms "
            f"(95% within {1000 * slow:.0f} ms); {milliseconds:.1f} ms of server CPU a frame; "
            f"{delayed} had to wait; {tally.counts()}"
        )
        target = (
            f"{ANSWERED_SHARE:.0%} answered, 95% within {1000 * LATENCY_SECONDS:.0f} ms, no wait, all live"
        )
        met = share >= ANSWERED_SHARE and slow <= LATENCY_SECONDS and not delayed
        return report("checks", figures, target, met and set(tally.endings) == {"live"})

    async def memory(self) -> bool:
        tally, megabytes, numbers = Tally(), [], iter(range(self.args.sessions))

        async def one_after_another() -> None:
            for number in numbers:
                await self.session(tally, number)
                megabytes.append(self.process.memory_info().rss / 1e6)

        await asyncio.gather(*(one_after_another() for _ in range(self.args.checks)))
        # The first tenth fills the allocator's pools.
        parts = np.array_split(megabytes, MEMORY_READINGS)
        early, late = (statistics.median(np.concatenate(part)) for part in (parts[2:5], parts[-3:]))
        figures = (
            f"{early:.0f} MB early, {late:.0f} MB late, over {len(megabytes)} sessions: {tally.counts()}"
        )
        return report(
            "memory", figures, f"under {MEMORY_GROWTH:.0%} growth", late < early * (1 + MEMORY_GROWTH)
        )

    def _cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


async def measure(port: int, process: psutil.Process, recording: Recording, args: argparse.Namespace) -> bool:
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as backend:
        bench = Bench(backend, process, recording, args)
        return all([await getattr(bench, part)() for part in args.parts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="open")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--light", action=argparse.BooleanOptionalAction, default=True, help="the colours")
    parser.add_argument("--visitors", type=int, default=40, help="in the rush")
    parser.add_argument("--checks", type=int, default=20, help="at once, for the load and the memory")
    parser.add_argument("--seconds", type=float, default=30, help="of load")
    parser.add_argument("--sessions", type=int, default=2000, help="for the memory; at least 20")
    args = parser.parse_args()
    recording = Recording(args.recording)
    with server(["--model", args.model]) as (port, process):
        met = asyncio.run(measure(port, process, recording, args))
    sys.exit(not met)


if __name__ == "__main__":
    main()
