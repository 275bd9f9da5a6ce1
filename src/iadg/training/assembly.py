"""From a recipe to the modules that it describes, and the hardware that they run on."""

from iadg.errors import UsageError
from iadg.methods.base import Method
from iadg.methods.distillation import Distillation
from iadg.nn import ranks
from iadg.nn.backbones import SMALLEST_MAP, Backbone
from iadg.nn.network import LivenessNetwork
from iadg.training.backbone_registry import BACKBONES
from iadg.training.loop.hardware import Hardware
from iadg.training.recipes.recipe import Recipe


def build_network(recipe: Recipe, pretrained: bool = True) -> LivenessNetwork:
    """Without `pretrained` nothing is downloaded, for a caller that loads weights of its own."""
    design, backbone = recipe.network, _backbone(recipe, pretrained)
    if backbone.size < SMALLEST_MAP:
        raise UsageError(f"backbone={design.backbone}: its map must be at least {SMALLEST_MAP} wide")
    if design.probe_share and not backbone.summary_channels:
        raise UsageError(f"backbone={design.backbone} has no summary for a probe, so set probe_share=0")
    return recipe.method_class.build_network(backbone, design, recipe.method_settings)


def build_method(
    network: LivenessNetwork, recipe: Recipe, sources: int = 1, teacher_feature_dim: int = 0
) -> Method:
    """The recipe's method, which also learns a teacher's features if `teacher_feature_dim` is not 0."""
    recipe.check_sources(sources)
    if ranks.count() > 1 and not recipe.method_class.across_ranks:
        raise UsageError(f"method={recipe.method} does not set `across_ranks`, so train it without torchrun")
    method, teaching = recipe.method_class.create(network, recipe.method_settings, sources), recipe.teaching
    if teacher_feature_dim and teaching.teacher_sample_rate:
        return Distillation(
            method, teacher_feature_dim, teaching.teacher_features / teaching.teacher_sample_rate
        )
    return method


def choose_hardware(recipe: Recipe) -> Hardware:
    # A pretrained trunk works on a far coarser grid than the paper's.
    width = recipe.network.width if recipe.network.backbone == "paper" else 1 / 8
    return Hardware.choose(recipe.hardware, recipe.data.image_size**2 * width, recipe.schedule.batch_size)


def _backbone(recipe: Recipe, pretrained: bool) -> Backbone:
    design = recipe.network
    if design.backbone in BACKBONES:
        return BACKBONES[design.backbone](recipe)
    from iadg.nn.pretrained import TimmBackbone  # timm takes seconds to import

    return TimmBackbone(
        design.backbone,
        recipe.data.image_size,
        design.tuning,
        design.weights if pretrained else "none",
        design.kernel,
        design.blocks,
        with_head=design.probe_input == "both",
        tuned_blocks=design.tuned_blocks,
        learn_statistics=design.batch_norm == "learnt",
    )
