from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import iadg
from iadg.errors import IadgError
from iadg.evaluation import calibrate, choose_threshold
from iadg.evaluation.bpcer_threshold import threshold_for_bpcer
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.metrics import Scores

BRIGHT = {"live/a.bmp": 1, "live/b.bmp": 0.97}
DIM = {"live/a.bmp": 1, "live/b.bmp": 0.5}


@pytest.fixture(scope="module")
def model(tiny_model):
    return iadg.load(tiny_model)


def chosen(live, rate, trials=None):
    """For a model with the threshold 0.85 and the floor 0.7."""
    return threshold_for_bpcer(Scores.of(live, [None] * len(live)), rate, 0.85, 0.7, trials or len(live))


@given(
    st.lists(st.integers(12, 20), min_size=1, max_size=30),
    st.sampled_from([0, 0.1, 0.29, 0.5, 0.99]),
    st.sampled_from([2, 1000]),
)
def test_the_threshold_meets_the_rate_unless_that_is_unsafe_or_gains_nothing(twentieths, rate, trials):
    live = np.array(twentieths) / 20
    threshold, held_by = chosen(live, rate, trials)
    rejected = np.mean(live < threshold)
    assert threshold >= 0.7 and (held_by is None) == (rejected <= rate)
    if threshold < 0.85:
        assert np.mean(live < 0.85) > max(rate, rejected) and (1 - rate) ** trials <= 0.05
        assert live[live >= threshold].min() - threshold <= 0.02 + 1e-9


@pytest.mark.parametrize(
    ("live", "threshold", "held_by"),
    [
        ([0.3, 0.97], 0.85, "floor"),
        ([0.75, 0.97], 0.85, "sample"),
        ([0.86, 0.97], 0.85, None),
        ([0.75] * 2 + [0.86] * 58, 0.85, None),
        ([0.3] * 10 + [0.97] * 50, 0.85, "floor"),
        ([0.3] * 10 + [0.8] * 50, 0.78, "floor"),
        ([0.75] * 10 + [0.97] * 50, 0.73, None),
    ],
)
def test_when_the_threshold_goes_under_the_models_own(live, threshold, held_by):
    assert chosen(live, 0.05) == (approx(threshold), held_by)


@pytest.mark.parametrize(("level", "swing"), [(0.97, 0.005), (0.7, 0.2)])
def test_a_threshold_from_pictures_accepts_the_video_that_they_came_from(level, swing):
    frames = level + swing * np.sin(np.arange(60) / 3)
    pictures = frames[3::9]
    threshold, _ = threshold_for_bpcer(Scores.of(pictures, [None] * 7, ["clip"] * 7), 0.15, 0.1, 0.1, 1)
    assert level - 3 * swing - 0.02 < threshold < frames.min()


@pytest.mark.parametrize("rate", [("--bpcer", 0.05), ()])
def test_live_files_alone_set_a_threshold(recordings, tiny_model, tmp_path, run_cli, rate):
    data, out = recordings(BRIGHT), tmp_path / "mine.onnx"
    result = run_cli("calibrate", data, "--out", out, "--model", tiny_model, *rate)
    assert result.exit_code == 0
    assert "attacks unmeasured" in result.stdout and "floor" not in result.output
    assert "too small" in result.stderr and "59 different people" in result.stderr
    mine = iadg.load(out)
    assert mine.info.threshold == approx(mine.predict(data / "live/b.bmp").score - 0.02)
    assert mine.info.threshold > mine.info.floor == 0.5


def test_a_poor_recording_does_not_lower_the_threshold(recordings, tiny_model, model, tmp_path):
    data, floored = recordings(DIM), tmp_path / "floored.onnx"
    write_model(tiny_model.read_bytes(), replace(model.info, floor=0.01), floored)
    for source, floor, cause in ((tiny_model, 0.5, "floor"), (floored, 0.01, "sample")):
        result = calibrate(data, tmp_path / f"{floor}.onnx", source, bpcer=0.05)
        assert (result.info.threshold, result.info.floor, result.after["bpcer"]) == (0.5, floor, 0.5)
        assert cause in result.notes[-1] and cause in result.info.threshold_source


def test_attacks_are_measured_but_move_nothing(recordings, model):
    alone = choose_threshold(model, recordings(BRIGHT), bpcer=0)
    mixed = choose_threshold(model, recordings({"spoof/c.bmp": 0.99, "spoof/d.bmp": 0.5}), bpcer=0)
    assert (mixed.info.threshold, mixed.after["apcer"]) == (alone.info.threshold, 0.5)
    assert "unmeasured" not in mixed.info.threshold_source


def test_the_sample_counts_people_or_else_recordings(recordings, model):
    def is_too_small(data):
        return any("too small" in note for note in choose_threshold(model, data, bpcer=0.7).notes)

    loose = recordings({f"live/{n}.bmp": 1 - n / 100 for n in range(3)})
    assert not is_too_small(loose)
    assert is_too_small(recordings({f"live/clip/{n}.bmp": 1 - n / 100 for n in range(3)}, "clip"))
    rows = "".join(f"live/{n}.bmp,live,{n},ada\n" for n in range(3))
    (loose / "manifest.csv").write_text("path,label,video,subject\n" + rows)
    assert is_too_small(loose)


def test_refusals_write_nothing(recordings, tiny_model, tmp_path, run_cli):
    live, attacks, out = recordings(BRIGHT), recordings({"spoof/a.bmp": 1}, "attacks"), tmp_path / "out.onnx"
    for arguments, complaint in [
        ((live, "--apcer", 0.01), "--bpcer` takes live files alone"),
        ((live, "--apcer", 0.01, "--bpcer", 0.01), "not both"),
        ((live, "--bpcer", 5), "0.05 for 5%"),
        ((live, "--bpcer", "nan"), "0.05 for 5%"),
        ((attacks, "--bpcer", 0.05), "no live file"),
    ]:
        result = run_cli("calibrate", *arguments, "--out", out, "--model", tiny_model)
        assert result.exit_code != 0 and complaint in result.stderr
    assert not out.exists()


def test_the_floor_is_optional_in_a_file_and_checked(model):
    assert ModelInfo.from_json(model.info.to_json(), model.path).floor is None
    assert ModelInfo.from_json(replace(model.info, floor=0.0).to_json(), model.path).floor == 0
    for floor in (-0.1, 2, "0.5"):
        with pytest.raises(IadgError, match="damaged"):
            ModelInfo.from_json(replace(model.info, floor=floor).to_json(), model.path)
