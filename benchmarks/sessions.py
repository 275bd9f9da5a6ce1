"""Guided checks at once, and memory over many sessions, against their targets. Exits with 1 on a miss."""

import argparse
import asyncio
import io
import json
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image
from serve import MEMORY_GROWTH, MEMORY_READINGS, report, server
from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection, connect

from iadg.inference.check.turns import SIDES

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import made_heads

RATE = 10
ANSWERED_SHARE = 0.9
LATENCY_SECONDS = 0.3
# A turn takes this many frames, and the sway repeats after this many.
TURN_FRAMES, SWAYS = 6, 21


class Camera:
    """The simulated head as the web component would send it. It is encoded beforehand, to spare the cores."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._jpegs = {}
        for pose in range(-TURN_FRAMES, TURN_FRAMES + 1):
            yaw = made_heads.YAWS["turn_left"] * pose / TURN_FRAMES
            for sway in range(SWAYS):
                file = io.BytesIO()
                Image.fromarray(made_heads.head(yaw, sway / RATE)).resize(size).save(file, "JPEG", quality=92)
                self._jpegs[pose, sway] = file.getvalue()

    def frame(self, pose: int, number: int) -> bytes:
        return self._jpegs[pose, number % SWAYS]


@dataclass
class Tally:
    sent: int = 0
    latencies: list[float] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)


async def follow_prompts(link: ClientConnection, camera: Camera, tally: Tally) -> None:
    """Sends frames on time whether or not they are answered, so that a slow server has to drop some."""
    prompt, sent_at, answered = None, [], 0

    async def film() -> None:
        pose, began = 0, time.perf_counter()
        while True:
            pose += int(np.sign(TURN_FRAMES * SIDES.get(prompt, 0) - pose))
            sent_at.append(time.perf_counter())
            try:
                await link.send(camera.frame(pose, len(sent_at)))
            except ConnectionClosed:
                return
            await asyncio.sleep(began + len(sent_at) / RATE - time.perf_counter())

    filming = asyncio.create_task(film())
    while (step := json.loads(await link.recv()))["type"] == "step":
        prompt, answered = step["prompt"], step["frame"]
        tally.latencies.append(time.perf_counter() - sent_at[answered - 1])
    filming.cancel()
    tally.sent += answered


async def end_early(link: ClientConnection, camera: Camera, number: int) -> None:
    """After two frames, it sends one that is no picture or hangs up."""
    for count in range(2):
        await link.send(camera.frame(0, count))
        await link.recv()
    if number % 2:
        await link.send(b"no picture")
        await link.recv()


async def session(
    backend: httpx.AsyncClient, camera: Camera, tally: Tally, number: int | None = None
) -> None:
    """One with a `number` is for the memory figure: one in ten is a whole passive check."""
    opened = (
        (await backend.post("/v1/sessions", json={"passive": number is not None})).raise_for_status().json()
    )
    async with connect(f"ws://127.0.0.1:{backend.base_url.port}/v1/check", proxy=None) as link:
        await link.send(json.dumps({"token": opened["token"]}))
        if (ready := json.loads(await link.recv()))["type"] != "ready":
            sys.exit(ready["reason"])
        if number is None or number % 10 == 0:
            await follow_prompts(link, camera, tally)
        else:
            await end_early(link, camera, number)
    while not (state := (await backend.get(f"/v1/sessions/{opened['id']}")).json())["verdict"]:
        await asyncio.sleep(0.01)
    tally.endings[state["code"] or state["verdict"]] += 1


def counts(tally: Tally) -> str:
    return ", ".join(f"{count} {ending}" for ending, count in tally.endings.most_common())


async def load(
    backend: httpx.AsyncClient, process: psutil.Process, camera: Camera, args: argparse.Namespace
) -> bool:
    await session(backend, camera, Tally())  # loads the networks
    tally, began, spent = Tally(), time.perf_counter(), sum(process.cpu_times()[:2])

    async def one_after_another(place: int) -> None:
        await asyncio.sleep(place / args.checks)
        while time.perf_counter() < began + args.seconds:
            await session(backend, camera, tally)

    await asyncio.gather(*map(one_after_another, range(args.checks)))
    milliseconds = 1000 * (sum(process.cpu_times()[:2]) - spent) / len(tally.latencies)
    share, (median, slow) = len(tally.latencies) / tally.sent, np.percentile(tally.latencies, [50, 95])
    figures = (
        f"{args.checks} at once at {RATE} frames/s: {share:.1%} answered, in {1000 * median:.0f} ms "
        f"(95% within {1000 * slow:.0f} ms); {milliseconds:.1f} ms of server CPU a frame; {counts(tally)}"
    )
    target = f"{ANSWERED_SHARE:.0%} answered, 95% within {1000 * LATENCY_SECONDS:.0f} ms, all live"
    met = share >= ANSWERED_SHARE and slow <= LATENCY_SECONDS and set(tally.endings) == {"live"}
    return report("checks", figures, target, met)


async def memory(
    backend: httpx.AsyncClient, process: psutil.Process, camera: Camera, args: argparse.Namespace
) -> bool:
    tally, megabytes, numbers = Tally(), [], iter(range(args.sessions))

    async def one_after_another() -> None:
        for number in numbers:
            await session(backend, camera, tally, number)
            megabytes.append(process.memory_info().rss / 1e6)

    await asyncio.gather(*(one_after_another() for _ in range(args.checks)))
    # The first tenth fills the allocator's pools.
    parts = np.array_split(megabytes, MEMORY_READINGS)
    early, late = (statistics.median(np.concatenate(part)) for part in (parts[2:5], parts[-3:]))
    figures = f"{early:.0f} MB early, {late:.0f} MB late, over {args.sessions} sessions: {counts(tally)}"
    return report("memory", figures, f"under {MEMORY_GROWTH:.0%} growth", late < early * (1 + MEMORY_GROWTH))


async def measure(port: int, process: psutil.Process, args: argparse.Namespace) -> bool:
    camera = Camera(tuple(args.size))
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as backend:
        return all([await part(backend, process, camera, args) for part in (load, memory)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="open")
    parser.add_argument("--threshold", default="0.001", help="low, so that every check runs to its end")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--checks", type=int, default=20, help="at once")
    parser.add_argument("--seconds", type=float, default=30, help="of checks at once")
    parser.add_argument("--sessions", type=int, default=5000, help="for the memory figure; at least 20")
    args = parser.parse_args()
    options = ["--model", args.model, "--threshold", args.threshold, "--max-checks", str(2 * args.checks)]
    with server(options) as (port, process):
        met = asyncio.run(measure(port, process, args))
    sys.exit(not met)


if __name__ == "__main__":
    main()
