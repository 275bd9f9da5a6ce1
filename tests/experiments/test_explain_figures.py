from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from iadg.datasets import Dataset, Prepared, Record, Sample, open_data
from iadg.errors import IadgError
from iadg.experiments.demo import simulate_domains
from iadg.experiments.explain.curves import parts_figure
from iadg.experiments.explain.explaining import FIGURES
from iadg.experiments.explain.figure_data import examine
from iadg.experiments.explain.maps import covariance_figure, depth_figure
from iadg.experiments.explain.sampling import sample_frames
from iadg.experiments.explain.scatter import features_figure, styles_figure
from iadg.training import train
from iadg.training.data.examples import plain_crops
from iadg.training.runs.checkpoint import Checkpoint

SEEN = np.array([True, False])
TINY = {"width": 0.125, "epochs": 2, "steps_per_epoch": 1, "batch_size": 8, "val_fraction": 0, "bank_size": 3}
TIMM = {
    "backbone": "test_resnet",
    "weights": "none",
    "crops": [1.3, 2],
    "probe_share": 0.5,
    "depth_weight": 0,
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_domains(tmp_path_factory.mktemp("explained"), clips=3, frames=1)[:2]


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    """The whole method, and a timm backbone with no CSA, AIAW or depth. Both know only the first dataset."""
    folder = tmp_path_factory.mktemp("runs")
    recipes = {"iadg": TINY, r"$\timm$": TINY | TIMM | {"style": "none", "whitening": "none"}}
    for name, settings in recipes.items():
        train(data[:1], folder / name, "narrow", settings, export=False)
    return [folder / name for name in recipes]


@pytest.fixture(scope="module")
def frames(data):
    return sample_frames([open_data(path) for path in data], 16, 0)


@pytest.fixture(scope="module")
def found(runs, frames):
    return {
        name: examine(Checkpoint.load(run), frames, SEEN, 0) for name, run in zip("ab", runs, strict=True)
    }


def test_styles_and_covariances_are_numpys(runs, frames, found):
    checkpoint = Checkpoint.load(runs[0])
    network = checkpoint.network().requires_grad_(False)
    maps = network.encode(
        torch.from_numpy(np.stack([*plain_crops(frames.pairs, checkpoint.recipe.crop_rule)]))
    ).map
    styles = np.hstack([maps.numpy().mean((2, 3)), maps.numpy().std((2, 3))])
    assert found["a"].styles == pytest.approx(styles, abs=1e-3)
    mixed = network.classifier.first.conv(maps).flatten(2).numpy()
    for label in (0, 1):
        expected = np.mean([np.abs(np.corrcoef(sample)) for sample in mixed[frames.labels == label]], axis=0)
        assert np.abs(found["a"].covariance[label] - expected).max() < 5e-3


def test_an_augmented_style_is_a_mix_of_its_own_classs_bank(found):
    for label, style in ((n, style) for n in (0, 1) for style in found["a"].augmented[n]):
        own, other = (np.linalg.lstsq(found["a"].bank[n].T, style) for n in (label, 1 - label))
        assert own[0].sum() == pytest.approx(1, abs=0.01)
        assert own[1] < other[1] / 100


def test_ssa_draws_only_source_styles_and_a_released_run_has_its_own_covariance(data, frames, tmp_path):
    settings = {"style": "ssa", "whitening": "giw", "arrangement": "released", "alignment": "ssdg"}
    train(data, tmp_path, "narrow", TINY | settings, export=False)
    found = examine(Checkpoint.load(tmp_path), frames, SEEN, 0)
    drawn = np.concatenate(found.augmented)
    assert set(map(tuple, drawn)) <= set(map(tuple, found.styles[frames.domains == 0]))
    assert (len(drawn), found.bank) == (6, None)
    assert found.covariance.shape == found.masks.shape == (2, 48, 48)


def test_styles_are_the_last_epochs_and_features_the_chosen_ones(runs, frames, found):
    checkpoint = Checkpoint.load(runs[0])
    checkpoint.best["backbone.stem.conv.weight"] = -checkpoint.best["backbone.stem.conv.weight"]
    changed = examine(checkpoint, frames, SEEN, 0)
    assert np.array_equal(changed.styles, found["a"].styles)
    assert np.array_equal(changed.augmented, found["a"].augmented)
    assert not np.allclose(changed.features, found["a"].features)


def test_faces_carry_the_chosen_epochs_score_and_their_depth_label(runs, frames):
    checkpoint = Checkpoint.load(runs[1])
    checkpoint.best["probe.weight"] = checkpoint.best["probe.weight"] + 0.1
    crops = np.stack([*plain_crops([frames.pairs[n] for n in frames.shown], checkpoint.recipe.crop_rule)])
    faces = examine(checkpoint, frames, SEEN, 0).faces
    expected = checkpoint.network().eval()(torch.from_numpy(crops)).tolist()
    assert [face.score for face in faces] == pytest.approx(expected, abs=1e-4)
    assert [face.depth_label.max() > 0.5 for face in faces] == [True] * 4 + [False] * 4


def test_panels_show_what_each_run_has(frames, found):
    seen = dict.fromkeys(found, SEEN)
    panels = covariance_figure(found).axes
    assert np.array_equal(panels[0].images[0].get_array(), found["a"].covariance[1])
    columns, rows = panels[1].lines[1].get_data()
    assert (len(rows), len(panels[3].lines[1].get_xdata())) == (49, 9)
    assert found["a"].masks[1][rows, columns].all()
    assert panels[5].texts[0].get_text() == "no mask"

    with_bank, _, without, _ = styles_figure(found, frames, seen, 0).axes
    assert [[len(line.get_xdata()) for line in axes.lines] for axes in (with_bank, without)] == [
        [3] * 4,
        [3] * 2,
    ]
    assert features_figure(found, frames, ["x", "y"], seen, 0).axes[0].get_ylabel() == "a\nunseen: y"

    face, label, predicted, untrained, _ = depth_figure(found, [""] * 8).axes[::8]
    for axes, field in ((face, "view"), (label, "depth_label"), (predicted, "depth")):
        assert np.array_equal(axes.images[0].get_array(), getattr(found["a"].faces[0], field))
    assert "not" in untrained.texts[0].get_text()


def test_the_curves_are_the_logs_also_of_a_run_that_began_without_them(runs):
    whole, timm = (Checkpoint.load(run).log for run in runs)
    panels = parts_figure({"a": whole, "b": [{"epoch": 1}, timm[1]], "c": []}).axes
    for axes, key in zip(panels, ("kernel_variation", "style_shift", "mask_kept"), strict=False):
        assert list(axes.lines[0].get_ydata()) == [line[key] for line in whole]
    assert sum(line.get_ydata()[-1] for line in panels[3].lines) == pytest.approx(1)
    assert [len(axes.lines) for axes in panels] == [1, 1, 1, 3, 1, 0, 0, 3, 0, 0, 0, 0]


def test_the_command_draws_every_figure(data, runs, tmp_path, run_cli):
    result = run_cli("explain", *data, "--model", runs[0], "--model", runs[1], "--out", tmp_path)
    assert result.exit_code == 0
    assert "iadg: kernel_variation 0.0" in result.stderr
    for name in FIGURES:
        assert name in result.stdout
        assert np.asarray(Image.open(tmp_path / name)).std() > 5


def test_bad_requests_get_one_line(data, runs, tmp_path, run_cli):
    (mine := tmp_path / "depth.png").write_text("mine")
    for arguments, message in (
        (["--model", runs[0]] * 3, "two to compare"),
        (["--model", data[0]], "not a run folder"),
        (["--model", runs[0], "--samples", 10**6], "--samples runs from"),
        (["--model", runs[0], "--seed", -1], "--seed runs from"),
        (["--model", runs[0]], "was not written by"),
    ):
        result = run_cli("explain", *data, *arguments, "--out", tmp_path)
        assert (result.exit_code, result.stderr.count("\n"), message in result.stderr) == (2, 1, True)
    assert mine.read_text() == "mine"


def listed(live, spoof, frames=3):
    records = [
        Record(f"{label}{n}", label, f"{label}{n}")
        for label, count in (("live", live), ("spoof", spoof))
        for n in range(count)
    ]
    samples = [Sample(record, "", frame) for record in records for frame in range(frames)]
    return Prepared(Path(), Dataset("listed", "", records), samples)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(16, 200), st.integers(0, 99))
def test_the_sample_is_bounded_seeded_and_even(live, spoof, count, seed):
    sources = [listed(live, spoof), listed(5, 40)]
    drawn = sample_frames(sources, count, seed)
    assert drawn.pairs == sample_frames(sources, count, seed).pairs
    assert len(set(drawn.pairs)) == len(drawn.pairs) == min(count, 3 * (live + spoof + 45))
    for source, label, clips in ((0, "live", live), (0, "spoof", spoof), (1, "live", 5), (1, "spoof", 40)):
        taken = Counter(
            s.record.video for of, s in drawn.pairs if of is sources[source] and s.record.label == label
        )
        assert taken.total() >= min(count // 4, 3 * clips)
        assert len(taken) == min(clips, taken.total())


def test_data_of_one_class_is_refused():
    with pytest.raises(IadgError, match="only one of the two"):
        sample_frames([listed(4, 0)], 16, 0)
