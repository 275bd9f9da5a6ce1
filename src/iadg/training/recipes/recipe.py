"""A recipe: every setting of a run, checked. Files and `--set` name its keys without their groups."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from iadg.errors import UsageError
from iadg.faces import CropRule
from iadg.files import StrPath
from iadg.methods.base import METHODS, Method
from iadg.methods.settings import Mark, NetworkSettings, Settings
from iadg.migrations.recipe import with_method, with_present_names
from iadg.plugins import Plugin, plugin_behind
from iadg.training.backbone_registry import BACKBONES
from iadg.training.recipes.files import read_layers
from iadg.training.recipes.settings import (
    DataSettings,
    HardwareSettings,
    OutputSettings,
    ScheduleSettings,
    TeachingSettings,
)

_DEFAULT_METHOD = "iadg"


@dataclass(frozen=True)
class Recipe:
    """Every setting of a run, checked. `load_recipe` makes one, and docs/train.md explains each key.

    `recipe.lr` reads a key from whichever group has it, and `dict(recipe)` gives them all.
    """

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
    """The plugins that its method and its backbone come from."""

    SHARED: ClassVar[dict[str, type[Settings]]] = {
        "output": OutputSettings,
        "network": NetworkSettings,
        "data": DataSettings,
        "teaching": TeachingSettings,
        "schedule": ScheduleSettings,
        "hardware": HardwareSettings,
    }

    @classmethod
    def of(cls, *layers: Mapping[str, Any], source: StrPath = "") -> Recipe:
        """The recipe with these keys, where later layers override earlier ones. Errors name `source`."""
        with _usage_errors(source):
            return cls._from_merged(_merged(layers))

    @classmethod
    def _from_merged(cls, keys: Mapping[str, Any]) -> Recipe:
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

    def __post_init__(self) -> None:
        if self.network.backbone == "paper" and self.data.image_size % 8:
            raise ValueError("image_size must be a multiple of 8")
        if self.teaching.teacher and self.teaching.teacher_features and not self.network.probe_share:
            raise ValueError("teacher_features are learnt by the probe's input, so set probe_share too")
        self.method_class.check(self.network, self.method_settings)

    def changed(self, **keys: Any) -> Recipe:
        """A copy with other values for some keys."""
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
        """The keys that go into a model file: all but free text, which may be a local path."""
        text = {key for group in self.groups for key, _ in group if group.is_free_text(key)}
        private = text - self.marked(Mark.PUBLIC)
        return {key: value for key, value in self.as_json().items() if key not in private}

    def deciding_keys(self) -> dict[str, Any]:
        """Every key that bears on a benchmark's scores, and the digests of the plugins."""
        keys = self.as_json(without=Mark.NO_EFFECT)
        return keys | {"plugins": [plugin.digest for plugin in self.plugins]} if self.plugins else keys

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
    source: StrPath | Recipe = "paper", overrides: Mapping[str, Any] | None = None, *, lenient: bool = False
) -> Recipe:
    """Reads and checks a recipe.

    Args:
        source: A packaged recipe's name, a YAML file (which may name a packaged `base`), or a `Recipe`.
        overrides: Keys to change, as with `--set`.
        lenient: Skip overrides that belong to other methods, for overrides that several recipes share.

    Raises:
        UsageError: The recipe does not exist, or a key or a value is wrong.
    """
    layers, name = (
        ([dict(source)], source.name) if isinstance(source, Recipe) else (read_layers(source), source)
    )
    with _usage_errors(name):
        keys = _merged(layers)
    with _usage_errors(f"{name} with --set"):
        keys = _overridden(keys, overrides or {}, lenient)
    with _usage_errors(name):
        return Recipe._from_merged(keys)


def known_keys() -> set[str]:
    """The keys that all recipes have, and those of every registered method."""
    return _shared_keys().union(*(method.Settings.model_fields for method in METHODS.values()))


def check_keys(keys: Mapping[str, Any], source: StrPath) -> None:
    """Raises UsageError for a key that no method has."""
    with _usage_errors(source):
        _overridden(_merged([]), keys, lenient=True)


@contextmanager
def _usage_errors(source: StrPath) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"recipe {source}: {error}" if source else str(error)) from None


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return reduce(_overridden, layers, {"method": _DEFAULT_METHOD})


def _overridden(keys: dict[str, Any], layer: Mapping[str, Any], lenient: bool = False) -> dict[str, Any]:
    """If `layer` chooses another method, the settings of the earlier method are dropped."""
    layer = with_method(layer)
    method = _method_named(layer.get("method", keys["method"]))
    own = _shared_keys() | method.Settings.model_fields.keys()
    layer = with_present_names(layer, in_use=own)
    for key in sorted(layer.keys() - own):
        if key not in known_keys():
            nearest = difflib.get_close_matches(key, own, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key `{key}`; did you mean `{nearest}`?")
        if not lenient:
            raise ValueError(f"`{key}` is not a setting of method={method.name}")
    return {key: value for key, value in (keys | layer).items() if key in own} | {"method": method.name}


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
