"""Typed groups of a recipe's keys. What the rest of iadg must know of a key is marked on the key itself."""

from enum import Enum, auto
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

Count = Annotated[int, Field(ge=1, le=10**6)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0)]


class Mark(Enum):
    """Says how a key may be treated, as in `Annotated[int, Mark.FREE_ON_RESUME]`. No mark is always safe."""

    NO_EFFECT = auto()
    """It has no bearing on a benchmark's scores, so runs that differ only in it are one run."""
    FREE_ON_RESUME = auto()
    """It may change when a run is resumed."""
    AFTER_BACKBONE = auto()
    """It changes neither the examples nor a frozen backbone's features, so runs may share those."""
    TUNES = auto()
    """It may be set when a model file is fine-tuned."""
    NOT_INHERITED = auto()
    """`--from RUN` does not take it over."""
    PUBLIC = auto()
    """Free text that goes into the model file. Other text may be a local path, and stays out."""


class Settings(BaseModel):
    """A group of recipe keys, as a frozen pydantic model. A method subclasses it to declare its own keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def marked(cls, mark: Mark) -> set[str]:
        return {key for key, field in cls.model_fields.items() if mark in field.metadata}

    @classmethod
    def takes(cls, key: str, kind: type | tuple[type, ...]) -> bool:
        return _allows(cls.model_fields[key].annotation, kind)

    @classmethod
    def is_free_text(cls, key: str) -> bool:
        return cls.takes(key, (str, PurePath))

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, field: ValidationInfo) -> Any:
        key = str(field.field_name)
        if isinstance(value, bool) and not cls.takes(key, bool):
            raise ValueError("this is not a yes-or-no setting")
        is_choice = isinstance(value, str) and not cls.is_free_text(key)
        return (
            value.lower() if is_choice and value not in get_args(cls.model_fields[key].annotation) else value
        )


def _allows(annotation: Any, kind: type | tuple[type, ...]) -> bool:
    if get_origin(annotation) is None:
        return isinstance(annotation, type) and issubclass(annotation, kind)
    return any(_allows(part, kind) for part in get_args(annotation))


class NetworkSettings(Settings):
    """The backbone and the size of the heads, which every method is given alike."""

    backbone: Annotated[str, Mark.PUBLIC] = "paper"
    weights: Annotated[str, Mark.FREE_ON_RESUME] = "hub"
    tuning: Literal["frozen", "lora", "full"] = "frozen"
    blocks: Count | None = None
    tuned_blocks: Count | None = None
    batch_norm: Literal["frozen", "learnt"] = "frozen"
    probe_input: Literal["both", "mean"] = "both"
    probe_share: Share = 0.0
    width: Annotated[float, Field(gt=0, le=4)] = 1.0
    kernel: Annotated[Literal["dkg", "static", "dynamic", "none"], Mark.AFTER_BACKBONE] = "dkg"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.backbone == "paper" and (self.probe_share or self.blocks):
            raise ValueError("probe_share and blocks need a timm backbone")
        if self.tuned_blocks and self.tuning != "full":
            raise ValueError("tuned_blocks goes with tuning=full")
        return self
