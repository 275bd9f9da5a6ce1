"""The systemd unit, the Dockerfile's list of files, and the example that matches faces."""

import base64
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from itertools import cycle
from pathlib import Path
from string import Template

import httpx
import made_heads
import numpy as np
import pytest
from pages import ROOT
from PIL import Image

UNIT = (ROOT / "deploy/iadg@.service").read_text().replace("/opt/iadg/bin", str(Path(sys.executable).parent))


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not on PATH")
    (path := tmp_path / "iadg@.service").write_text(UNIT)
    done = subprocess.run(
        ["systemd-analyze", "verify", path.with_stem("iadg@8000")], capture_output=True, text=True
    )
    assert (done.returncode, "iadg@" in done.stderr) == (0, False), done.stderr


@pytest.mark.manual
def test_the_units_command_needs_a_key_serves_and_stops(tmp_path):
    unit = UNIT.replace("%i", "0").replace("%C", str(tmp_path))
    settings = dict(line.split("=", 1) for line in unit.splitlines() if re.match(r"\w+=", line))
    defaults = dict(pair.split("=", 1) for pair in settings["Environment"].split())

    def launch(**from_file):
        command = shlex.split(Template(settings["ExecStart"]).substitute(defaults | from_file))
        return subprocess.Popen(
            command, env=os.environ | defaults | from_file, stderr=subprocess.PIPE, text=True
        )

    with launch() as refused:
        assert "API key" in refused.stderr.read()
    assert str(refused.returncode) == settings["RestartPreventExitStatus"]

    with launch(IADG_API_KEY="k", IADG_OPTIONS="--allow-origin https://www.example.com") as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            with httpx.Client(base_url=url, headers={"Authorization": "Bearer k"}, trust_env=False) as client:
                assert client.get("/readyz", timeout=60).status_code == 200
                client.delete(f"/v1/sessions/{client.post('/v1/sessions').json()['id']}")
        finally:
            server.terminate()
        assert [json.loads(line)["reason"] for line in server.stderr] == ["session_deleted"]
    assert server.returncode == 0


def test_the_dockerfile_copies_what_the_build_needs():
    lines = re.findall(r"(?m)^COPY (.+) \S+$", (ROOT / "deploy/Dockerfile").read_text())
    copied, project = (
        set(" ".join(lines).split()),
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"],
    )
    assert {"pyproject.toml", "hatch_build.py", "src", project["readme"], *project["license-files"]} <= copied
    assert all((ROOT / name).exists() for name in copied)


@pytest.fixture(scope="module")
def matching():
    pytest.importorskip("dlib")
    return runpy.run_path(str(ROOT / "examples/match_face.py"))


def test_a_sessions_best_frame_matches_its_owner(matching, start, begin, encode, photo):
    frames = [encode(made_heads.head(0, number / 10), "JPEG", quality=92) for number in range(63)]
    session, link = begin(client := start(), passive=True, light=False)
    for frame in cycle(frames):
        link.send(frame)
        if json.loads(link.recv(20))["type"] != "step":
            break
        time.sleep(0.1)
    result = client.get(f"/v1/sessions/{session['id']}").json()
    assert matching["is_same_person"](result, photo)
    for refused, reference in [
        (result | {"verdict": "spoof"}, photo),
        (result, encode(np.zeros((99, 99, 3)))),
    ]:
        with pytest.raises(ValueError, match=r"live|no face"):
            matching["is_same_person"](refused, reference)


def test_the_face_in_the_box_is_matched_and_strangers_are_not(matching, shared, portrait, photo, encode):
    for path in sorted((shared / "data/people/portraits").rglob("*.jp*g"))[:2]:
        stranger = np.asarray(Image.open(path).convert("RGB").resize((420, 512)))
        frame = base64.b64encode(encode(np.hstack([portrait, stranger]), "JPEG"))
        result = {"verdict": "live", "best_frame": frame, "box": [176, 75, 97, 97]}
        assert matching["is_same_person"](result, photo)
        assert not matching["is_same_person"](result, path.read_bytes())
