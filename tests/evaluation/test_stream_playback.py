import json

import av
import numpy as np
import pytest
from made_media import lifelike

from iadg.faces import Box
from iadg.faces.blazeface import Candidate
from iadg.faces.selection import Sighting


def write_video(path, portrait, brightness):
    """Five frames a second of a face that sways. Brightness 0 has no face."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as output:
        stream = output.add_stream("mjpeg", 5, width=128, height=128, pix_fmt="yuvj420p")
        for pixels in lifelike(
            [(portrait[56:184, 160:288] * level).astype(np.uint8) for level in brightness], 5
        ):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())


def test_videos_are_played_through_a_stream(recordings, portrait, tiny_model, run_cli, tmp_path, monkeypatch):
    face = [Sighting(Candidate(Box(24, 24, 80, 80), 1, 0))]
    monkeypatch.setattr("iadg.inference.frame.sight_faces", lambda pixels, _: face * int(pixels.std() > 5))
    data, out = recordings({"live/picture.png": 1}), tmp_path / "out"
    options = "--out", out, "--model", tiny_model, "--stream"
    assert "needs videos" in run_cli("evaluate", data, *options).stderr
    for name, brightness in {
        "live/late.avi": [0] * 5 + [1] * 10,
        "live/brief.avi": [1] * 3,
        "spoof/plain.avi": [0.4] * 10,
        "spoof/lucky.avi": [1] * 7 + [0.4] * 8,
    }.items():
        write_video(data / name, portrait, brightness)
    (data / "spoof/player.ts").write_text("export const frames: number[] = [];\n")

    result = run_cli("evaluate", data, *options)
    summary = json.loads((out / "metrics.json").read_text())
    live, spoof = summary["stream"]["live"], summary["stream"]["spoof"]
    assert (result.exit_code, summary["bpcer"], summary["apcer"]) == (0, 0.5, 0.5)
    assert (live["videos"], live["undecided"], live["ever_spoof"]) == (2, 0.5, 0)
    assert (live["median_decision_seconds"], live["time_undecided"]) == pytest.approx((1, 8 / 13))
    assert (spoof["ever_live"], spoof["ever_spoof"], spoof["reversals"], spoof["undecided"]) == (0.5, 1, 1, 0)
    assert "1 were left out" in summary["notes"][0]
    for text in (result.stdout, (out / "report.html").read_text("utf-8")):
        assert all(words in text for words in ("Time to a decision", "1.00 s", "played through a stream"))
    assert all(name in (out / "mistakes.csv").read_text() for name in ("lucky.avi", "undecided to the end"))


@pytest.mark.parametrize(
    ("files", "words"),
    [(["a.bmp", "b.bmp"], "2 live pictures\n"), (["a/1.bmp", "a/2.bmp"], "1 live clips\n")],
)
def test_pictures_are_not_called_videos(recordings, tiny_model, run_cli, tmp_path, files, words):
    data = recordings({f"live/{name}": 1 - place / 20 for place, name in enumerate(files)})
    printed = run_cli(
        "evaluate", data, "--out", tmp_path / "out", "--model", tiny_model, "--level", "video"
    ).stdout
    assert (words in printed, "video" in printed.partition("Report:")[0]) == (True, False)
