import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iadg.errors import IadgError
from iadg.experiments.released.importing import CROPS
from iadg.faces import Box, CropRule, Patch, crop, find_faces
from iadg.faces.mesh import five_landmarks
from iadg.faces.rules import landmark_window
from iadg.inference.modelfile import ModelInfo

# Read off the portrait: eyes, nose tip and mouth corners.
LANDMARKS = np.array([(204, 101), (247, 104), (224, 127), (202, 140), (245, 143)])


def test_the_landmark_crop_of_the_portrait(portrait):
    patch = Patch(portrait, find_faces(portrait)[0])
    found = five_landmarks(patch)
    assert np.abs(found - LANDMARKS).max() < 5
    expected = cv2.resize(portrait[landmark_window(found, 1.7)], (256, 256))
    assert np.abs(crop(patch, CROPS["landmarks"]).astype(int) - expected).max() <= 1


def test_the_square_grows_from_the_top_left_and_stops_at_the_border():
    wide = np.array([(100.9, 50.9), (150.2, 51), (125, 60), (105, 70), (145, 70)])
    assert landmark_window(wide, 1.7) == (slice(33, 117), slice(83, 167))
    assert landmark_window(wide - (95, 45), 1.7) == (slice(0, 72), slice(0, 72))


@given(st.integers(1, 2000))
def test_the_margin_is_that_of_the_authors_setting(side):
    rows, _ = landmark_window(np.array([(1000, 1000), (1000 + side, 1000)]), *CROPS["landmarks"].scales)
    assert 1000 - rows.start == int(side * 0.7 / 2)


def test_without_a_face_the_landmark_crop_is_black():
    patch = Patch(np.full((200, 200, 3), 128, np.uint8), Box(60, 60, 80, 80))
    assert np.array_equal(crop(patch, CROPS["landmarks"]), np.zeros((256, 256, 3)))


def test_no_crop_is_the_whole_frame_only_within_three_face_boxes(rng):
    frame = rng.integers(0, 256, (240, 320, 3), np.uint8)
    for box, part in ((Box(100, 60, 110, 110), frame), (Box(100, 60, 50, 50), frame[10:160, 50:200])):
        view = crop(Patch.cut(frame, box), CROPS["none"]).astype(int)
        assert np.abs(view - cv2.resize(part, (256, 256))).max() <= 1  # Pillow and OpenCV round differently


def test_the_kind_of_crop_in_a_model_file():
    def read(threshold=0.5, **kind):
        fields = {"format_version": 1, "crop": {"scales": [1.3], "size": 64, **kind}, "threshold": threshold}
        return ModelInfo.from_json(json.dumps(fields), Path("model.onnx")).crop

    assert read() == CropRule((1.3,), 64, "box")
    assert read(kind="landmarks") == CropRule((1.3,), 64, "landmarks")
    with pytest.raises(IadgError, match="upgrade iadg"):
        read(kind="aligned")
    with pytest.raises(IadgError, match="threshold 0"):
        read(0, kind="landmarks")
