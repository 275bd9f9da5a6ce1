import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from iadg.files import replacing, write_whole


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as scratch:
        assert scratch.stat().st_mode & 0o077 == 0
        write_whole(scratch, "new")
        assert scratch.stat().st_mode & 0o077 == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    assert path.stat().st_mtime > 0


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "plain").touch()
    write_whole(tmp_path / "whole", "new")
    assert (tmp_path / "whole").stat().st_mode == (tmp_path / "plain").stat().st_mode


KILLED = """
import os, pathlib, sys
from iadg.files import replacing, write_whole
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    write_whole(scratch, "half")
    os._exit(9)
"""


def test_the_next_writer_clears_a_killed_writers_part_file(tmp_path):
    path = tmp_path / "model.onnx"
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    assert [part.read_text() for part in tmp_path.iterdir()] == ["half"]
    write_whole(path, "whole")
    assert list(tmp_path.iterdir()) == [path]


def test_two_writers_of_one_file_leave_each_other_alone(tmp_path):
    path = tmp_path / "model.onnx"
    with replacing(path) as scratch:
        write_whole(scratch, "slow")
        write_whole(path, "quick")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "slow")


@contextmanager
def files_up_to(size):
    """A write past this size fails as on a full disk, with an error that names no file."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "scores.csv").write_text("old")
    with files_up_to(100), pytest.raises(OSError) as caught:
        write_whole(path, "new" * 100)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("command", "brightness", "named"),
    [
        ("prepare", 1, "out.onnx/patches/"),
        ("prepare", 0, "out.onnx/journal-2.jsonl: "),
        ("evaluate", 1, "out.onnx/scores.csv: "),
        ("calibrate", 1, "out.onnx: "),
    ],
)
def test_a_command_names_the_file_that_does_not_fit(
    recordings, tiny_model, tmp_path, run_cli, command, brightness, named
):
    data = recordings({"live/a.bmp": brightness})
    model = () if command == "prepare" else ("--model", tiny_model)
    with files_up_to(50):
        result = run_cli(command, data, "--out", tmp_path / "out.onnx", *model)
    assert result.exit_code == 1 and f"error: {tmp_path / named}".rstrip() in result.stderr
    assert not list(tmp_path.rglob("*.part*"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_is_named_when_it_is_full():
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        pipes = {"stdout": full, "stderr": subprocess.PIPE, "text": True}
        result = subprocess.run([sys.executable, "-m", "iadg", "cache"], env=buffered, **pipes)
    assert (result.returncode, result.stderr) == (1, "error: standard output: No space left on device\n")
