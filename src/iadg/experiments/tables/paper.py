"""What the paper's tables compare, and the figures that it prints: HTER and AUC, in percent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from iadg.training.recipes.recipe import Recipe

Quoted = Mapping[str, Mapping[str, tuple[float, float]]]
"""By method, then by setting."""

LETTERS = {"oulu-npu": "O", "casia-fasd": "C", "replay-attack": "I", "msu-mfsd": "M"}
LEAVE_ONE_OUT = ("I&C&M → O", "O&C&M → I", "O&C&I → M", "O&M&I → C")
LIMITED = ("M&I → C", "M&I → O")
ABLATED = LEAVE_ONE_OUT[0]

_TABLE_1 = {
    "LBPTOP": ((53.15, 44.09), (49.45, 49.54), (36.90, 70.80), (42.60, 61.05)),
    "MS_LBP": ((50.29, 49.31), (50.30, 51.64), (29.76, 78.50), (54.28, 44.98)),
    "Color Texture": ((63.59, 32.71), (40.40, 62.78), (28.09, 78.47), (30.58, 76.89)),
    "Binary CNN": ((29.61, 77.54), (34.47, 65.88), (29.25, 82.87), (34.88, 71.94)),
    "MMD-AAE": ((40.98, 63.08), (31.58, 75.18), (27.08, 83.19), (44.59, 58.29)),
    "MADDG": ((27.98, 80.02), (22.19, 84.99), (17.69, 88.06), (24.50, 84.51)),
    "RFM": ((16.45, 91.16), (17.30, 90.48), (13.89, 93.98), (20.27, 88.16)),
    "SSDG-M": ((25.17, 81.83), (18.21, 94.61), (16.67, 90.47), (23.11, 85.45)),
    "D2AM": ((15.27, 90.87), (15.43, 91.22), (12.70, 95.66), (20.98, 85.58)),
    "DRDG": ((15.63, 91.75), (15.56, 91.79), (12.43, 95.81), (19.05, 88.79)),
    "ANRL": ((15.67, 91.90), (16.03, 91.04), (10.83, 96.75), (17.85, 89.26)),
    "SSAN": ((19.51, 88.17), (14.00, 94.58), (10.42, 94.76), (16.47, 90.81)),
    "AMEL": ((11.31, 93.96), (18.60, 88.79), (10.23, 96.62), (11.88, 94.39)),
    "EBDG": ((15.66, 92.02), (18.69, 92.28), (9.56, 97.17), (18.34, 90.01)),
    "IADG": ((8.86, 97.14), (10.62, 94.50), (5.41, 98.19), (8.70, 96.44)),
}
_TABLE_2 = {
    "MS_LBP": ((51.16, 52.09), (43.63, 58.07)),
    "Color Texture": ((55.17, 46.89), (53.31, 45.16)),
    "LBPTOP": ((45.27, 54.88), (47.26, 50.21)),
    "MADDG": ((41.02, 64.33), (39.35, 65.10)),
    "SSDG-M": ((31.89, 71.29), (36.01, 66.88)),
    "D2AM": ((32.65, 72.04), (27.70, 75.36)),
    "DRDG": ((31.28, 71.50), (33.35, 69.14)),
    "ANRL": ((31.06, 72.12), (30.73, 74.10)),
    "SSAN": ((30.00, 76.20), (29.44, 76.62)),
    "EBDG": ((27.97, 75.84), (25.94, 78.28)),
    "AMEL": ((24.52, 82.12), (19.68, 87.01)),
    "IADG": ((24.07, 85.13), (18.47, 90.49)),
}
COMPARED: Quoted = {
    method: dict(zip(LEAVE_ONE_OUT + LIMITED, figures + _TABLE_2.get(method, ()), strict=False))
    for method, figures in _TABLE_1.items()
}

# Rows that the paper does not print, in the order of `LEAVE_ONE_OUT`.
_LATER = {
    "SSDG-R": ((15.61, 91.54), (11.71, 96.59), (7.38, 97.17), (10.44, 95.94)),
    "SA-FAS": ((10.00, 96.23), (6.58, 97.54), (5.95, 96.55), (8.78, 95.37)),
    "GAC-FAS": ((8.60, 97.16), (4.29, 98.87), (5.00, 97.56), (8.20, 95.16)),
}
LATER: Quoted = {method: dict(zip(LEAVE_ONE_OUT, figures, strict=True)) for method, figures in _LATER.items()}
LATER_SOURCE = "the README of Leminhbinh0209/CVPR24-FAS"

ABLATIONS = {
    3: "components",
    4: "instance whitening",
    5: "the ratio of the whitening masks",
    6: "style augmentation",
    7: "kernel designs",
}


@dataclass(frozen=True)
class Variant:
    """A row of an ablation. `ratio` is k_s / k_r, where the row sets it."""

    label: str
    quoted: tuple[float, float]
    kernel: str = "dkg"
    style: str = "csa"
    whitening: str = "aiaw"
    ratio: float | None = None

    @property
    def parts(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "style": self.style, "whitening": self.whitening}

    def changes(self, base: Recipe) -> dict[str, Any]:
        if self.ratio is None:
            return self.parts
        # Rounded, so that 1:0.2 is the very number that the other tables train with.
        return self.parts | {"k_spoof": round(base.k_live * self.ratio, 12)}


# Table 7 prints this HTER as 8.6, and every other table as 8.86.
_WHOLE = _TABLE_1["IADG"][0]
_RATIOS = {1: (10.69, 95.70), 0.8: (10.24, 96.10), 0.5: (10.20, 96.37), 0.2: _WHOLE, 0.1: (9.86, 96.62)}
VARIANTS = {
    3: [
        Variant("Baseline", (19.75, 87.46), kernel="none", style="none", whitening="none"),
        Variant("DKG", (16.94, 90.14), style="none", whitening="none"),
        Variant("DKG + CSA", (12.50, 93.62), whitening="none"),
        Variant("DKG + CSA + AIAW", _WHOLE),
    ],
    4: [
        Variant("IW", (14.89, 91.51), whitening="iw"),
        Variant("GIW", (14.13, 92.68), whitening="giw"),
        Variant("ISW", (11.97, 94.25), whitening="isw"),
        Variant("AIAW", _WHOLE),
    ],
    5: [Variant(f"k_r:k_s = 1:{ratio}", quoted, ratio=ratio) for ratio, quoted in _RATIOS.items()],
    6: [
        Variant("MixStyle", (15.00, 92.72), style="mixstyle"),
        Variant("SSA", (13.29, 93.38), style="ssa"),
        Variant("SHM", (11.18, 94.34), style="shm"),
        Variant("CSA", _WHOLE),
    ],
    7: [
        Variant("Static only", (13.33, 92.81), kernel="static"),
        Variant("Dynamic only", (12.18, 94.37), kernel="dynamic"),
        Variant("DKG", _WHOLE),
    ],
}


def reference_of(table: int) -> str | None:
    """The row of the whole method. None for Table 3, in which each row adds a part to the one before."""
    return None if table == 3 else next(row.label for row in VARIANTS[table] if row.quoted == _WHOLE)
