"""What older prepared folders need.

Version 1 cut narrower patches. A field that an older folder's samples lack takes its default from `Sample`.
"""

from pathlib import Path

from iadg.errors import UsageError
from iadg.faces import MAX_CROP_SCALE, NEAR_SCALE, CropRule


def patch_reach(version: int) -> float:
    """The widest view that the patches of that version hold, in face widths."""
    return NEAR_SCALE if version == 1 else MAX_CROP_SCALE


def check_reach(folder: Path, reach: float, rule: CropRule) -> None:
    """Raises UsageError if the rule needs a wider view than the folder's patches hold."""
    if max(rule.scales) > reach:
        raise UsageError(
            f"{folder} was prepared by an earlier iadg and holds views of up to {reach:g} face widths, "
            f"but this model looks at {max(rule.scales):g}; name the original data, or prepare it again"
        )


def remove_old_journal(folder: Path) -> None:
    """For a folder that has been prepared again in the current version."""
    (folder / "journal-1.jsonl").unlink(missing_ok=True)
