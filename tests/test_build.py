"""The build's download, from a made-up mediapipe wheel in a local folder."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import iadg.faces

ROOT = Path(__file__).parents[1]
MODELS = Path(os.environ.get("IADG_FACE_MODELS") or Path(iadg.faces.__file__).with_name("models"))
# As pip does, it runs the build in another process and folder, and passes it none of its own options.
INSTALLER = (
    "import subprocess, sys; sys.exit(subprocess.run([sys.executable, 'run.py'], cwd='project').returncode)"
)
# hatchling exists only in the environment that pip makes for a build.
BUILD = f"""
import runpy, sys, types
sys.modules["hatchling.builders.hooks.plugin.interface"] = types.SimpleNamespace(BuildHookInterface=object)
hook = runpy.run_path({str(ROOT / "hatch_build.py")!r})["FaceModels"]()
hook.root = "."
hook.initialize("standard", {{}})
"""


@pytest.fixture
def install(tmp_path):
    def run(*options, damaged=False):
        (tmp_path / "project/src/iadg/faces").mkdir(parents=True)
        (tmp_path / "project/run.py").write_text(BUILD)
        (tmp_path / "pip").write_text(INSTALLER)
        (folder := tmp_path / "index/mediapipe").mkdir(parents=True)
        name, about = "mediapipe-0.10.21-py3-none-any.whl", "mediapipe-0.10.21.dist-info"
        (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
        with zipfile.ZipFile(folder / name, "w") as wheel:
            wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/LICENSE", "made up")
            for path in MODELS.glob("*.tflite"):
                module = "face_landmark" if "landmark" in path.name else "face_detection"
                wheel.writestr(f"mediapipe/modules/{module}/{path.name}", path.read_bytes()[damaged:])
        environment = {name: value for name, value in os.environ.items() if name[:4] not in ("PIP_", "IADG")}
        environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": (tmp_path / "empty").as_uri()}
        command = [sys.executable, "pip", "install", *options]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done, {path.name: path.read_bytes() for path in tmp_path.glob("project/src/iadg/faces/*/*")}

    return run


@pytest.mark.parametrize(
    "options", ["-q --index-url {index} .", "-r requirements.txt", "--no-index -f index/mediapipe ."]
)
def test_the_models_come_from_where_the_installer_was_told_to_look(install, tmp_path, options):
    index = (tmp_path / "index").as_uri()
    (tmp_path / "requirements.txt").write_text(f"-i {index}  # ours\n./project\n")
    done, files = install(*options.format(index=index).split())
    assert done.returncode == 0, done.stderr
    assert files == {"LICENSE": b"made up"} | {
        path.name: path.read_bytes() for path in MODELS.glob("*.tflite")
    }


@pytest.mark.parametrize(
    ("options", "cause"), [([], "could not download"), (["-f", "index/mediapipe"], "hash")]
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(install, options, cause):
    done, files = install(*options, damaged=True)
    assert (done.returncode, files) == (1, {})
    assert cause in done.stderr and "IADG_FACE_MODELS" in done.stderr
    assert "Traceback" not in done.stderr
