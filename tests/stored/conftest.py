import cv2
import pytest


def averaged(pixels, step):
    rows, columns = pixels.shape[0] // step, pixels.shape[1] // step
    return cv2.resize(pixels[: step * rows, : step * columns], (columns, rows), interpolation=cv2.INTER_AREA)


def halved(pixels, width, height):
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = averaged(pixels, 2)
    return pixels


def shrink(pixels, width, height):
    return cv2.resize(halved(pixels, width, height), (width, height), interpolation=cv2.INTER_LINEAR)


@pytest.fixture
def earlier_resampler(monkeypatch):
    """Resizes with OpenCV, as the versions that wrote these files did, so that their own figures hold."""
    for function, modules in {
        averaged: ("faces.crops", "faces.detect"),
        halved: ("faces.closeup", "faces.detect"),
        shrink: ("faces.blazeface", "faces.closeup", "faces.rules", "training.data.augment"),
    }.items():
        for module in modules:
            monkeypatch.setattr(f"iadg.{module}.{function.__name__}", function)
