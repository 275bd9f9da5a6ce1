"""Times each feature as users call it, on small and large inputs made from the public-domain portrait.

Commands are timed from a cold process, with compiled networks already in the cache. The ratios against a
baseline are in training.py, inference.py, prepare.py and serve.py.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from serve import run_command, send, server, upload
from skimage.data import astronaut

import iadg
from iadg.evaluation.report import write_report
from iadg.experiments.demo import simulate_domains
from iadg.faces import select_faces
from iadg.metrics import read_scores
from iadg.training import train

IADG = (sys.executable, "-m", "iadg")


def timed(title, work, repeats=1):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    show(title, np.median(seconds))


def show(title, seconds):
    print(f"{title:52}" + (f"{seconds:8.2f} s" if seconds > 0.1 else f"{seconds * 1e3:8.1f} ms"), flush=True)


def command(*arguments):
    return partial(run_command, list(map(str, arguments)))


def photo(width, height, shift=0):
    """The head and shoulders, with grain so that the file is as hard to decode as a camera's."""
    part = astronaut()[: round(400 * height / width), 20 + shift : 420 + shift]
    grain = np.random.default_rng(shift).integers(0, 6, (height, width, 3), np.uint8)
    return cv2.add(cv2.resize(part, (width, height), interpolation=cv2.INTER_CUBIC), grain)


def starting(folder):
    timed("iadg --help", command(*IADG, "--help"), 5)
    timed("import iadg", command(sys.executable, "-c", "import iadg"), 5)
    Image.fromarray(photo(640, 480)).save(folder / "photo.jpg")
    timed("iadg predict, one photo, first use", command(*IADG, "predict", folder / "photo.jpg"))
    timed("iadg predict, one photo", command(*IADG, "predict", folder / "photo.jpg"), 5)


def detecting(folder):
    """Set ONEDNN_MAX_CPU_ISA=AVX2 to time it as on an older processor."""
    for width, height, repeats in ((640, 480, 300), (1280, 720, 60), (1920, 1080, 30), (4000, 3000, 9)):
        frame = photo(width, height)
        for face in ("largest", "all"):
            timed(f"detection, {width}x{height}, face={face}", partial(select_faces, frame, face), repeats)


def judged_over_http(port, request):
    if (answers := send(port, request, 1)).keys() - {(200, "live"), (200, "spoof")}:
        sys.exit(f"the server answered {answers}")


def pictures(folder):
    model, frame = iadg.load(), photo(640, 480)
    for face in ("largest", "all"):
        timed(f"Python, 640x480 array, face={face}", partial(model.predict, frame, face), 300)
    with server([]) as (port, _):
        for width, height in ((640, 480), (1920, 1080), (4000, 3000), (8000, 6000)):
            Image.fromarray(photo(width, height)).save(path := folder / "photo.jpg", quality=90)
            request = [upload(path.read_bytes())]
            timed(f"Python, {width}x{height} JPEG", partial(model.predict, path), 9)
            timed(f"HTTP, {width}x{height} JPEG", partial(judged_over_http, port, request), 9)
            timed(f"iadg predict, {width}x{height} JPEG", command(*IADG, "predict", path), 3)
    for number in range(1000):
        Image.fromarray(np.roll(frame, (number // 32, number % 32), (0, 1))).save(folder / f"{number}.jpg")
    (folder / "photo.jpg").unlink()
    timed("iadg predict, folder of 1,000", command(*IADG, "predict", folder))


def video(folder):
    frames = [
        av.VideoFrame.from_ndarray(photo(1920, 1080, shift)).reformat(format="yuv420p") for shift in range(8)
    ]
    with av.open(folder / "minute.mp4", "w") as file:
        stream = file.add_stream("h264", 30, {"preset": "superfast"}, width=1920, height=1080, gop_size=60)
        for number in range(1800):
            frames[number // 8 % 8].pts = number
            file.mux(stream.encode(frames[number // 8 % 8]))
        file.mux(stream.encode())
    timed("iadg predict, a minute of 1080p H.264", command(*IADG, "predict", folder / "minute.mp4"))


def evaluating(folder):
    data = simulate_domains(folder, clips=25, frames=10)[0]
    timed("iadg prepare, 500 pictures", command(*IADG, "prepare", data, "--out", folder / "prepared"))
    evaluate = command(*IADG, "evaluate", folder / "prepared", "--level", "video", "--out", folder / "report")
    timed("iadg evaluate, 500 prepared pictures, with report", evaluate)
    summary = json.loads((folder / "report/metrics.json").read_text())
    rng = np.random.default_rng(0)
    for count in (1000, 1_000_000):
        live = rng.random(count) < 0.3
        scores = 1 / (1 + np.exp(1 - 2 * live - rng.normal(size=count)))
        rows = (
            f"{a},{'' if a else 'print'},{b}\n" for a, b in zip(live.tolist(), scores.tolist(), strict=True)
        )
        (folder / "scores.csv").write_text("is_bonafide,attack_type,score\n" + "".join(rows))
        timed(
            f"iadg metrics with intervals, {count:,} scores", command(*IADG, "metrics", folder / "scores.csv")
        )
        report = partial(
            write_report, folder / "report.html", summary, read_scores(folder / "scores.csv"), []
        )
        timed(f"Python, the report's charts of {count:,} scores", report, 3)


def training(folder):
    """The second epoch, in which CSA and AIAW are at work, on pictures that no frozen backbone has kept."""
    data, steps = simulate_domains(folder)[:2], {"narrow": 30, "fast": 20, "accurate": 6, "frozen": 4}
    for recipe in (*steps, "binary", "baseline", "paper", "ssdg", "released"):
        settings = {"epochs": 2, "steps_per_epoch": steps.get(recipe, 1), "val_fraction": 0, "variants": None}
        train(data, folder / recipe, recipe, settings | {"device": "cpu"}, export=False)
        line = json.loads((folder / recipe / "log.jsonl").read_text().splitlines()[-1])
        show(f"an epoch of {recipe}, a picture", line["seconds"] / line["images"])


def main():
    parts = {part.__name__: part for part in (starting, detecting, pictures, video, evaluating, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["IADG_CACHE"] = scratch
        for name in names:
            (folder := Path(scratch, name)).mkdir()
            parts[name](folder)


if __name__ == "__main__":
    main()
