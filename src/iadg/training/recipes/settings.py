"""The keys of a recipe that no method owns. The defaults are the paper's, and docs/train.md explains each."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from iadg.faces import MAX_CROP_SCALE, CropRule
from iadg.inference.modelfile import MAX_CROP_SIZE, MAX_CROP_VIEWS
from iadg.methods.settings import Count, Mark, Settings, Share, Weight

DEVICES = r"^(auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?)$"


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, int | float) else value


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


_Scale = Annotated[float, Field(ge=1, le=MAX_CROP_SCALE)]
_Crops = Annotated[
    tuple[_Scale, ...], Field(min_length=1, max_length=MAX_CROP_VIEWS), BeforeValidator(_listed)
]
_Device = Annotated[str, Field(pattern=DEVICES), BeforeValidator(_lowered)]
_Score = Annotated[float, Field(gt=0, lt=1)]


class OutputSettings(Settings):
    """What goes into the model file beside the weights."""

    name: Annotated[str, Mark.PUBLIC, Mark.TUNES, Mark.NO_EFFECT, Mark.FREE_ON_RESUME] = "paper"
    terms: Annotated[str, Mark.PUBLIC, Mark.TUNES] = ""
    threshold: Annotated[_Score | None, Mark.FREE_ON_RESUME] = None
    floor: Annotated[_Score | None, Mark.TUNES, Mark.NO_EFFECT, Mark.FREE_ON_RESUME] = None
    unsure: Annotated[tuple[Share, Share] | None, Mark.NO_EFFECT, Mark.FREE_ON_RESUME] = None
    int8: Annotated[bool, Mark.NO_EFFECT, Mark.FREE_ON_RESUME] = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.unsure and not self.unsure[0] < self.unsure[1]:
            raise ValueError("unsure is a lower score and then a higher one")
        return self


class DataSettings(Settings):
    """Which frames are trained on, and how each becomes an example."""

    image_size: Annotated[int, Field(ge=64, le=MAX_CROP_SIZE)] = 256
    crops: _Crops = (1.3,)
    view: Literal["box", "scene"] = "box"
    augment: bool = False
    simulate: Annotated[Share, Mark.TUNES] = 0.0
    augmented_copies: Count | None = None
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    val_fraction: Annotated[float, Field(ge=0, le=0.5), Mark.TUNES] = 0.2
    seed: Annotated[int, Field(ge=0, lt=2**32), Mark.TUNES] = 0

    @property
    def crop_rule(self) -> CropRule:
        return CropRule(self.crops, self.image_size, self.view)


class TeachingSettings(Settings):
    teacher: Annotated[str | None, Mark.FREE_ON_RESUME, Mark.NOT_INHERITED] = None
    """The file may move: a resumed run compares its content."""
    teacher_score_weight: Share = 0.5
    teacher_sample_rate: Share = 1.0
    teacher_features: Weight = 0.0


class ScheduleSettings(Settings):
    epochs: Annotated[Count, Mark.TUNES, Mark.FREE_ON_RESUME] = 50
    steps_per_epoch: Annotated[Count | None, Mark.TUNES] = None
    batch_size: Annotated[int, Field(ge=2, le=4096), Mark.TUNES] = 30
    lr: Annotated[float, Field(gt=0)] = 1e-4
    lr_step: Count | Literal["cosine"] = 10
    backbone_lr_scale: Annotated[float, Field(gt=0, le=100)] = 0.02
    weight_decay: Weight = 1e-5
    probe_weight_decay: Annotated[Weight, Mark.TUNES] = 0.5


class HardwareSettings(Settings):
    device: Annotated[_Device, Mark.PUBLIC, Mark.NO_EFFECT, Mark.FREE_ON_RESUME, Mark.NOT_INHERITED] = "auto"
    precision: Annotated[Literal["auto", "float32"], Mark.FREE_ON_RESUME] = "auto"
    compile: Annotated[bool | Literal["auto"], Mark.NO_EFFECT, Mark.FREE_ON_RESUME] = "auto"
