import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_data import face, save, touch
from PIL import Image

from iadg.datasets import Dataset, Prepared, Record, Sample, duplicates, guards, index, open_for_training
from iadg.datasets.guards import fingerprint, leaks, seen_in_training
from iadg.datasets.splits import split_sources
from iadg.errors import IadgError
from iadg.faces import Box, Patch

BOTH = {"live", "spoof"}


def clip(name, label, subject="", split="", content=None, frames=3, reason=""):
    record = Record(f"/{label}/{name}.mp4", label, f"{label}/{name}", subject, split=split)
    return [Sample(record, content or f"{name}{label[0]}", frame, reason) for frame in range(frames)]


def source(name, *clips):
    samples = [sample for frames in clips for sample in frames]
    records = list(dict.fromkeys(sample.record for sample in samples))
    return Prepared(Path(name), Dataset(name, "manifest", records), samples)


def plain(name, live, spoof, **more):
    sizes = {"live": live, "spoof": spoof}
    return source(name, *(clip(f"{name}{n}", label, **more) for label in sizes for n in range(sizes[label])))


def values(pairs, field):
    return {getattr(sample.record, field) for _, sample in pairs}


def test_subjects_are_held_out_whole():
    data = source("a", *(clip(n, label, subject=f"s{n % 10}") for n in range(30) for label in sorted(BOTH)))
    split = split_sources([data], 0.2, seed=0)
    assert (len(values(split.val, "subject")), len(values(split.train, "subject"))) == (2, 8)
    assert split.method == "a: by subject"
    assert split_sources([data], 0.2, seed=0) == split
    assert len({frozenset(values(split_sources([data], 0.2, n).val, "subject")) for n in range(5)}) > 1


def test_one_subject_falls_back_to_clips():
    split = split_sources([plain("a", 10, 20, subject="me")], 0.2, seed=0)
    assert (len(values(split.val, "video")), split.method) == (6, "a: by clip")


def scene(seed, side=96):
    coarse = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


@pytest.fixture
def loose(monkeypatch):
    """A source of {"label/name": pixels}, each picture a clip by itself."""

    def make(pictures):
        box = Box(32, 32, 32, 32)
        monkeypatch.setattr(Prepared, "patch", lambda _, sample: Patch(pictures[sample.digest], box))
        return source("a", [Sample(Record(f"/{n}.png", n.split("/")[0], n), n) for n in pictures])

    return make


def drifting(seed, frames):
    """A camera that pans, so that the last frame looks nothing like the first."""
    wide = np.hstack([scene(100 * seed + n) for n in range(3)])
    return [np.ascontiguousarray(wide[:, n : n + 96]) for n in range(frames)]


def test_near_duplicates_stay_together_whatever_their_names(loose):
    order = np.random.default_rng(0).permutation(40).tolist()
    data = loose(
        {
            f"{label}/{order[n]}-{n % 10}": (scene(n % 10 + shift) * (1 - n / 100)).astype(np.uint8)
            for label, shift in (("live", 0), ("spoof", 10))
            for n in range(40)
        }
    )

    def recordings(pairs):
        return {(sample.record.label, sample.digest[-1]) for _, sample in pairs}

    split = split_sources([data], 0.2, seed=0)
    assert (len(split.val), len(recordings(split.val)), len(recordings(split.train))) == (16, 4, 16)
    apart = split_sources([data], 0.2, seed=0, near_duplicates=False)
    assert recordings(apart.train) & recordings(apart.val)


def test_frames_in_a_row_stay_together_and_strangers_stay_apart(loose):
    frames = [frame for seed in range(5) for frame in drifting(seed, 40)[::2]]
    strangers = {f"spoof/{n}": scene(1000 + n) for n in range(50)}
    split = split_sources([loose({f"live/{n}": f for n, f in enumerate(frames)} | strangers)], 0.2, seed=0)
    held = [int(sample.digest[5:]) // 20 for _, sample in split.val if sample.record.label == "live"]
    assert (len(held), len(set(held)), len(split.val)) == (20, 1, 30)


def test_long_recordings_do_not_swell_the_validation(loose):
    sizes = [20, 20, 4, 4, 2]
    data = loose({f"live/{k}-{n}": scene(k) for k, size in enumerate(sizes) for n in range(size)})
    assert {len(split_sources([data], 0.2, seed, live_only_ok=True).val) for seed in range(6)} == {10}


def test_copies_are_found_among_more_pictures_than_are_compared_at_once(monkeypatch):
    monkeypatch.setattr(duplicates, "_COMPARED_AT_ONCE", 64)
    random = np.random.default_rng(0)
    outlines = np.tile(random.normal(size=(300, 200)), (2, 1)) + random.normal(0, 0.15, (600, 200))
    links = duplicates.same_recording(outlines / np.linalg.norm(outlines, axis=1, keepdims=True))
    assert {tuple(sorted(link)) for link in links} == {(n, n + 300) for n in range(300)}


def test_the_split_of_earlier_runs_is_kept():
    split = split_sources([plain("a", 10, 10), plain("b", 5, 0)], 0.2, seed=3, near_duplicates=False)
    assert [sample.digest for _, sample in split.val[::3]] == ["b2l", "a6l", "a1l", "a6s", "a4s"]


def test_live_alone_is_enough_when_attacks_are_simulated():
    people = source("a", *(clip(n, "live", subject=f"s{n % 5}") for n in range(10)))
    split = split_sources([people], 0.2, seed=0, live_only_ok=True)
    assert (len(values(split.val, "subject")), len(values(split.train, "subject"))) == (1, 4)
    with pytest.raises(IadgError, match="no live face"):
        split_sources([plain("fake", 0, 5)], 0.2, seed=0, live_only_ok=True)


@pytest.mark.parametrize("clips", [2, 10])
def test_a_live_only_source_leaves_the_split_of_others_alone(clips):
    both, people = plain("both", clips, clips), plain("people", 50, 0)
    mixed = split_sources([people, both], 0.2, seed=0, live_only_ok=True).val
    assert [pair for pair in mixed if pair[0] is both] == split_sources([both], 0.2, seed=0).val != []
    assert sum(owner is people for owner, _ in mixed) == 30


def test_one_recording_gives_up_its_end_after_a_gap(loose):
    video = plain("video", 1, 0, frames=20)
    assert split_sources([video], 0.2, seed=0, live_only_ok=True).val == []
    for data in (video, loose({f"live/{n}": frame for n, frame in enumerate(drifting(0, 20))})):
        split = split_sources([data], 0.2, seed=0, live_only_ok=True, by_time=True)
        assert [sample for _, sample in split.train] == data.samples[:14]
        assert [sample for _, sample in split.val] == data.samples[16:]
    assert split_sources([plain("a", 9, 9, frames=20)], 0.2, seed=0, by_time=True).method == "a: by clip"


def test_only_a_folder_named_live_is_live(tmp_path):
    touch(tmp_path, ["mine/live/a.mp4", "plain/a.mp4"])
    assert [record.label for record in index(tmp_path / "mine").records] == ["live"]
    for data in ("plain", "plain/a.mp4"):
        with pytest.raises(IadgError, match=r"put .* in live/"):
            index(tmp_path / data)


def test_a_tiny_source_is_spared_unless_nothing_else_can_validate():
    tiny = plain("tiny", 2, 5)
    split = split_sources([tiny, plain("big", 10, 10)], 0.2, seed=0)
    assert {prepared.name for prepared, _ in split.val} == {"big"}
    assert split.method == "tiny: too few clips, all trained on; big: by clip"
    alone = split_sources([tiny], 0.2, seed=0)
    assert values(alone.val, "label") == values(alone.train, "label") == BOTH


def test_too_few_clips_give_no_validation_and_say_so():
    split = split_sources([plain("a", 1, 5)], 0.2, seed=0)
    assert (len(split.train), split.val) == (18, [])
    assert "too few clips" in split.method


def test_given_splits_are_respected_and_faceless_samples_stay_out():
    clips = [
        clip(f"{s}{n}", label, split=s) for s in ("train", "val", "test") for label in BOTH for n in range(5)
    ]
    split = split_sources([source("a", *clips, clip("x", "live", reason="no face found"))], 0.2, seed=0)
    assert (values(split.train, "split"), len(split.train)) == ({"train"}, 30)
    assert (values(split.val, "split"), len(split.val)) == ({"val"}, 30)


def test_one_class_cannot_train_but_two_halves_can():
    with pytest.raises(IadgError, match="no spoof face to train on in real"):
        split_sources([plain("real", 5, 0)], 0.2, seed=0)
    assert values(split_sources([plain("real", 5, 0), plain("fake", 0, 5)], 0.2, 0).val, "label") == BOTH


CLIPS = st.lists(st.tuples(st.sampled_from(sorted(BOTH)), st.integers(0, 5), st.integers(0, 60)), max_size=14)


@given(st.lists(CLIPS, min_size=1, max_size=3), st.booleans(), st.floats(0.01, 0.99), st.integers(0, 9))
def test_nothing_is_lost_and_nothing_lies_on_both_sides(drawn, named, fraction, seed):
    drawn[0] += [("live", 0, 100), ("spoof", 1, 101)]
    sources = [
        source(f"d{k}", *(clip(n, c[0], f"s{c[1]}" * named, content=f"c{c[2]}") for n, c in enumerate(clips)))
        for k, clips in enumerate(drawn)
    ]
    split = split_sources(sources, fraction, seed)
    assert len(split.train) + len(split.val) == 3 * sum(map(len, drawn))
    assert values(split.train, "label") == BOTH
    assert values(split.val, "label") in (BOTH, set())

    def identities(pairs):
        people = {(p, s.record.subject) for p, s in pairs if f"{p.name}: by subject" in split.method}
        return people | {(p, s.record.video) for p, s in pairs} | {s.digest for _, s in pairs}

    assert not identities(split.train) & identities(split.val)


def test_leaks_are_named():
    assert leaks(source("a", clip(1, "live", "ann", "train"), clip(2, "live", "bob", "test"))) == []
    files, labels, subjects = leaks(
        source("a", clip(1, "live", "ann", "train", "same"), clip(2, "spoof", "ann", "test", "same"))
    )
    assert "/live/1.mp4 (train) and /spoof/2.mp4 (test)" in files
    assert "both live and spoof" in labels
    assert "ann (train) and ann (test)" in subjects


def test_training_data_is_recognised_by_content_and_subject():
    trained = source("a", clip(1, "live", "ann"), clip(2, "spoof", "bob"))
    stored = json.dumps(fingerprint((trained, sample) for sample in trained.samples))
    assert "ann" not in stored

    def notes(*args):
        return seen_in_training(json.loads(stored), source(*args))

    assert notes("b", clip(1, "live", "ann", content="new")) == []
    (copied,) = notes("b", clip(8, "live", content="1l"), clip(9, "live"))
    assert "1 of the 2 files of b, such as /live/8.mp4" in copied
    (person,) = notes("a", clip(9, "live", "ann"))
    assert "such as ann" in person
    assert "cannot tell" in seen_in_training({"version": 99}, trained)[0]


def test_the_fingerprint_is_bounded(monkeypatch):
    monkeypatch.setattr(guards, "FINGERPRINT_FILES", 10)
    trained = plain("a", 500, 500)
    stored = fingerprint((trained, sample) for sample in trained.samples)
    assert len(json.dumps(stored)) < 300
    assert "at least 10 of the 1000 files" in seen_in_training(stored, trained)[0]


def test_training_names_a_copy_in_the_test_split(tmp_path, portrait, caplog):
    for name, shift in (("train/live/a", 0), ("train/spoof/b", 1), ("test/live/c", 0), ("test/spoof/d", 2)):
        save(tmp_path / f"{name}.png", face(portrait, shift))
    assert {sample.record.split for sample in open_for_training(tmp_path).samples} == {"train"}
    assert f"splits: 1, such as {tmp_path}/train/live/a.png and {tmp_path}/test/live/c.png" in caplog.text
