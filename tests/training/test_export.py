import os

import numpy as np
import onnx
import pytest
import torch

import iadg
from iadg.datasets import open_data
from iadg.errors import IadgError
from iadg.inference.modelfile import ModelInfo
from iadg.training.data.examples import plain_crops
from iadg.training.export import graph as onnx_graph
from iadg.training.runs.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def crops(run, domains):
    source = open_data(domains[3])
    return np.stack(
        list(plain_crops([(source, s) for s in source.samples if not s.reason], iadg.load(run).info.crop))
    )


def test_every_runtime_gives_torchs_scores(run, crops):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    expected = Checkpoint.load(run).network().double()(torch.from_numpy(crops)).detach().numpy()
    assert np.ptp(expected) > 0.001
    session = onnxruntime.InferenceSession(run / "model.onnx")
    for count in (1, len(crops)):
        np.testing.assert_allclose(
            session.run(None, {"crops": crops[:count]})[0], expected[:count], atol=1e-5
        )
    np.testing.assert_allclose(iadg.load(run, "float32").score_crops(crops), expected, atol=1e-5)
    np.testing.assert_allclose(iadg.load(run).score_crops(crops), expected, atol=0.02)


def test_the_file_names_no_path_of_the_machine_that_wrote_it(run):
    content = (run / "model.onnx").read_bytes()
    assert b"site-packages" not in content
    assert os.fsencode(run.parent) not in content
    assert os.fsencode(os.path.dirname(iadg.__file__)) not in content  # noqa: PTH120


def test_a_graph_that_scores_differently_is_not_written(run, tmp_path, monkeypatch):
    model = onnx.load(run / "model.onnx")
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    monkeypatch.setattr(onnx_graph, "to_onnx", lambda *_: model.SerializeToString())
    with pytest.raises(IadgError, match="not written"):
        onnx_graph.export_checkpoint(Checkpoint.load(run), tmp_path / "wrong.onnx")
    assert list(tmp_path.iterdir()) == []


def test_int8_reports_its_change_and_sets_the_threshold_again(run, domains, crops, tmp_path, run_cli):
    out = tmp_path / "int8.onnx"
    result = run_cli("export", run, "--out", out, "--int8", domains[2])
    assert result.exit_code == 0
    assert "EER on this data" in result.stdout
    assert "ms in int8" in result.stdout
    model = iadg.load(out)
    assert (model.info.precision, model.info.threshold_source) == ("int8", "calibrated at the EER on kiosk")
    assert out.stat().st_size < 0.7 * (run / "model.onnx").stat().st_size
    np.testing.assert_allclose(model.score_crops(crops), iadg.load(run).score_crops(crops), atol=0.03)


def test_export_leaves_a_foreign_file_alone(run, tmp_path, run_cli):
    (out := tmp_path / "theirs.onnx").write_text("mine")
    assert run_cli("export", run, "--out", out).exit_code == 2
    assert out.read_text() == "mine"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "not an ONNX file"),
        (lambda content: b"", "not an ONNX file"),
        (lambda content: b"<xml>foreign</xml>", "not an ONNX file"),
        (lambda content: content.replace(b"\x04iadg", b"\x04else"), "not an iadg model"),
        (lambda content: content.replace(b'"format_version": 3', b'"format_version": 4'), "upgrade iadg"),
        (lambda content: content.replace(b'"threshold": 0.5', b'"threshold": NaN'), "damaged iadg metadata"),
        (lambda content: content.replace(b'"brightness"', b'["brightne"]'), "damaged iadg metadata"),
        (lambda content: content.replace(b"[1.3]", b"[   ]"), "damaged iadg metadata"),
    ],
)
def test_a_bad_model_file_gets_one_line(tiny_model, tmp_path, run_cli, spoil, message):
    (path := tmp_path / "bad.onnx").write_bytes(spoil(tiny_model.read_bytes()))
    result = run_cli("predict", path, "--model", path)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr


def test_model_info_survives_its_json(run):
    info = iadg.load(run).info
    assert ModelInfo.from_json(info.to_json(), run) == info
