"""Input past the stated limits is refused by the real command, within a cap on memory and processor time."""

import io
import re
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

SECONDS, MEGABYTES = 20, 400
# The kernel kills it at the cap on time. Unlike ru_maxrss, VmHWM does not start from the parent's peak.
CAPPED = f"""
import atexit, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
atexit.register(lambda: print(open("/proc/self/status").read()))
from iadg.cli import main
main()
"""


def png_of_900_megapixels(path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    side = 30_000
    header, rows = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), bytes(side * (1 + side // 8))
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows, 1)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def blank_jpeg(side, **options):
    file = io.BytesIO()
    Image.new("RGB", (side, side)).save(file, "JPEG", **options)
    return file.getvalue()


def jpeg_that_claims_225_megapixels(path):
    path.write_bytes(
        blank_jpeg(16).replace(struct.pack(">BHH", 8, 16, 16), struct.pack(">BHH", 8, 15_000, 15_000))
    )


def jpeg_of_endless_scans(path):
    jpeg = blank_jpeg(3000, progressive=True)
    path.write_bytes(jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 50_000 + jpeg[-2:])


def video_of_a_year(path):
    with av.open(path, "w", format="matroska") as file:
        stream = file.add_stream("libx264", 1, width=32, height=32)
        for day in range(365):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            frame.pts, frame.time_base = day * 86_400, Fraction(1)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def table_of_too_many_lines(path):
    path.write_bytes(b"path,label,score\r" + b"a,live,1\r" * 5_000_001)


def file_of_a_hundred_gigabytes(path):
    with path.open("wb") as file:
        file.write(b"path,label,score\n")
        file.truncate(10**11)


def recipe_of_a_billion_aliases(path):
    levels = ", ".join(f"&l{level + 1} [{', '.join([f'*l{level}'] * 10)}]" for level in range(9))
    path.write_text(f"lr: [&l0 [1], {levels}]")


@pytest.mark.parametrize(
    ("make", "command", "message"),
    [
        (png_of_900_megapixels, "predict", "limit"),
        (jpeg_that_claims_225_megapixels, "predict", "limit of 210 megapixels"),
        (jpeg_of_endless_scans, "predict", "limit of 500 scans"),
        (video_of_a_year, "predict", "limit of 14400 s"),
        (table_of_too_many_lines, "metrics", "limit of 5,000,000 lines"),
        (table_of_too_many_lines, "prepare --out out", "limit of 5,000,000 lines"),
        (file_of_a_hundred_gigabytes, "prepare --out out", "limit of 1,024 MB"),
        (file_of_a_hundred_gigabytes, "predict photo.jpg --model", "limit of 2 GB"),
    ],
)
def test_a_bomb_is_refused_within_the_caps(tmp_path, tiny_model, make, command, message):
    make(tmp_path / "bomb")
    arguments = [*command.split(), "bomb", *(["--model", tiny_model] if command == "predict" else [])]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n"), message in done.stderr) == (1, 1, True), done.stderr
    assert int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) < MEGABYTES * 1000


@pytest.mark.parametrize(
    ("make", "message"),
    [(recipe_of_a_billion_aliases, "valid number"), (file_of_a_hundred_gigabytes, "64 kB")],
)
def test_a_huge_recipe_is_refused(tmp_path, run_cli, make, message):
    make(tmp_path / "bomb.yaml")
    result = run_cli("train", tmp_path, "--out", tmp_path / "run", "--recipe", tmp_path / "bomb.yaml")
    assert (result.exit_code, message in result.stderr) == (2, True)
