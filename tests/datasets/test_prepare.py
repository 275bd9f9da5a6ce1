import hashlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_data import face, save, save_video
from PIL import Image

from iadg.datasets import (
    DataOptions,
    index,
    open_data,
    open_for_training,
    prepare,
)
from iadg.datasets.prepared import store
from iadg.datasets.readers.layouts import in_split
from iadg.errors import IadgError, UsageError
from iadg.faces import Patch, select_faces


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IADG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path, portrait):
    root = tmp_path / "data"
    save(root / "live" / "a.png", face(portrait))
    save(root / "spoof" / "b.png", face(portrait, 1))
    save_video(root / "spoof" / "v.avi", [face(portrait, shift) for shift in range(4)])
    return root


@pytest.fixture
def extracted(monkeypatch):
    """The names of the files that were decoded."""
    names, extract = [], store.extract

    def spy(record, *rest):
        names.append(record.path.rpartition("/")[2])
        return extract(record, *rest)

    monkeypatch.setattr(store, "extract", spy)
    return names


def contents(folder):
    """Without the journal, which holds file times."""
    files = (path for path in folder.rglob("*") if path.is_file() and "journal" not in path.name)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_moved_folder_gives_the_very_patch_that_predict_cuts(data, tmp_path, portrait):
    digest = hashlib.sha256((data / "live/a.png").read_bytes()).hexdigest()
    fresh = prepare(data, tmp_path / "out", DataOptions(frames=2))
    shutil.rmtree(data)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    prepared = pickle.loads(pickle.dumps(open_data(moved)))
    assert prepared.samples == fresh.samples
    assert index(moved) == fresh.dataset

    live, spoof, *video = prepared.samples
    expected = Patch.cut(face(portrait), select_faces(face(portrait), "largest")[0][0])
    np.testing.assert_array_equal(prepared.patch(live).pixels, expected.pixels)
    assert (prepared.patch(live).box, live.digest) == (expected.box, digest)
    assert (prepared.depth(live).max(), prepared.depth(live)[0, 0], prepared.depth(spoof)) == (255, 0, None)
    assert [sample.frame for sample in video] == [1, 3]


def test_the_command_counts_what_it_skipped_and_goes_on(data, tmp_path, run_cli):
    save(data / "live" / "wall.png", np.full((99, 99, 3), 90, np.uint8))
    (data / "live" / "[red]torn.jpg").write_bytes(b"not a picture")
    result = run_cli("prepare", data, "--out", tmp_path / "out")
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert "live/[red]torn.jpg: not a readable" in line
    for expected in ("faces: 1 live, 5 spoof", "skipped 1: unreadable", "skipped 1: no face found"):
        assert expected in result.stdout
    assert [(s.failed, s.box) for s in open_data(tmp_path / "out").samples if s.reason] == [
        (True, None),
        (False, None),
    ]
    assert "wall.png,live,0,no face found" in (tmp_path / "out/skipped.csv").read_text()
    sheet = np.asarray(Image.open(tmp_path / "out/preview.jpg"))
    assert sheet[56, 168].min() > 200  # the nose of the first depth map
    assert sheet[392, 168].max() < 10  # an attack is flat


def test_a_cut_video_keeps_what_decodes_and_says_so_every_time(data, portrait, caplog):
    video = save_video(data / "spoof" / "v.avi", [face(portrait)] * 30)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for _ in range(2):
        caplog.clear()
        assert [s.reason for s in open_data(data, DataOptions(frames=2)).samples] == [""] * 4
        assert f"{video}: " in caplog.text


def test_the_users_depth_map_is_used_and_followed(data):
    (data / "manifest.csv").write_text("path,label,depth\nlive/a.png,live,d.png\n")
    for grey in (77, 99):
        save(data / "d.png", np.full((64, 64), grey, np.uint8))
        prepared = open_data(data)
        assert np.unique(prepared.depth(prepared.samples[0])).tolist() == [grey]


def test_unchanged_data_is_not_even_read(data, monkeypatch):
    monkeypatch.setattr(store, "SETTLED_SECONDS", 0)
    first = open_data(data)
    monkeypatch.setattr(store, "opened", lambda path: pytest.fail(f"{path} was read"))
    assert open_data(data).samples == first.samples


@pytest.mark.parametrize("settled", [0, 2])
def test_the_cache_redoes_exactly_what_changed(data, portrait, extracted, monkeypatch, settled):
    def redone(**options):
        extracted.clear()
        return open_data(data, DataOptions(**options)), sorted(extracted)

    monkeypatch.setattr(store, "SETTLED_SECONDS", settled)
    assert redone()[1] == ["a.png", "b.png", "v.avi"]
    assert redone()[1] == []
    assert redone(frames=2)[1] == ["v.avi"]

    picture = data / "live" / "a.png"
    before = picture.stat()
    save(picture, face(portrait, 9))
    os.utime(picture, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert picture.stat().st_size == before.st_size
    prepared, names = redone()
    assert names == ["a.png"]

    next(prepared.folder.rglob(f"{prepared.samples[1].key}-*")).unlink()
    with pytest.raises(IadgError, match="missing or damaged"):
        prepared.patch(prepared.samples[1])
    assert redone()[1] == ["b.png"]

    (data / "manifest.csv").write_text("path,label,subject\nlive/a.png,live,ann\nspoof/b.png,live,bob\n")
    prepared, names = redone()
    assert [(s.record.subject, s.has_depth) for s in prepared.samples] == [("ann", True), ("bob", True)]
    assert names == ["b.png"]

    monkeypatch.setattr(store, "FACES_VERSION", -1)
    assert redone()[1] == ["a.png", "b.png"]


def test_only_the_wanted_splits_are_worked_on(data, extracted):
    def open_split(data, options=None, split=None):
        return open_data(data, options, {record.split for record in in_split(index(data), split).records})

    assert len(open_split(data, DataOptions(frames=1)).samples) == 3
    with pytest.raises(IadgError, match="has no test split; it has no splits"):
        open_split(data, split="test")
    (data / "manifest.csv").write_text(
        "path,label,split\nlive/a.png,live,train\nspoof/b.png,spoof,test\nabsent.png,live,dev\n"
    )
    assert [s.record.split for s in open_for_training(data).samples] == ["train", "val"]
    assert len(open_split(data, split="all").samples) == 3
    (data / "live/a.png").write_bytes(b"never read")
    assert [(s.record.split, s.reason) for s in open_split(data).samples] == [("test", "")]
    with pytest.raises(IadgError, match=r"absent\.png"):
        open_split(data, split="Dev")


def test_identical_files_across_given_splits_are_named(data, caplog):
    shutil.copy(data / "live/a.png", data / "copy.png")
    (data / "manifest.csv").write_text("path,label,split\nlive/a.png,live,train\ncopy.png,live,val\n")
    open_for_training(data)
    assert f"a.png (train) and {data}/copy.png (val)" in caplog.text


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from iadg import datasets, parallel
parallel.usable_cores = lambda: 1
replace, done = pathlib.Path.replace, []
def replace_or_die(*paths):
    done.append(paths)
    return replace(*paths) if len(done) < 6 else os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = replace_or_die
datasets.prepare(*sys.argv[1:])
"""


def test_a_killed_prepare_resumes_to_the_same_result(data, tmp_path, extracted):
    out = tmp_path / "out"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, data, out]).returncode == -signal.SIGKILL
    )
    with (out / store.JOURNAL).open("a") as journal:
        journal.write('["torn", [[0, ')
    with pytest.raises(IadgError, match="has not finished"):
        open_data(out)
    prepare(data, out)
    assert "a.png" not in extracted
    prepare(data, tmp_path / "unbroken")
    assert contents(out) == contents(tmp_path / "unbroken")


def test_a_second_command_waits_for_the_first_and_reuses_its_work(data, extracted):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(open_data, [data, data])
    assert first.samples == second.samples
    assert sorted(extracted) == ["a.png", "b.png", "v.avi"]


def test_preparing_again_follows_the_data_and_ignores_its_own_output(data, tmp_path):
    out = data / "live" / "out"
    prepare(data, out)
    (data / "spoof" / "v.avi").unlink()
    assert len(prepare(data, out).samples) == 2
    assert len(list(out.rglob("*.png"))) == 3


def test_nothing_of_the_users_is_lost(data, tmp_path):
    theirs = save(tmp_path / "theirs" / "preview.jpg", np.zeros((8, 8), np.uint8))
    with pytest.raises(UsageError, match="was not written by"):
        prepare(data, theirs.parent)
    with pytest.raises(UsageError, match="the data itself"):
        prepare(data, data)

    (tmp_path / "m.csv").write_text("path,label\ndata/live/a.png,live\n")
    before = contents(prepare(tmp_path / "m.csv", tmp_path / "out").folder)
    shutil.rmtree(data)
    with pytest.raises(IadgError, match="no file of m can be read"):
        prepare(tmp_path / "m.csv", tmp_path / "out")
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer than this iadg"),
        (lambda text: text[:-20], "damaged"),
        (lambda text: text[: text.index("\n")], "damaged"),
        (lambda text: "[]", "damaged"),
    ],
)
def test_a_newer_or_damaged_listing_is_refused(data, tmp_path, change, cause):
    listing = prepare(data, tmp_path / "out", DataOptions(frames=1)).folder / "prepared.jsonl"
    listing.write_text(change(listing.read_text()))
    with pytest.raises(IadgError, match=cause):
        open_data(listing.parent)


def test_the_cache_can_be_seen_and_cleared(data, cache, run_cli):
    open_data(data)
    theirs = save(cache / "datasets" / "theirs" / "keep.png", np.zeros((8, 8), np.uint8))
    assert str(data) in run_cli("cache").stdout
    assert run_cli("cache", "--clear").exit_code == 0
    assert list(cache.rglob("*.png")) == [theirs]
    assert str(data) not in run_cli("cache").stdout
