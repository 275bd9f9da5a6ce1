"""Small datasets for the tests of `benchmark` and `ablate`."""

import hashlib
import itertools
import shutil
from dataclasses import replace

import pytest
from standard_names import STANDARD_NAMES

from iadg.datasets import DataOptions, index, open_data
from iadg.datasets.prepared.patches import PATCHES, Prepared, save_listing
from iadg.experiments.demo import simulate_domains
from iadg.experiments.runs import execution


@pytest.fixture
def executed(monkeypatch):
    """The runs that this process has worked on."""
    runs, execute = [], execution.execute
    monkeypatch.setattr(execution, "execute", lambda run, *rest: runs.append(run) or execute(run, *rest))
    return runs


@pytest.fixture
def tiny():
    return {
        "width": 0.125,
        "image_size": 64,
        "epochs": 2,
        "steps_per_epoch": 1,
        "batch_size": 4,
        "device": "cpu",
    }


@pytest.fixture(scope="session")
def cameras(tmp_path_factory):
    """Four simulated datasets, each with four live and four spoof clips of two frames."""
    return simulate_domains(tmp_path_factory.mktemp("cameras"), clips=4, frames=2)


@pytest.fixture(scope="session")
def standard(cameras, tmp_path_factory):
    """By letter: prepared folders with the standard sets' file names, and simulated faces."""
    root, folders = tmp_path_factory.mktemp("standard"), {}
    for letter, names, camera in zip("OCIM", STANDARD_NAMES.values(), cameras, strict=True):
        for path in (root / "raw" / letter / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        dataset, faces = index(root / "raw" / letter), open_data(camera)
        turns = {
            label: itertools.cycle([s for s in faces.samples if s.record.label == label and not s.reason])
            for label in ("live", "spoof")
        }
        samples = [
            replace(next(turns[r.label]), record=r, digest=hashlib.sha256(r.video.encode()).hexdigest())
            for r in dataset.records
        ]
        folders[letter] = root / f"prepared-{len(folders)}"
        shutil.copytree(faces.folder / PATCHES, folders[letter] / PATCHES)
        save_listing(Prepared(folders[letter], dataset, samples), DataOptions())
    return folders
