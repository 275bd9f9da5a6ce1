import json
from dataclasses import replace
from pathlib import Path

import pytest

import iadg
from iadg.errors import IadgError, UsageError
from iadg.faces import CropRule
from iadg.inference.modelfile import ModelInfo


def opened(version, crop, **fields):
    text = json.dumps({"format_version": version, "crop": crop | {"size": 64}, "threshold": 0.5, **fields})
    return ModelInfo.from_json(text, Path("model.onnx"))


@pytest.mark.parametrize(
    ("version", "crop", "room"),
    [
        (1, {"scales": [1.3]}, 0),
        (1, {"scales": [1.3, 2.7]}, 0),
        (2, {"scales": [4.5], "kind": "scene"}, 1.5),
        (2, {"scales": [1.3], "kind": "scene"}, 0),
        (2, {"scales": [3.2], "kind": "landmarks"}, 0),
    ],
)
def test_an_older_file_gets_the_room_that_its_crop_needs(version, crop, room):
    assert opened(version, crop).room == room


def test_a_stated_room_is_kept_and_a_wrong_one_is_refused(tiny_model):
    wide = ModelInfo(CropRule((4.5,), 64, "scene"), 0.5)
    assert wide.room == 1.5
    for room in (0, 2.0):
        assert ModelInfo.from_json(replace(wide, room=room).to_json(), tiny_model).room == room
    assert iadg.load(tiny_model, room=2).info.room == 2
    for room in (-1, float("inf"), "1.5"):
        with pytest.raises(UsageError, match="room"):
            iadg.load(tiny_model, room=room)
        with pytest.raises(IadgError, match="damaged"):
            opened(3, {"scales": [4.5], "kind": "scene"}, room=room)


def test_the_info_prints_in_a_few_lines():
    info = ModelInfo(CropRule((4.5,), 64), 0.5, provenance={"files": ["0" * 64] * 500}, spread=("0" * 9000,))
    assert len(str(info)) < 300
