"""What a training command asks for, saved before the slow work starts so that `--resume` can ask again."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from iadg.datasets import DataOptions, Prepared
from iadg.errors import IadgError, UsageError
from iadg.files import StrPath, as_list, check_format, output_folder, write_whole
from iadg.inference.modelfile import BUNDLED
from iadg.methods.settings import Mark
from iadg.plugins import loaded_plugins, require_plugins
from iadg.training.recipes.files import is_packaged
from iadg.training.recipes.recipe import Recipe, load_recipe
from iadg.training.runs.folder import CHECKPOINT, COMPARISON, RECIPE, REQUEST, RUN_FILES, is_tuned

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Request:
    """The arguments of `train` or `finetune`."""

    data: Sequence[StrPath | Prepared]
    run: Path
    recipe: StrPath | Recipe | None
    overrides: Mapping[str, Any]
    start_from: StrPath | None
    resume: bool
    options: DataOptions

    @classmethod
    def of(
        cls,
        data: StrPath | Sequence[StrPath | Prepared],
        out: StrPath,
        recipe: StrPath | Recipe | None,
        overrides: Mapping[str, Any] | None,
        start_from: StrPath | None,
        resume: bool,
        options: DataOptions | None,
    ) -> Request:
        """The request, with whatever a resumed run was started with filled in.

        Raises:
            UsageError: The folder holds a run and `resume` is off, or that run cannot be resumed this way.
        """
        run = Path(out)
        request = cls(
            as_list(data), run, recipe, overrides or {}, start_from, resume, options or DataOptions()
        )
        if not resume:
            if request.has_weights:
                raise UsageError(
                    f"{out} already holds a run; name another folder, or continue it with --resume"
                )
            return request
        if request.has_weights or request.saved_recipe:
            return request._as_started()
        # The first command was killed before it wrote anything, so only this one can say what to train.
        if recipe is None and start_from is None:
            raise UsageError(f"{out} holds no run to resume; give the whole command again, without --resume")
        log.warning("%s holds no run to resume; starting one with this command's settings", out)
        return replace(request, resume=False)

    @property
    def has_weights(self) -> bool:
        """Whether the folder holds a checkpoint or a finished fine-tuning."""
        return (self.run / CHECKPOINT).exists() or is_tuned(self.run)

    @property
    def saved_recipe(self) -> Path | None:
        """The recipe.yaml of the run that is resumed, if there is one."""
        return self.run / RECIPE if self.resume and (self.run / RECIPE).is_file() else None

    def load_recipe(self, default: StrPath | Recipe) -> Recipe:
        """The recipe that is named, else that of the resumed run, else `default`; with the overrides."""
        asked = load_recipe(self.recipe or self.saved_recipe or default, self.overrides)
        if not (self.recipe and self.saved_recipe):
            return asked
        started = load_recipe(self.saved_recipe, self.overrides, lenient=True)
        changed = {key: value for key, value in started if value != getattr(asked, key, None)}
        free = started.marked(Mark.FREE_ON_RESUME)
        for key in (key for key in changed if key not in free):
            raise UsageError(
                f"{self.run} was started with {key}={changed[key]}; "
                "to resume it as it was, leave out --recipe, and to change that, use a new folder"
            )
        # A packaged recipe cannot have been edited, so the differences come from the first command's --set.
        if not isinstance(self.recipe, Recipe) and is_packaged(self.recipe):
            return started
        for key in sorted(changed.keys() - {"name"}):
            log.warning("%s had %s=%s, and goes on with %s", self.run, key, changed[key], getattr(asked, key))
        return asked

    def holding_folder(self) -> AbstractContextManager[Path]:
        """Keeps other commands out of the run folder, and removes a killed one's partial files."""
        return output_folder(self.run, "train", RUN_FILES)

    def save(self, recipe_yaml: str) -> None:
        """Writes request.json and recipe.yaml. The caller holds the folder."""
        if not self.resume:
            # Otherwise a kill between the two writes would pair this request with an earlier recipe.
            (self.run / RECIPE).unlink(missing_ok=True)
            (self.run / COMPARISON).unlink(missing_ok=True)  # it would mark the run as a fine-tuning
        if not (self.resume and self.has_weights):
            record = {
                "format_version": FORMAT_VERSION,
                "data": self._data_paths(),
                "options": asdict(self.options),
                "start_from": _located(self.start_from),
                "plugins": [{"name": plugin.name, "digest": plugin.digest} for plugin in loaded_plugins()],
            }
            write_whole(self.run / REQUEST, json.dumps(record, indent=2) + "\n")
        write_whole(self.run / RECIPE, recipe_yaml)

    def _as_started(self) -> Request:
        path = self.run / REQUEST
        if not path.is_file():
            return self
        try:
            saved = json.loads(path.read_bytes())
            check_format(path, saved["format_version"], FORMAT_VERSION)
            paths, start_from, options = (
                list(saved["data"]),
                saved["start_from"],
                DataOptions(**saved["options"]),
            )
            if not self.has_weights:
                require_plugins(saved["plugins"], self.run, edited_ok=True)
        except ValueError, TypeError, KeyError:
            raise IadgError(
                f"{path} is damaged; delete it, and give the whole command with --resume"
            ) from None
        if self.start_from and _located(self.start_from) != start_from:
            raise UsageError(
                f"{self.run} was started from {start_from or 'no other model'}; "
                "to resume it, leave out --from, and to start from another model, use a new folder"
            )
        request = replace(
            self, start_from=start_from, options=options if self.options == DataOptions() else self.options
        )
        if self.has_weights:  # the data is then compared by its content, so it may have moved
            return request
        if sorted(paths) != sorted(self._data_paths()):
            raise UsageError(
                f"{self.run} was started on {', '.join(paths) or 'other data'}; "
                "name that data, or give the whole command again, without --resume"
            )
        # The order of the datasets decides the split and the batches.
        return replace(request, data=paths) if len(paths) == len(self.data) else request

    def _data_paths(self) -> list[str]:
        return [str(Path(item).resolve()) for item in self.data if not isinstance(item, Prepared)]


def _located(model: StrPath | None) -> str | None:
    """A name for the model that means the same from any working folder."""
    if not model:
        return None
    is_bundled = str(model).lower() in BUNDLED and not Path(model).exists()
    return str(model).lower() if is_bundled else str(Path(model).resolve())
