"""A user's own Python file, which adds methods, backbones or dataset readers.

Only a file that the user names is ever run. A stored run holds a plugin's name and digest, never its code.
"""

import hashlib
import linecache
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import decode_source
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from iadg.errors import IadgError, UsageError
from iadg.files import StrPath

_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Plugin:
    """A plugin file's path and text. A worker that is sent one does not need the file."""

    path: str = field(compare=False)
    source: bytes = field(repr=False)

    @classmethod
    def read(cls, file: StrPath) -> Plugin:
        path = Path(file)
        if not path.is_file():
            raise UsageError(f"--plugin {file}: no such file")
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"--plugin {file}: larger than the limit of {_MAX_BYTES >> 20} MB for a plugin")
        return cls(str(path), path.read_bytes())

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    @property
    def module(self) -> str:
        return f"iadg_plugin_{self.digest[:16]}"

    def load(self) -> None:
        """Runs it, once in a process. It takes the place of an earlier version of the same file."""
        with _lock:
            if self in _added:
                return
            for earlier in [plugin for plugin in _added if plugin.path == self.path]:
                earlier._unload()
            _added[self] = []
            _loading.append(self)
            try:
                self._run()
            except BaseException:
                self._unload()
                raise
            finally:
                _loading.pop()

    def _run(self) -> None:
        module = sys.modules[self.module] = ModuleType(self.module)
        module.__file__ = self.path
        try:
            code = compile(self.source, self.path, "exec", dont_inherit=True)
            # For tracebacks and `inspect` where the file is absent.
            lines = decode_source(self.source).splitlines(keepends=True)
            linecache.cache[self.path] = len(self.source), None, lines, self.path
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            raise UsageError(_located_in_plugin(error) or f"{self.path}: {_described(error)}") from error
        if not _added[self]:
            raise UsageError(
                f"{self.path} adds no method, backbone or reader; a Method needs a `name` of its own"
            )

    def _unload(self) -> None:
        for entry in _added.pop(self):
            entry.registry.pop(entry.name, None)
        sys.modules.pop(self.module, None)


class _Entry(NamedTuple):
    registry: dict[str, Any]
    name: str


_lock = threading.RLock()
_added: dict[Plugin, list[_Entry]] = {}
_loading: list[Plugin] = []


def load_plugins(plugins: StrPath | Iterable[StrPath | Plugin] | None) -> tuple[Plugin, ...]:
    """Runs plugin files, as `--plugin` does, and unloads any others that this process had.

    Args:
        plugins: One Python file or several. None unloads all.

    Returns:
        The plugins that are now loaded.

    Raises:
        UsageError: A file is missing, fails, adds nothing, or takes a name that is in use.
    """
    named = [plugins] if isinstance(plugins, str | PathLike) else plugins or ()
    wanted = tuple(dict.fromkeys(item if isinstance(item, Plugin) else Plugin.read(item) for item in named))
    with _lock:
        for plugin in [plugin for plugin in _added if plugin not in wanted]:
            plugin._unload()
        for plugin in wanted:
            plugin.load()
    return wanted


def loaded_plugins() -> tuple[Plugin, ...]:
    """The plugins of this process, to hand to `load_plugins` in a worker."""
    return tuple(_added)


def register[T](registry: dict[str, T], kind: str, name: str, value: T) -> None:
    """A program may replace an entry, but a plugin may not: other runs would change with it."""
    if _loading:
        if name in registry:
            owner = plugin_behind(registry, name)
            raise UsageError(f"{owner.path if owner else 'iadg'} already has a {kind} named `{name}`")
        _added[_loading[-1]].append(_Entry(registry, name))
    registry[name] = value


def plugin_behind(registry: Mapping[str, Any], name: str) -> Plugin | None:
    for plugin, entries in _added.items():
        if any(entry.registry is registry and entry.name == name for entry in entries):
            return plugin
    return None


def require_plugins(needed: Iterable[Mapping[str, str]], run: StrPath, edited_ok: bool = False) -> None:
    """Raises UsageError unless the plugins that a run recorded, by name and digest, are loaded."""
    for record in needed:
        if any(plugin.digest == record["digest"] for plugin in _added):
            continue
        if not any(plugin.name == record["name"] for plugin in _added):
            raise UsageError(f"{run} was trained with a plugin; name it with --plugin {record['name']}")
        if not edited_ok:
            raise UsageError(
                f"{record['name']} has been edited since {run} was trained with it; "
                "name the file as it was, or start a new run with --from"
            )


@contextmanager
def plugin_errors() -> Iterator[None]:
    """Turns a failure in a plugin's code into one line that says where."""
    try:
        yield
    except IadgError, MemoryError, BrokenPipeError:
        raise
    except Exception as error:
        if (message := _located_in_plugin(error)) is None:
            raise
        raise IadgError(message) from error


def _located_in_plugin(error: BaseException) -> str | None:
    paths = {plugin.path for plugin in _added}
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    for path, line in reversed(places):
        if path in paths:
            return f"{path}, line {line}: {_described(error)}"
    return None


def _described(error: BaseException) -> str:
    text = (error.msg if isinstance(error, SyntaxError) else str(error)).strip().partition("\n")[0]
    return text if isinstance(error, IadgError) else f"{type(error).__name__}: {text}"
