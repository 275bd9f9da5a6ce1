"""Every command of the manual, page by page and in order, on simulated files of the names that it uses.

Options are added that shrink networks and schedules, and that put servers on a free port of the loopback.
"""

import itertools
import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import av
import pytest
import torch
from pages import PAGES, ROOT, blocks, run_example
from PIL import Image
from standard_names import STANDARD_NAMES

from iadg.datasets import index
from iadg.experiments.demo import run_demo, simulate_domains
from iadg.spreadsheets import write_table
from iadg.training import train
from iadg.training.recipes.recipe import load_recipe

pytestmark = pytest.mark.manual

TINY = {"epochs": 2, "steps_per_epoch": 1, "batch_size": 4, "image_size": 64, "width": 0.125}
SHRUNK = [f"{key}={value}" for key, value in TINY.items()]
SET_SHRUNK = [f"--set={setting}" for setting in SHRUNK]
CAMERAS = ["nuaa", "phone", "selfie", "tv", "classroom", "monitor", "dim", "landscape", "broadcast", "lab"]
TOOLS = Path(sys.executable).parent


@pytest.fixture(scope="module")
def files(tmp_path_factory, portrait):
    """The user's folder `here`, and beside it a stand-in for the real recordings."""
    top = tmp_path_factory.mktemp("manual")
    here, cameras = top / "here", simulate_domains(top / "cameras", clips=4, frames=1)
    for name, camera in zip(("office", "lobby", "kiosk", "phone"), cameras, strict=True):
        shutil.copytree(camera, here / name)
    for name in ("recordings", "my-recordings", "photos"):
        shutil.copytree(cameras[0], here / name)
    for name in ("photo.jpg", "me.jpg"):
        Image.fromarray(portrait).save(here / name)
    with av.open(here / "visit.mp4", "w") as video:
        stream = video.add_stream("libx264", 5, width=512, height=512)
        for frame in [av.VideoFrame.from_ndarray(portrait.copy()) for _ in range(5)] + [None]:
            video.mux(stream.encode(frame))
    shutil.copytree(cameras[0] / "live", here / "selfies/live")
    for label in ("live", "spoof"):
        (here / "trial" / label).mkdir(parents=True)
        (here / "trial" / label / "visit.mp4").write_bytes((here / "visit.mp4").read_bytes())

    # A file's content decides what it is, so pictures can stand in for the standard sets' videos.
    for (title, names), camera in zip(STANDARD_NAMES.items(), cameras, strict=True):
        for path in (here / title / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        faces = {label: itertools.cycle(sorted(camera.glob(f"{label}/*/*"))) for label in ("live", "spoof")}
        for record in index(here / title).records:
            Path(record.path).write_bytes(next(faces[record.label]).read_bytes() + record.video.encode())

    data, rows = top / "shared/data", []
    for name, camera in zip(CAMERAS, itertools.cycle(cameras), strict=False):
        # Each camera's files differ from the others', or the guards would take them for one.
        for file in shutil.copytree(camera, data / name).glob("*/*/*"):
            file.write_bytes(file.read_bytes() + name.encode())
        frames = index(data / name).records
        rows += [(name, r.path, r.label, 60, 60, 140, *[0.4 + 0.2 * (r.label == "live")] * 6) for r in frames]
    shutil.copytree(data / "selfie/live/clip00", data / "selfie/live/live001")
    shutil.copy(here / "me.jpg", data / "selfie/live/live001/000.jpg")
    (top / "shared/reference").mkdir()
    columns = ("domain", "path", "label", "tight_x", "tight_y", "tight_side")
    peers = [peer + cut for peer in ("silent_face", "facenox", "hairymax") for cut in ("", "_tight")]
    write_table(top / "shared/reference/peer_scores.csv", (*columns, *peers), rows)
    for folder in ("benchmarks", "examples"):
        (here / folder).symlink_to(ROOT / folder)
    return top


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    return train([files / "here/office"], tmp_path_factory.mktemp("trained"), "narrow", TINY).parent


@pytest.fixture
def here(files, tmp_path, monkeypatch, portrait):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("IADG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(run_demo, "__defaults__", (2,))
    monkeypatch.setattr("iadg.media.live.camera._device", lambda _: ("lavfi", "testsrc=size=64x48,realtime"))


def shrinking(words):
    if words[1] == "benchmark" and "--recipe" not in words and "--model" in words:
        return []
    if words[1] == "train" and not ("--recipe" in words or {"--resume", "runs/further"} & {*words}):
        return ["--set=steps_per_epoch=1", "--set=batch_size=4"]  # it fine-tunes a model file
    pretrained = ["--set=blocks=1"] * ("accurate" in words)
    return SET_SHRUNK + ["--seeds=1"] * ("--seeds" in words) + pretrained


class Terminal:
    def __init__(self, run_cli, monkeypatch, servers):
        self.run_cli, self.monkeypatch, self.servers = run_cli, monkeypatch, servers
        self.address = None

    def enter(self, line):
        expanded = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {re.sub(r' [>&].*', '', line)}"])
        match words := expanded.decode().split("\0")[:-1]:
            case ["iadg", "serve", *options]:
                self.serve(options)
            case ["iadg", command, *_]:
                added = shrinking(words) if command in ("train", "benchmark", "ablate") else []
                result = self.run_cli(*words[1:], *added)
                judged = (0, 3) if command == "predict" else (0,)
                assert result.exit_code in judged, f"{line}\n{result.stderr}"
                assert result.stdout or command == "watch"  # it may see nobody
            case ["curl", *options, url]:
                command = ["curl", "--noproxy", "*", *options, url.replace("127.0.0.1:8000", self.address)]
                assert json.loads(subprocess.check_output(command))["verdict"] in ("live", "spoof")
            case ["export", setting]:
                self.monkeypatch.setenv(*setting.split("=", 1))
            case ["torchrun", *options]:
                command = [
                    TOOLS / "torchrun",
                    "--standalone",
                    "--local-addr=127.0.0.1",
                    *options,
                    *SET_SHRUNK,
                ]
                assert b"Wrote" in subprocess.check_output(command)
            case ["python", "benchmarks/conditions.py", *_]:
                added = ["--cameras", "nuaa", "--model", "open", "--most", "1"]
                assert b"open" in subprocess.check_output([sys.executable, *words[1:], *added])
            case ["python", "benchmarks/skin_tones.py", *_]:
                added = ["--cameras", "lab", "--model", "open"]
                assert b"frames" in subprocess.check_output([sys.executable, *words[1:], *added])
            case ["python", "benchmarks/close_ups.py" | "benchmarks/peers.py", *_]:
                assert b"landscape" in subprocess.check_output([sys.executable, *words[1:]])
            case ["python", "examples/kiosk.py", *_]:
                subprocess.run([sys.executable, *words[1:]], check=True)
            case ["uvicorn", *_]:
                pass  # tests/server/test_component.py runs the example
            case ["python", "benchmarks/inference.py", *_]:
                assert b"int8" in subprocess.check_output([sys.executable, *words[1:], "--faces=4"])
            case ["make", *arguments]:  # these are CI's own steps, or take many minutes
                subprocess.run(["make", "--dry-run", "-C", ROOT, *arguments], check=True)
            case ["pip", "install", _] | ["python3.14", "-m", "venv", *_]:
                pass  # .ci/run starts with it
            case _:
                pytest.fail(f"no way to run: {line}")

    def serve(self, options):
        command = [TOOLS / "iadg", "serve", *options, "--host=127.0.0.1", "--port=0"]
        server = self.servers.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self.servers.callback(server.terminate)
        self.address = next(found[1] for note in server.stderr if (found := re.search(r"http://(\S+)", note)))


def write_authors_checkpoints(shared):
    shapes = json.loads((shared / "reference/released_network.json").read_text())["shapes"]
    torch.manual_seed(0)
    weights = {key: torch.randn(shape) / 10 for key, shape in shapes.items()}
    torch.save({"state_dict": weights}, "ICM2O.pth.tar")
    torch.save(weights, "OCM2I.pth")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_of(page, here, trained, run_cli, monkeypatch, request):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    if "import-checkpoint" in script:
        write_authors_checkpoints(request.getfixturevalue("shared"))
    if "--out runs/mine " not in script:
        shutil.copytree(trained, "runs/mine")
        shutil.copy(trained / "model.onnx", "my.onnx")
    if "--out runs/paper " not in script:
        shutil.copytree(trained, "runs/paper")
    with ExitStack() as servers:
        terminal = Terminal(run_cli, monkeypatch, servers)
        for line in script.splitlines():
            if line.strip() and not line.startswith("#"):
                terminal.enter(line)


def test_the_python_example_of_the_tables(here, monkeypatch):
    monkeypatch.setattr(
        "iadg.experiments.benchmarking.load_recipe", lambda name, *_, **__: load_recipe(name, TINY)
    )
    assert [row.label for row in run_example("docs/reproduce.md")["deployable"].rows] == ["narrow", "lbp"]


@pytest.mark.parametrize(
    ("script", "options", "lines"),
    [
        ("training.py", "--steps=1 --batch-size=2 --image-size=64", ["training", "peak memory"]),
        ("inference.py", "--torch=cpu --faces=10 --run={run}", ["evaluate", "predict"]),
    ],
)
def test_the_gpu_benchmarks_run_on_a_cpu(trained, script, options, lines):
    command = [sys.executable, ROOT / "benchmarks" / script, *options.format(run=trained).split()]
    assert re.findall(r"(?m)^([\w ]+),.*\dx", subprocess.check_output(command, text=True)) == lines
