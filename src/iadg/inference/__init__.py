"""The model file, and the way from a picture, a video or a camera's frames to a verdict."""

from iadg.inference.check.check import Check
from iadg.inference.check.step import Step
from iadg.inference.model import Model
from iadg.inference.results import Face, Result
from iadg.inference.stream.stream import Person, Stream

__all__ = ["Check", "Face", "Model", "Person", "Result", "Step", "Stream"]
