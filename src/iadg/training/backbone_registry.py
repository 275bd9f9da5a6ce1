"""The backbones that a recipe may name, other than timm's."""

from collections.abc import Callable
from typing import Any

from iadg.nn.backbones import Backbone, PaperBackbone
from iadg.plugins import register

BACKBONES: dict[str, Callable[[Any], Backbone]] = {
    "paper": lambda recipe: PaperBackbone(recipe.data.image_size, recipe.network.width, recipe.network.kernel)
}


def register_backbone(name: str, build: Callable[[Any], Backbone]) -> None:
    """Lets recipes say `backbone: name`. `build` takes the recipe. The exported model runs without it."""
    register(BACKBONES, "backbone", name, build)
