"""The modules that the recipe keys `style` and `whitening` choose: the paper's, or an ablation's."""

from iadg.nn.aiaw import AIAW, SelectiveWhitening
from iadg.nn.alternatives import GIW, ISW, IW, SHM, SSA, MixStyle
from iadg.nn.csa import CSA, Restyler


def style_module(name: str, channels: int, bank_size: int, spread: float) -> Restyler | None:
    """CSA, a row of Table 6, or None for `none`."""
    match name:
        case "csa":
            return CSA(channels, bank_size, spread)
        case "shm":
            return SHM(channels, bank_size, spread)
        case "mixstyle":
            return MixStyle()
        case "ssa":
            return SSA()
    return None


def whitening_module(
    name: str, channels: int, k_live: float, k_spoof: float, momentum: float
) -> SelectiveWhitening | IW | None:
    """AIAW, a row of Table 4, or None for `none`."""
    match name:
        case "aiaw":
            return AIAW(channels, k_live, k_spoof, momentum)
        case "isw":
            return ISW(channels)
        case "iw":
            return IW(channels)
        case "giw":
            return GIW(channels)
    return None
