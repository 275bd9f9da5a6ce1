"""Ways to train a network, one class in each file. docs/plugins.md shows how to write one."""

from iadg.methods import gacfas, iadg, safas, ssdg
from iadg.methods.base import METHODS, Method, Step
from iadg.methods.batch import Batch
from iadg.methods.settings import Mark, Settings

__all__ = ["METHODS", "Batch", "Mark", "Method", "Settings", "Step", "gacfas", "iadg", "safas", "ssdg"]
