"""Recipe keys as earlier versions wrote them: in runs, recipe files, `--set` and result.json."""

from collections.abc import Container, Mapping
from typing import Any

RENAMED = {
    "ascend_after": "ascent_start",
    "ascents": "ascent_sources",
    "mask_memory": "mask_momentum",
    "probe_decay": "probe_weight_decay",
    "pull": "head_alignment",
    "pull_after": "head_alignment_start",
    "summary": "probe_input",
    "teacher_rate": "teacher_sample_rate",
    "teacher_share": "teacher_score_weight",
    "trunk_pace": "backbone_lr_scale",
    "variants": "augmented_copies",
}
"""Each key's present name, by its first one."""

# Before recipes had the key `method`, the key `alignment` chose between these two.
_ALIGNMENT_OF_METHOD = {"iadg": "none", "ssdg": "ssdg"}

# Keys that were added later, each with the value that trains as runs did before it existed.
_ADDED = {"kernel_norm": False, "style_spread": 1.0, "mask_momentum": 0.0, "whitening_weight": 1.0}
# These came with a change to the simulator, so only runs without `simulate` are the same as before.
_ADDED_WITH_SIMULATOR = {
    "threshold": None,
    "view": "box",
    "tuned_blocks": None,
    "batch_norm": "frozen",
    "probe_input": "both",
    "teacher_sample_rate": 1.0,
    "teacher_features": 0.0,
    "backbone_lr_scale": 0.02,
}


def with_method(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys, with `method` in the place of `alignment`."""
    alignment = keys.get("alignment")
    for method, value in _ALIGNMENT_OF_METHOD.items():
        if isinstance(alignment, str) and alignment.lower() == value:
            return {"method": method} | {key: keys[key] for key in keys if key != "alignment"}
    return dict(keys)


def with_present_names(keys: Mapping[str, Any], in_use: Container[str] = ()) -> dict[str, Any]:
    """The keys under their present names, without those that were removed.

    Args:
        keys: A recipe's keys, or some of them.
        in_use: Names to leave alone. A plugin's method may have a setting with one of the old names.

    Raises:
        ValueError: A removed key asks for something that can no longer be trained.
    """
    present = {key if key in in_use else RENAMED.get(key, key): value for key, value in keys.items()}
    if "auxiliary_heads" not in in_use:
        if trains_auxiliary_heads(keys):
            raise ValueError(AUXILIARY_HEADS_REMOVED)
        present.pop("auxiliary_heads", None)
    return present


AUXILIARY_HEADS_REMOVED = (
    "auxiliary_heads has been removed, so nothing can be trained with it; "
    "a run that has it can still be exported, explained or named in --from"
)


def trains_auxiliary_heads(keys: Mapping[str, Any]) -> bool:
    """Whether the removed key `auxiliary_heads` had an effect, which it did only at probe_share=1."""
    return keys.get("auxiliary_heads") is True and keys.get("probe_share", 1) == 1


def as_first_written(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A benchmark run's settings as the first version would have written them.

    A run's folder is named by the hash of these, so finished runs are found again after an upgrade.
    When you add a recipe key, list it in `_ADDED`.
    """
    neutral = _ADDED if settings["simulate"] else _ADDED | _ADDED_WITH_SIMULATOR
    first_names = {present: first for first, present in RENAMED.items()}
    written = {
        first_names.get(key, key): value
        for key, value in settings.items()
        if key not in neutral or value != neutral[key]
    }
    if written["method"] in _ALIGNMENT_OF_METHOD:
        written["alignment"] = _ALIGNMENT_OF_METHOD[written.pop("method")]
    return written
