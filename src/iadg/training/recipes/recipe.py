"""A recipe: every setting of a run, checked. Files and `--set` name its keys without their groups."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from iadg.errors import UsageError
from iadg.faces import CropRule
from iadg.files import StrPath
from iadg.methods import METHODS, Mark, Method, Settings
from iadg.methods.settings import NetworkSettings
from iadg.plugins import Plugin, plugin_behind
from iadg.training.backbone_registry import BACKBONES
from iadg.training.recipes.files import PACKAGED, TUNE, parse_overrides, read_layers, starts_from_a_file
from iadg.training.recipes.settings import (
    DataSettings,
    HardwareSettings,
    OutputSettings,
    ScheduleSettings,
    TeachingSettings,
)

__all__ = ["PACKAGED", "TUNE", "Recipe", "check_keys", "load_recipe", "parse_overrides", "starts_from_a_file"]

_DEFAULT_METHOD = "iadg"


@dataclass(frozen=True)
class Recipe:
    """`recipe.lr` reads a key from whichever group has it, and `dict(recipe)` gives them all."""

    output: OutputSettings
    network: NetworkSettings
    data: DataSettings
    teaching: TeachingSettings
    schedule: ScheduleSettings
    hardware: HardwareSettings
    method: str
    method_settings: Settings
    method_class: type[Method] = field(compare=False, repr=False)
    plugins: tuple[Plugin, ...]
    """Those that its method and its backbone come from."""

    SHARED: ClassVar[dict[str, type[Settings]]] = {
        "output": OutputSettings,
        "network": NetworkSettings,
        "data": DataSettings,
        "teaching": TeachingSettings,
        "schedule": ScheduleSettings,
        "hardware": HardwareSettings,
    }

    @classmethod
    def of(cls, *layers: Mapping[str, Any], source: StrPath = "", lenient: bool = False) -> Recipe:
        """Later layers of keys override earlier ones. `lenient` passes over the keys of other methods."""
        try:
            keys = _merged(layers, lenient)
            method = METHODS[keys["method"]]
            groups = {name: _group(kind, keys) for name, kind in cls.SHARED.items()}
            lineage = [vars(kind)["name"] for kind in reversed(method.__mro__) if "name" in vars(kind)]
            origins = [plugin_behind(METHODS, name) for name in lineage]
            origins.append(plugin_behind(BACKBONES, groups["network"].backbone))
            return cls(
                **groups,
                method=method.name,
                method_settings=_group(method.Settings, keys),
                method_class=method,
                plugins=tuple(dict.fromkeys(plugin for plugin in origins if plugin)),
            )
        except ValueError as error:
            raise UsageError(f"recipe {source}: {error}" if source else str(error)) from None

    def __post_init__(self) -> None:
        if self.network.backbone == "paper" and self.data.image_size % 8:
            raise ValueError("image_size must be a multiple of 8")
        if self.teaching.teacher and self.teaching.teacher_features and not self.network.probe_share:
            raise ValueError("teacher_features are learnt by the probe's input, so set probe_share too")
        self.method_class.check(self.network, self.method_settings)

    def changed(self, **keys: Any) -> Recipe:
        return Recipe.of(dict(self), keys)

    @property
    def groups(self) -> list[Settings]:
        return [*(getattr(self, name) for name in self.SHARED), self.method_settings]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        yield "method", self.method
        for group in self.groups:
            yield from group

    def __getattr__(self, key: str) -> Any:
        for group in vars(self).values():
            if isinstance(group, Settings) and key in type(group).model_fields:
                return getattr(group, key)
        raise AttributeError(f"a recipe has no `{key}`")

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker may not have run the plugins yet, so their classes cannot be pickled by name."""
        return _with_plugins, (self.as_json(), self.plugins)

    def marked(self, mark: Mark) -> set[str]:
        return {key for group in self.groups for key in group.marked(mark)}

    def as_json(self, without: Mark | None = None) -> dict[str, Any]:
        keys = {"method": self.method}
        for group in self.groups:
            keys |= group.model_dump(mode="json", exclude=group.marked(without) if without else None)
        return keys

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.as_json(), sort_keys=False, default_flow_style=None)

    def public_keys(self) -> dict[str, Any]:
        """For the model file: without any text that may be a path."""
        text = {key for group in self.groups for key, _ in group if group.is_free_text(key)}
        private = text - self.marked(Mark.PUBLIC)
        return {key: value for key, value in self.as_json().items() if key not in private}

    def unused_additions(self) -> set[str]:
        """Keys that leave the run as it was before they existed."""
        added = self.marked(Mark.ADDED)
        if not self.data.simulate:
            added |= self.marked(Mark.ADDED_WITH_SCENES)
        defaults = {key: info.default for g in self.groups for key, info in type(g).model_fields.items()}
        return {key for key, value in self if key in added and value == defaults[key]}

    def deciding_keys(self) -> dict[str, Any]:
        """All that bears on a benchmark's scores, spelt as it always was, so that runs keep their folders."""
        keys, unused = self.as_json(without=Mark.NO_EFFECT), self.unused_additions()
        if self.method_class.formerly:
            keys |= self.method_class.formerly
            del keys["method"]
        if self.plugins:
            keys["plugins"] = [plugin.digest for plugin in self.plugins]
        return {key: value for key, value in keys.items() if key not in unused}

    @property
    def crop_rule(self) -> CropRule:
        return self.data.crop_rule

    @property
    def tunable(self) -> bool:
        """Whether its model file can be fine-tuned: a probe alone decides, on one view of scenes."""
        return self.network.probe_share == 1 and len(self.data.crops) == 1 and self.data.simulate > 0

    @property
    def needs_depth(self) -> bool:
        return self.method_class.needs_depth(self.network, self.method_settings)

    def check_sources(self, count: int) -> None:
        if self.method_class.needs_domains and count < 2:
            raise UsageError(f"method={self.method} compares source datasets, so it needs at least two")


def load_recipe(
    source: StrPath = "paper", overrides: Mapping[str, Any] | None = None, *, lenient: bool = False
) -> Recipe:
    """`source` is a packaged recipe's name or a YAML file, which may name another as its `base`.

    With `lenient`, for overrides that several recipes share, those of other methods are passed over.
    """
    written = _merged_or_refused(read_layers(source), source)
    check_keys(overrides or {}, f"{source} with --set")
    return Recipe.of(written, overrides or {}, source=source, lenient=lenient)


def known_keys() -> set[str]:
    """Those of every registered method too."""
    return _shared_keys().union(*(method.Settings.model_fields for method in METHODS.values()))


def check_keys(keys: Mapping[str, Any], source: StrPath) -> None:
    _merged_or_refused([keys], source, lenient=True)


def _merged_or_refused(
    layers: Iterable[Mapping[str, Any]], source: StrPath, lenient: bool = False
) -> dict[str, Any]:
    try:
        return _merged(layers, lenient)
    except ValueError as error:
        raise UsageError(f"recipe {source}: {error}") from None


def _merged(layers: Iterable[Mapping[str, Any]], lenient: bool) -> dict[str, Any]:
    """A layer that chooses another method leaves the settings of the earlier one behind."""
    keys: dict[str, Any] = {"method": _DEFAULT_METHOD}
    for layer in map(_respelt, layers):
        method = _method_named(layer.get("method", keys["method"]))
        own = _shared_keys() | method.Settings.model_fields.keys()
        for key in sorted(layer.keys() - own):
            if key not in known_keys():
                nearest = difflib.get_close_matches(key, own, n=1, cutoff=0)[0]
                raise ValueError(f"unknown key `{key}`; did you mean `{nearest}`?")
            if not lenient:
                raise ValueError(f"`{key}` is not a setting of method={method.name}")
        keys = {key: value for key, value in (keys | layer).items() if key in own} | {"method": method.name}
    return keys


def _respelt(layer: Mapping[str, Any]) -> dict[str, Any]:
    for method in METHODS.values():
        former = method.formerly
        if former and all(isinstance(layer.get(k), str) and layer[k].lower() == former[k] for k in former):
            return {"method": method.name} | {key: layer[key] for key in layer if key not in former}
    return dict(layer)


def _method_named(name: object) -> type[Method]:
    method = METHODS.get(name.lower()) if isinstance(name, str) else None
    if method is None:
        raise ValueError(
            f"method={reprlib.repr(name):.60} is not one of {', '.join(METHODS)}; add your own with --plugin"
        )
    for key in method.Settings.model_fields.keys() & {*_shared_keys(), "base"}:
        raise ValueError(f"every recipe has the key `{key}`, so method={method.name} must rename its own")
    return method


def _shared_keys() -> set[str]:
    return {"method"}.union(*(kind.model_fields for kind in Recipe.SHARED.values()))


def _group(kind: type[Settings], keys: Mapping[str, Any]) -> Any:
    try:
        return kind(**{key: keys[key] for key in kind.model_fields if key in keys})
    except ValidationError as error:
        first = error.errors()[0]
        # reprlib, since a few lines of YAML aliases can stand for billions of values.
        where = "".join(f"{key}={reprlib.repr(keys.get(str(key))):.60}: " for key in first["loc"][:1])
        raise ValueError(where + first["msg"].removeprefix("Value error, ")) from None


def _with_plugins(keys: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> Recipe:
    for plugin in plugins:
        plugin.load()
    return Recipe.of(keys)
