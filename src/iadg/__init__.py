"""Face anti-spoofing with Instance-Aware Domain Generalization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from iadg.errors import IadgError

if TYPE_CHECKING:
    from iadg.inference import Check, Face, Model, Person, Result, Step, Stream
    from iadg.loading import load

__all__ = ["Check", "Face", "IadgError", "Model", "Person", "Result", "Step", "Stream", "load"]


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that `iadg --help` loads no runtime.
    if name in __all__:
        return getattr(import_module("iadg.loading" if name == "load" else "iadg.inference"), name)
    raise AttributeError(f"module 'iadg' has no attribute {name!r}")
