"""Brings the metadata of an older model file up to the current format.

A field that a file lacks takes its default from `ModelInfo`. That covers `room`, which version 3 added.
"""

from typing import Any


def upgraded_metadata(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of a file of that version, as the current version would state them."""
    if version < 3:
        # Files from before there were several kinds of crop name none.
        fields = fields | {"crop": {"kind": "box"} | fields["crop"]}
    return fields
