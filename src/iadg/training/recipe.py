"""Recipes: every setting of a run, checked."""

import difflib
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from iadg.errors import UsageError
from iadg.faces import MAX_CROP_SCALE, CropRule
from iadg.files import StrPath
from iadg.inference.modelfile import MAX_CROP_SIZE, MAX_CROP_VIEWS

PACKAGED = Path(__file__).with_name("recipes")
TUNE = "tune"

DEVICES = r"^(auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?)$"

_MAX_BYTES = 2**16
_SWITCHES = {"augment", "compile", "int8"}
_FREE_TEXT = {"name", "terms", "backbone", "weights", "teacher"}

Count = Annotated[int, Field(ge=1, le=10**6)]
Scale = Annotated[float, Field(ge=1, le=MAX_CROP_SCALE)]
Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel):
    """The defaults are the paper's. docs/train.md explains each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str = "paper"
    terms: str = ""

    backbone: str = "paper"
    weights: str = "hub"
    tuning: Literal["frozen", "lora", "full"] = "frozen"
    blocks: Count | None = None
    tuned_blocks: Count | None = None
    trunk_pace: Annotated[float, Field(gt=0, le=100)] = 0.02
    batch_norm: Literal["frozen", "learnt"] = "frozen"
    summary: Literal["both", "mean"] = "both"
    probe_share: Share = 0.0
    probe_decay: Annotated[float, Field(ge=0)] = 0.5
    width: Annotated[float, Field(gt=0, le=4)] = 1.0
    image_size: Annotated[int, Field(ge=64, le=MAX_CROP_SIZE)] = 256
    crops: Annotated[tuple[Scale, ...], Field(min_length=1, max_length=MAX_CROP_VIEWS)] = (1.3,)
    view: Literal["box", "scene"] = "box"

    kernel: Literal["dkg", "static", "dynamic", "none"] = "dkg"
    style: Literal["csa", "mixstyle", "ssa", "shm", "none"] = "csa"
    whitening: Literal["aiaw", "iw", "giw", "isw", "none"] = "aiaw"
    arrangement: Literal["paper", "released"] = "paper"
    alignment: Literal["none", "ssdg"] = "none"
    bank_size: Annotated[int, Field(ge=1, le=4096)] = 64
    k_live: Share = 0.003
    k_spoof: Share = 0.0006
    depth_weight: Annotated[float, Field(ge=0)] = 0.1

    augment: bool = False
    simulate: Share = 0.0
    variants: Count | None = None
    teacher: str | None = None
    teacher_share: Share = 0.5
    teacher_rate: Share = 1.0
    teacher_features: Annotated[float, Field(ge=0)] = 0.0
    unsure: tuple[Share, Share] | None = None

    epochs: Count = 50
    steps_per_epoch: Count | None = None
    batch_size: Annotated[int, Field(ge=2, le=4096)] = 30
    lr: Annotated[float, Field(gt=0)] = 1e-4
    lr_step: Count | Literal["cosine"] = 10
    weight_decay: Annotated[float, Field(ge=0)] = 1e-5
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    val_fraction: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    device: Annotated[str, Field(pattern=DEVICES)] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    compile: bool | Literal["auto"] = "auto"
    int8: bool = False

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, field: ValidationInfo) -> Any:
        if isinstance(value, bool) and field.field_name not in _SWITCHES:
            raise ValueError("this is not a yes-or-no setting")
        if isinstance(value, str) and field.field_name not in _FREE_TEXT:
            return value.lower()
        return (value,) if field.field_name == "crops" and isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.whitening in ("aiaw", "isw") and self.style == "none":
            raise ValueError(
                f"{self.whitening} compares two styles, so with style=none set whitening=none too"
            )
        if self.probe_share == 1 and (self.arrangement, self.alignment) != ("paper", "none"):
            raise ValueError("probe_share=1 leaves out the heads that `released` and `ssdg` work on")
        if self.backbone == "paper" and self.image_size % 8:
            raise ValueError("image_size must be a multiple of 8")
        if self.backbone == "paper" and (self.probe_share or self.blocks):
            raise ValueError("probe_share and blocks need a timm backbone")
        if self.teacher and self.teacher_features and not self.probe_share:
            raise ValueError("teacher_features are learnt by the probe's input, so set probe_share too")
        if self.unsure and not self.unsure[0] < self.unsure[1]:
            raise ValueError("unsure is a lower score and then a higher one")
        if self.tuned_blocks and self.tuning != "full":
            raise ValueError("tuned_blocks goes with tuning=full")
        return self

    @property
    def crop_rule(self) -> CropRule:
        return CropRule(self.crops, self.image_size, self.view)

    @property
    def tunable(self) -> bool:
        """Whether its model file can be fine-tuned: a probe alone decides, on one view of scenes."""
        return self.probe_share == 1 and len(self.crops) == 1 and self.simulate > 0

    @property
    def learns_depth(self) -> bool:
        return self.depth_weight > 0 and self.probe_share < 1

    @property
    def couples_samples(self) -> bool:
        """Whether a sample's loss depends on the others in its batch."""
        methods = (
            self.style in ("mixstyle", "ssa") or self.arrangement == "released" or self.alignment == "ssdg"
        )
        return methods or self.batch_norm == "learnt"

    def check_sources(self, count: int) -> None:
        if self.alignment == "ssdg" and count < 2:
            raise UsageError("SSDG aligns source datasets with each other, so it needs at least two")

    def to_yaml(self, keys: set[str] | None = None, **first: str) -> str:
        settings = first | self.model_dump(mode="json", include=keys)
        return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None if keys is None else False)


def load_recipe(source: StrPath = "paper", overrides: Mapping[str, Any] | None = None) -> Recipe:
    """`source` is a packaged recipe's name or a YAML file, which may name another as its `base`."""
    settings = _settings(source) | dict(overrides or {})
    check_keys(settings, source)
    try:
        return Recipe(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        # reprlib, since a few lines of YAML aliases can stand for billions of values.
        where = "".join(f"{key}={reprlib.repr(settings[str(key)]):.60}: " for key in first["loc"][:1])
        raise UsageError(f"recipe {source}: {where}{first['msg'].removeprefix('Value error, ')}") from None


def starts_from_a_file(source: StrPath) -> bool:
    """Whether the recipe is `tune`, or is based on it."""
    return TUNE in (str(source).lower(), _read(source).get("base", "").lower())


def check_keys(settings: Mapping[str, Any], source: StrPath) -> None:
    for key in settings.keys() - Recipe.model_fields.keys():
        nearest = difflib.get_close_matches(key, Recipe.model_fields, n=1, cutoff=0)[0]
        raise UsageError(f"recipe {source}: unknown key `{key}`; did you mean `{nearest}`?")


def parse_overrides(pairs: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, each value read as YAML."""
    overrides = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--set {pair}: write KEY=VALUE")
        overrides[_key(key)] = _parse(value, f"--set {pair}")
    return overrides


def _settings(source: StrPath) -> dict[str, Any]:
    settings = _read(source)
    base = settings.pop("base", "")
    return _settings(base) | settings if base else settings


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
