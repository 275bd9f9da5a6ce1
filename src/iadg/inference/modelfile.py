"""The model file: an ONNX graph from uint8 crops to scores, with everything else in its metadata."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from iadg.errors import IadgError, UsageError
from iadg.faces import CROP_KINDS, MAX_CROP_SCALE, NEAR_SCALE, CropRule
from iadg.files import StrPath, check_format, write_whole
from iadg.migrations.model_file import upgraded_metadata

FORMAT_VERSION = 3
METADATA_KEY = "iadg"
BUNDLED = {name: Path(__file__).with_name("models") / f"{name}.onnx" for name in ("default", "open")}
STAGE_PREFIXES = ("first/", "second/")
FILTER_OUTPUT = "filtered"
"""A second stage may have a tensor of this name: the chance that a background filter was used."""
MAX_CROP_SIZE, MAX_CROP_VIEWS = 1024, 16
_MAX_BYTES = 2**31  # protobuf's
_WIDE_CROP_ROOM = 1.5


def default_room(crop: CropRule) -> float:
    """The `room` of a model that states none.

    A model with a wide crop tells an attack by what surrounds the face, such as a phone's edge, so it needs
    some of that in view. A model with a narrow crop never sees it, and has no limit.
    """
    is_wide = crop.kind == "patch" or (crop.kind != "landmarks" and max(crop.scales, default=0) >= NEAR_SCALE)
    return _WIDE_CROP_ROOM if is_wide else 0.0


@dataclass(frozen=True)
class ModelInfo:
    """What a model file says about its network. `model.info` is one."""

    crop: CropRule
    """How the network's input is cut from a picture."""
    threshold: float
    """The lowest score that is live."""
    threshold_source: str = ""
    name: str = ""
    terms: str = field(default="", repr=False)
    """What the weights may be used for."""
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    """How the network was trained, and on what."""
    precision: str = "float32"
    """How the graph computes: `float32` (which may run as bfloat16) or `int8`."""
    unsure: tuple[float, float] | None = None
    """With two stages: the first one's scores between which the second decides."""
    spread: tuple[str, ...] = field(default=(), repr=False)
    """For each stage, what fine-tuning needs to know of its training data."""
    floor: float | None = None
    """The lowest threshold that live recordings alone may set. None where the file states none."""
    room: float = math.nan
    """The least view in which a face is accepted: the root of the frame's area around it, in face widths.

    0 is no limit. Left out, it becomes `default_room(crop)`.
    """

    def __post_init__(self) -> None:
        if math.isnan(self.room):
            object.__setattr__(self, "room", default_room(self.crop))

    def to_json(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if (name, value) != ("floor", None)}
        return json.dumps({"format_version": FORMAT_VERSION, **fields}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, path: Path) -> ModelInfo:
        try:
            fields = json.loads(text)
            check_format(path, version := fields.pop("format_version"), FORMAT_VERSION)
            fields = upgraded_metadata(fields, version)
            rule = fields.pop("crop")
            if (kind := rule["kind"]) not in CROP_KINDS:
                raise IadgError(f"{path} has a kind of crop that this iadg does not know: upgrade iadg")
            if fields.get("unsure") is not None:
                low, high = fields["unsure"]
                fields["unsure"] = float(low), float(high)
            fields["spread"] = tuple(fields.get("spread", ()))
            info = cls(CropRule(tuple(map(float, rule["scales"])), int(rule["size"]), kind), **fields)
            if kind == "landmarks" and info.threshold == 0:
                raise IadgError(f"{path} has the threshold 0, which would accept faces without landmarks")
            # A threshold just above 1 is a model calibrated to accept nothing.
            sound = 0 <= info.threshold < 1.001 and 0 < info.crop.size <= MAX_CROP_SIZE
            sound &= info.floor is None or 0 <= info.floor <= 1
            sound &= 0 <= info.room < math.inf
            sound &= 0 < len(info.crop.scales) <= MAX_CROP_VIEWS
            sound &= all(0 < scale <= MAX_CROP_SCALE for scale in info.crop.scales)
            texts = info.threshold_source, info.name, info.terms, info.precision, *info.spread
            if sound and all(isinstance(text, str) for text in texts) and isinstance(info.provenance, dict):
                return info
        except ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError:
            pass
        raise IadgError(f"{path} has damaged iadg metadata")


def model_path(model: StrPath | None) -> Path:
    """The file that MODEL names: itself, a run folder's `model.onnx`, or else a bundled one."""
    path = BUNDLED["default"] if model is None else Path(model)
    if not path.exists():
        path = BUNDLED.get(str(path).lower(), path)
    if path.is_dir():
        if not (path / "model.onnx").is_file():
            raise UsageError(
                f"{path} holds no model.onnx; `iadg export` writes one, and --resume ends a stopped run"
            )
        path /= "model.onnx"
    if not path.is_file():
        raise UsageError(f"{path}: no such model file or run folder; the bundled models are default and open")
    if path.stat().st_size >= _MAX_BYTES:
        raise IadgError(f"{path}: larger than the limit of 2 GB for an ONNX file")
    return path


def check_writable(path: StrPath) -> None:
    """Refuses a destination that holds anything but an iadg model."""
    import onnx
    from google.protobuf.message import DecodeError

    path = Path(path)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UsageError(f"{path}: name a file that ends in .onnx")
    if path.exists():
        try:
            keys = [entry.key for entry in onnx.load_model_from_string(path.read_bytes()).metadata_props]
        except DecodeError:
            keys = []
        if METADATA_KEY not in keys:
            raise UsageError(f"{path} exists and is not an iadg model; choose another name")


def write_model(graph: bytes, info: ModelInfo, path: StrPath) -> None:
    import onnx

    model = onnx.load_model_from_string(graph)
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_whole(Path(path), model.SerializeToString())
