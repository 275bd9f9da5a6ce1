import runpy
import sys
from pathlib import Path

from made_media import encode_video, lifelike


def test_the_kiosk_opens_once_for_a_person_and_not_for_an_attack(
    portrait, tiny_model, tmp_path, monkeypatch, capsys
):
    person = lifelike([portrait[:256, 96:352]] * 8, 4)
    (video := tmp_path / "door.mp4").write_bytes(encode_video(person + [p // 2 for p in person[:5]], rate=4))
    monkeypatch.setattr(sys, "argv", ["kiosk.py", str(video), "--model", str(tiny_model)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/kiosk.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if "door" in line] == ["door opened for person 1"]
    assert (lines.count("Welcome"), lines[-1]) == (1, "Please use your badge")
