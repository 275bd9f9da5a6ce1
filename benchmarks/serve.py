"""Cold start, server throughput and server memory, against their targets. Exits with 1 on a miss."""

import argparse
import io
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import numpy as np
import psutil
from PIL import Image, ImageOps
from skimage import data

import iadg
from iadg.parallel import usable_cores

COLD_SECONDS = 1.0
THROUGHPUT_SHARE = 0.8
MEMORY_GROWTH = 0.05
MEMORY_READINGS = 20


def portraits(width: int, height: int) -> list[bytes]:
    pictures = []
    for shift in range(0, 64, 8):
        file, portrait = io.BytesIO(), Image.fromarray(data.astronaut()[:400, shift:])
        ImageOps.fit(portrait, (width, height), centering=(0.5, 0)).save(file, "JPEG", quality=90)
        pictures.append(file.getvalue())
    return pictures


def upload(content: bytes, field: str = "file", end: bytes = b"\r\n--boundary--\r\n") -> bytes:
    """A whole HTTP request, built once, since the clients share the cores with the server."""
    part = f'--boundary\r\nContent-Disposition: form-data; name="{field}"; filename="a.jpg"\r\n\r\n'
    body = part.encode() + content + end
    head = (
        "POST /v1/predict HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Content-Type: multipart/form-data; boundary=boundary\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def malformed(picture: bytes) -> list[bytes]:
    huge = io.BytesIO()
    Image.new("1", (15000, 15000)).save(huge, "PNG")
    noise = np.random.default_rng(0).bytes(len(picture))
    files = [b"", noise, picture[: len(picture) // 2], b"\0\0\0\x18ftypisom" + noise, huge.getvalue()]
    return [*map(upload, files), upload(picture, field="photo"), upload(picture, end=b"")]


def send(port: int, requests: list[bytes], clients: int) -> Counter[tuple[int, str]]:
    """Sends the requests over `clients` connections, and counts the answers by status and verdict."""

    def client(share: list[bytes]) -> Counter[tuple[int, str]]:
        answers = Counter[tuple[int, str]]()
        with socket.create_connection(("127.0.0.1", port), 120) as link, link.makefile("rb") as stream:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for request in share:
                link.sendall(request)
                status = int(stream.readline().split()[1])
                headers = dict(line.lower().split(b":", 1) for line in iter(stream.readline, b"\r\n"))
                answers[status, json.loads(stream.read(int(headers[b"content-length"])))["verdict"]] += 1
        return answers

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, [requests[first::clients] for first in range(clients)]), Counter())


@contextmanager
def server(options: list[str]) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "iadg", "serve", "--port", "0", *options]
    environment = {
        name: value for name, value in os.environ.items() if name not in ("IADG_API_KEY", "IADG_REDIS_URL")
    }
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            for line in process.stderr:
                if serving := re.match(r"Serving on \S+:(\d+)", line):
                    break
            else:
                sys.exit("the server did not start")
            notes = (line for line in process.stderr if '"session_ended"' not in line)
            Thread(target=sys.stderr.writelines, args=(notes,), daemon=True).start()
            yield int(serving[1]), psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()


def report(name: str, figures: str, target: str, met: bool) -> bool:
    print(f"{name}: {figures} (target: {target}) {'ok' if met else 'MISSED'}", flush=True)
    return met


def run_command(command: list, environment: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, capture_output=True, env=environment)
    if done.returncode != 3:  # judged, and not live
        done.check_returncode()


def cold_start(model_option: list[str], picture: bytes, runs: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        photo, seconds = Path(folder, "me.jpg"), []
        photo.write_bytes(picture)
        command = [sys.executable, "-m", "iadg", "predict", photo, *model_option]
        for _ in range(runs + 1):
            began = time.perf_counter()
            run_command(command, os.environ | {"IADG_CACHE": folder})
            seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds[1:])
    figures = f"{median:.2f} s, median of {runs}; {seconds[0]:.2f} s with an empty cache"
    return report("cold predict", figures, f"under {COLD_SECONDS:g} s", median < COLD_SECONDS)


def throughput(model: iadg.Model, port: int, pictures: list[bytes], args: argparse.Namespace) -> bool:
    """The two take turns, so that a change in the machine's load hits both."""
    batch = [pictures[number % len(pictures)] for number in range(args.pictures)]
    requests, local, remote = list(map(upload, batch)), [], []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for _ in range(args.rounds + 1):
            began = time.perf_counter()
            expected = Counter((200, result.verdict) for result in pool.map(model.predict, batch))
            between = time.perf_counter()
            answers = send(port, requests, args.clients)
            remote.append(len(batch) / (time.perf_counter() - between))
            local.append(len(batch) / (between - began))
            if answers != expected or expected[200, "no_face"]:
                sys.exit(f"every picture should be scored alike, but got {answers} and {expected}")
    here, there = statistics.median(local[1:]), statistics.median(remote[1:])  # the first round warms up
    figures = (
        f"{there:.1f} pictures/s with {args.clients} clients, {here:.1f} in process on "
        f"{usable_cores()} cores: {there / here:.0%}"
    )
    return report("throughput", figures, f"at least {THROUGHPUT_SHARE:.0%}", there >= THROUGHPUT_SHARE * here)


def memory(port: int, process: psutil.Process, pictures: list[bytes], args: argparse.Namespace) -> bool:
    good, bad = list(map(upload, pictures)), malformed(pictures[0])
    requests = [good[n % len(good)] if n % 10 else bad[n // 10 % len(bad)] for n in range(args.requests)]
    answers, megabytes = Counter[tuple[int, str]](), []
    for part in np.array_split(np.arange(len(requests)), MEMORY_READINGS):
        answers += send(port, [requests[number] for number in part], args.clients)
        megabytes.append(process.memory_info().rss / 1e6)
    # The first tenth fills the allocator's pools, and loads the video library.
    early, late = statistics.median(megabytes[2:5]), statistics.median(megabytes[-3:])
    figures = f"{early:.0f} MB early, {late:.0f} MB late, {max(megabytes):.0f} MB at most"
    flat = report("memory", figures, f"under {MEMORY_GROWTH:.0%} growth", late < early * (1 + MEMORY_GROWTH))
    refused, judged = (
        answers[413, "error"] + answers[422, "error"],
        answers[200, "live"] + answers[200, "spoof"],
    )
    sound = refused == len(requests[::10]) and refused + judged == len(requests)
    figures = ", ".join(
        f"{count} × {status} {verdict}" for (status, verdict), count in sorted(answers.items())
    )
    return report("answers", figures, "a tenth refused, the rest judged", sound) and flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a run folder or an .onnx file; default: the bundled model")
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 720), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5, help="of cold starts, and of throughput")
    parser.add_argument("--pictures", type=int, default=200, help="in each round of throughput")
    parser.add_argument("--requests", type=int, default=10_000, help="for the memory figure")
    args = parser.parse_args()
    model_option = ["--model", args.model] if args.model else []
    pictures, model = portraits(*args.size), iadg.load(args.model)
    print(f"{model.path.name} in {model.precision}, JPEGs of {args.size[0]}×{args.size[1]}")
    met = [cold_start(model_option, pictures[0], args.rounds)]
    with server(model_option) as (port, process):
        met += [throughput(model, port, pictures, args), memory(port, process, pictures, args)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
