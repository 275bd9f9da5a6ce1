"""Ways to train a network, one class in each file. docs/plugins.md shows how to write one."""

from iadg.methods import gacfas, iadg, safas, ssdg  # noqa: F401 (importing a method registers it)
from iadg.methods.base import Method
from iadg.methods.settings import Mark, Settings

__all__ = ["Mark", "Method", "Settings"]
