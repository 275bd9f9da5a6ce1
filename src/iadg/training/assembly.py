"""From a recipe to the modules that it describes."""

from collections.abc import Callable

from iadg.errors import UsageError
from iadg.nn.alternatives import GIW, ISW, IW, SHM, SSA, MixStyle
from iadg.nn.arrangement import Mixer
from iadg.nn.backbones import SMALLEST_MAP, Backbone, PaperBackbone
from iadg.nn.imitation import Imitation
from iadg.nn.network import IADG, WHITENED_CHANNELS
from iadg.nn.objective import Objective
from iadg.nn.ssdg import SSDG
from iadg.nn.styles import CSA, Restyler
from iadg.nn.whitening import AIAW, SelectiveWhitening
from iadg.training.recipe import Recipe

_BACKBONES: dict[str, Callable[[Recipe], Backbone]] = {
    "paper": lambda recipe: PaperBackbone(recipe.image_size, recipe.width, recipe.kernel)
}


def register_backbone(name: str, build: Callable[[Recipe], Backbone]) -> None:
    """Lets recipes in this process say `backbone: name`. The exported model runs without it."""
    _BACKBONES[name] = build


def build_network(recipe: Recipe, pretrained: bool = True) -> IADG:
    """Without `pretrained` nothing is downloaded, for a caller that loads weights of its own."""
    if recipe.backbone in _BACKBONES:
        backbone = _BACKBONES[recipe.backbone](recipe)
    else:
        from iadg.nn.pretrained import TimmBackbone  # timm takes seconds to import

        weights = recipe.weights if pretrained else "none"
        backbone = TimmBackbone(
            recipe.backbone,
            recipe.image_size,
            recipe.tuning,
            weights,
            recipe.kernel,
            recipe.blocks,
            with_head=recipe.summary == "both",
            tuned_blocks=recipe.tuned_blocks,
            learn_statistics=recipe.batch_norm == "learnt",
        )
    if backbone.size < SMALLEST_MAP:
        raise UsageError(f"backbone={recipe.backbone}: its map must be at least {SMALLEST_MAP} wide")
    if recipe.probe_share and not backbone.summary_channels:
        raise UsageError(f"backbone={recipe.backbone} has no summary for a probe, so set probe_share=0")
    released, spherical = recipe.arrangement == "released", recipe.alignment == "ssdg"
    return IADG(backbone, recipe.width, recipe.probe_share, released, spherical)


def build_objective(network: IADG, recipe: Recipe, sources: int = 1, lesson_size: int = 0) -> Objective:
    """Only SSDG uses the number of `sources`. `lesson_size` counts the teacher's features to learn."""
    channels, mixer, ssdg = network.backbone.channels, None, None
    if recipe.arrangement == "released":
        mixer = Mixer(channels)
    if recipe.alignment == "ssdg":
        recipe.check_sources(sources)
        ssdg = SSDG(network.classifier.linear.in_features, sources)
    whitening = _whitening(recipe, WHITENED_CHANNELS if mixer is None else channels)
    imitation = None
    if lesson_size and recipe.teacher_rate:
        weight = recipe.teacher_features / recipe.teacher_rate
        imitation = Imitation(network.backbone.summary_channels, lesson_size, weight)
    return Objective(
        network, _restyler(recipe, channels), whitening, recipe.depth_weight, mixer, ssdg, imitation
    )


def _restyler(recipe: Recipe, channels: int) -> Restyler | None:
    match recipe.style:
        case "csa":
            return CSA(channels, recipe.bank_size)
        case "shm":
            return SHM(channels, recipe.bank_size)
        case "mixstyle":
            return MixStyle()
        case "ssa":
            return SSA()
        case "none":
            return None


def _whitening(recipe: Recipe, channels: int) -> SelectiveWhitening | IW | None:
    match recipe.whitening:
        case "aiaw":
            return AIAW(channels, recipe.k_live, recipe.k_spoof)
        case "isw":
            return ISW(channels)
        case "iw":
            return IW(channels)
        case "giw":
            return GIW(channels)
        case "none":
            return None
