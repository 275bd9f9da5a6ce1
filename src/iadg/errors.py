"""Failures that are the input's fault. Each message is one line that names the cause."""

import re
from importlib.util import find_spec

# Control codes, direction overrides, and the bytes of a file name that are not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_EXTRA_MODULES = {
    "train": ("torch", "timm", "cv2", "matplotlib", "nncf", "onnxscript", "skimage", "distributed"),
    "serve": ("fastapi", "uvicorn", "prometheus_client", "python_multipart", "nacl", "redis", "websockets"),
}


class IadgError(Exception):
    """Some input failed. Commands exit with status 1."""


class UsageError(IadgError):
    """The request itself is wrong. Commands exit with status 2."""


def printable(text: str) -> str:
    """Users' text with its control characters escaped, so that it cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def require_extra(extra: str) -> None:
    if not all(find_spec(module) for module in _EXTRA_MODULES[extra]):
        raise UsageError(f'this needs the `{extra}` extra: run pip install ".[{extra}]" in the iadg checkout')
