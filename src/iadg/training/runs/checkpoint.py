"""A run's one checkpoint file. It is safetensors, so opening it runs no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from iadg.errors import IadgError, UsageError
from iadg.files import check_format, write_whole
from iadg.methods.base import Method
from iadg.migrations.checkpoint import source_count, upgraded_metadata
from iadg.nn.network import LivenessNetwork
from iadg.plugins import require_plugins
from iadg.training.assembly import build_method, build_network
from iadg.training.recipes.recipe import Recipe
from iadg.training.runs.folder import CHECKPOINT, is_tuned

FORMAT_VERSION = 4
_GROUPS = ("last", "best", "optimizer", "files")


@dataclass
class Checkpoint:
    """All that is needed to resume a run, start another from it, or export it."""

    recipe: Recipe
    provenance: dict[str, Any]
    terms: str = ""
    log: list[dict[str, Any]] = field(default_factory=list)
    last: dict[str, Tensor] = field(default_factory=dict)
    """The method after the latest epoch: its network and all else that it keeps."""
    best: dict[str, Tensor] = field(default_factory=dict)
    """The network of the epoch that the sources chose; before the first, that of the run started from."""
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    files: dict[str, Tensor] = field(default_factory=dict)
    cannot_resume: str = ""
    """Why this version cannot go on training it, if that is so."""

    @property
    def second_stage(self) -> bytes | None:
        """The teacher's model file, where the recipe makes it the second stage."""
        return self.files["second_stage"].numpy().tobytes() if self.files else None

    @second_stage.setter
    def second_stage(self, content: bytes) -> None:
        self.files["second_stage"] = torch.frombuffer(bytearray(content), dtype=torch.uint8)

    def network(self, recipe: Recipe | None = None) -> LivenessNetwork:
        """The network with the chosen epoch's weights, which include any pretrained ones."""
        network = build_network(recipe or self.recipe, pretrained=False)
        try:
            network.load_state_dict(self.best)
        except RuntimeError:
            changed = [key for key, value in self.recipe if value != getattr(recipe, key, value)]
            raise UsageError(
                f"the run holds another network; this recipe differs from its own in {', '.join(changed)}"
            ) from None
        return network

    def last_method(self) -> Method:
        """The method as the latest epoch left it, for inspection. `Trainer.restore` is for resuming."""
        method = build_method(self.network(), self.recipe, source_count(self.provenance)).unwrapped()
        state = method.state_dict()
        for name, fresh in state.items():
            stored = self.last.get(method.stored_name(name))
            # The shapes differ only where the number of sources had to be guessed.
            if stored is not None and stored.shape == fresh.shape:
                state[name] = stored
        method.load_state_dict(state)
        return method

    def save(self, run: Path) -> None:
        tensors = {
            f"{group}.{name}": tensor.cpu().contiguous()
            for group in _GROUPS
            for name, tensor in getattr(self, group).items()
        }
        facts = {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.as_json(),
            "provenance": self.provenance,
            "terms": self.terms,
            "log": self.log,
        }
        write_whole(run / CHECKPOINT, save(tensors, {"iadg": json.dumps(facts)}))

    @classmethod
    def load(cls, run: Path, edited_plugins_ok: bool = False) -> Checkpoint:
        path = run / CHECKPOINT
        if is_tuned(run):
            raise UsageError(
                f"{run} is a fine-tuned model file, with no checkpoint; `iadg calibrate` sets its threshold"
            )
        if not path.is_file():
            raise UsageError(f"{run} is not a run folder with a {CHECKPOINT}, as `iadg train` writes")
        try:
            with safe_open(path, "pt") as file:
                facts = json.loads(file.metadata()["iadg"])
                check_format(path, version := facts.pop("format_version"), FORMAT_VERSION)
                facts = upgraded_metadata(facts, version)
                require_plugins(facts["provenance"].get("plugins", ()), run, edited_plugins_ok)
                checkpoint = cls(Recipe.of(facts.pop("recipe"), source=f"of {run}"), **facts)
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition(".")
                    # The tensor is a view of the mapped file, and Windows cannot replace a mapped file.
                    getattr(checkpoint, group)[name] = file.get_tensor(key).clone()
        except SafetensorError, ValueError, TypeError, KeyError, AttributeError:
            raise IadgError(f"{path} is damaged, or is not an iadg checkpoint") from None
        return checkpoint
