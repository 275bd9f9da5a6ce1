"""Packs Google's face models, which are kept out of git, into the wheel."""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The last release that holds the files. Its pins rule it out as a dependency.
MEDIAPIPE = "0.10.21"
SHA256 = {
    "face_detection/face_detection_short_range.tflite": (
        "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8"
    ),
    "face_detection/face_detection_full_range_sparse.tflite": (
        "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1"
    ),
    "face_landmark/face_landmark.tflite": "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
}
# An installer's options that say where packages come from, by pip's name, with their other spellings.
SOURCE_OPTIONS = {
    "--index-url": ["-i", "--pypi-url", "--default-index"],
    "--extra-index-url": ["--index"],
    "--find-links": ["-f"],
    "--trusted-host": ["--allow-insecure-host"],
    "--proxy": [],
    "--cert": [],
    "--client-cert": [],
}


class FaceModels(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return ["psutil"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, "src/iadg/faces/models")
        if os.environ.get("IADG_FACE_MODELS") or (folder / "LICENSE").exists():
            return
        try:
            files = downloaded(*installers_command())
        except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
            sys.exit(
                f"error: iadg could not take its face models from mediapipe {MEDIAPIPE}: {error}.\n"
                "Set PIP_INDEX_URL to an index that has that release. Or set IADG_FACE_MODELS, both now and "
                f"when iadg runs, to a folder with these files from its wheel: {', '.join(SHA256)}"
            )
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)


def downloaded(command: list[str], working_folder: Path) -> dict[str, bytes]:
    """The models by file name, from where the installer's `command` takes its packages."""
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        download += ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
        download += [*source_options(command, working_folder), f"mediapipe=={MEDIAPIPE}"]
        if subprocess.run(download, cwd=working_folder).returncode:
            raise ValueError("pip could not download it, and says why above")
        files = {}
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for name, expected in SHA256.items():
                files[Path(name).name] = content = wheel.read(f"mediapipe/modules/{name}")
                if hashlib.sha256(content).hexdigest() != expected:
                    raise ValueError(f"{name} does not have the expected hash")
            # Written last, so that it marks a complete folder.
            return files | {"LICENSE": wheel.read(f"mediapipe-{MEDIAPIPE}.dist-info/LICENSE")}


def installers_command() -> tuple[list[str], Path]:
    """The arguments and working folder of the pip or uv that started this build, if one did.

    A build inherits pip's variables and reads its configuration files, but is told nothing of its command
    line. Nor can mediapipe be a build requirement, since that release has no wheel for this Python.
    """
    with suppress(ImportError):  # without build isolation, nothing installs psutil
        import psutil

        with suppress(psutil.Error):
            # On Windows, a virtual environment's launcher stands in between.
            for process in psutil.Process().parents()[:2]:
                command = process.cmdline()
                for place, word in enumerate(command):
                    if Path(word).name.lower().split(".")[0] in ("pip", "pip3", "-mpip", "uv"):
                        return command[place + 1 :], Path(process.cwd())
    return [], Path.cwd()


def source_options(words: list[str], folder: Path) -> list[str]:
    """Those of `words` that say where packages come from, and those in the requirements files they name."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name, spellings in SOURCE_OPTIONS.items():
        parser.add_argument(name, *spellings, dest=name, action="append", default=[])
    parser.add_argument("--no-index", action="store_true")
    parser.add_argument("-r", "--requirement", "-c", "--constraint", action="append", default=[])
    try:
        given = parser.parse_known_args(words)[0]
    except argparse.ArgumentError as error:
        raise ValueError(f"the installer's options were not understood ({error})") from None
    options = [f"{name}={value}" for name in SOURCE_OPTIONS for value in getattr(given, name)]
    for path in (folder / name for name in given.requirement):
        if path.is_file():
            lines = os.path.expandvars(path.read_text(errors="replace")).replace("\\\n", "").splitlines()
            for line in filter(lambda line: line.lstrip().startswith("-"), lines):
                options += source_options(
                    shlex.split(line.split(" #")[0], posix=os.name != "nt"), path.parent
                )
    return options + ["--no-index"] * given.no_index
