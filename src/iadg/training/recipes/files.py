"""Recipes as text: the packaged ones, a user's YAML, and `--set`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from iadg.errors import UsageError
from iadg.files import StrPath

PACKAGED = Path(__file__).parent
TUNE = "tune"

_MAX_BYTES = 2**16


def read_layers(source: StrPath) -> list[dict[str, Any]]:
    """The keys of each `base` in turn, and last the recipe's own."""
    keys = _read(source)
    base = keys.pop("base", "")
    return [*(read_layers(base) if base else ()), keys]


def is_packaged(source: StrPath) -> bool:
    """Whether `source` names one of iadg's own recipes, and not a user's file."""
    return str(source).lower() in _packaged()


def is_finetuning_recipe(source: StrPath) -> bool:
    """Whether the recipe is `tune`, or is based on it."""
    return TUNE in (str(source).lower(), _read(source).get("base", "").lower())


def parse_overrides(pairs: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, each value read as YAML."""
    overrides = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--set {pair}: write KEY=VALUE")
        overrides[_key(key)] = _parse(value, f"--set {pair}")
    return overrides


def _read(source: StrPath) -> dict[str, Any]:
    path = _packaged().get(str(source).lower(), Path(source))
    if not path.is_file():
        raise UsageError(
            f"{source} is neither a file nor one of the recipes {', '.join(_packaged())}; "
            "`benchmark` also takes lbp and shortcuts"
        )
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path}: larger than the limit of {_MAX_BYTES >> 10} kB for a recipe")
    content = _parse(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise UsageError(f"{path}: a recipe is lines of `key: value`")
    settings = {"name": path.stem} | {_key(key): value for key, value in content.items()}
    base = settings.get("base", "")
    if not isinstance(base, str) or (base and base.lower() not in _packaged()):
        raise UsageError(f"{path}: base must be one of {', '.join(_packaged())}")
    return settings


def _packaged() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PACKAGED.glob("*.yaml"))}


def _key(text: object) -> str:
    return str(text).strip().lower().replace("-", "_")


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # ValueError: a date such as 2020-13-01
        raise UsageError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from None
