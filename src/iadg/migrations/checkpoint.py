"""Checkpoints that earlier versions wrote.

Format 2 recorded the sources and changed the validation split, 3 added the recipe key `method`, and 4 renamed
recipe keys (see `recipe.py`).
"""

from collections.abc import Mapping
from typing import Any

from iadg.migrations.recipe import AUXILIARY_HEADS_REMOVED, trains_auxiliary_heads


def upgraded_metadata(metadata: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A checkpoint's metadata, with a recipe that this version can build."""
    recipe = metadata["recipe"]
    if version >= 4 or not trains_auxiliary_heads(recipe):
        return dict(metadata)
    # Those heads are not part of the score, so the network is the same without the key.
    without = recipe | {"auxiliary_heads": False}
    return {**metadata, "recipe": without, "cannot_resume": AUXILIARY_HEADS_REMOVED}


def split_options(provenance: Mapping[str, Any]) -> dict[str, bool]:
    """The options of `split_sources` that give a resumed run the split that it began with."""
    if "split_version" in provenance:
        return {}
    return {"near_duplicates": False, "by_time": False, "live_only_ok": False}


def source_count(provenance: Mapping[str, Any]) -> int:
    """How many datasets a run was trained on. The first format did not say, and two suits every method."""
    return max(2, len(provenance.get("sources", ())))
