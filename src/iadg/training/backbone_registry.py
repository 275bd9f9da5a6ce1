"""The backbones that a recipe may name, other than timm's."""

from collections.abc import Callable
from typing import Any

from iadg.nn.backbones import Backbone, PaperBackbone
from iadg.plugins import register

BACKBONES: dict[str, Callable[[Any], Backbone]] = {
    "paper": lambda recipe: PaperBackbone(recipe.data.image_size, recipe.network.width, recipe.network.kernel)
}


def register_backbone(name: str, build: Callable[[Any], Backbone]) -> None:
    """Lets recipes say `backbone: name`. The exported model runs without the backbone's code.

    Args:
        name: The value of the recipe key `backbone`.
        build: Makes the `iadg.nn.Backbone`, given the recipe.

    Raises:
        UsageError: A plugin registers a name that is already taken.
    """
    register(BACKBONES, "backbone", name, build)
