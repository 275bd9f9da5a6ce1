"""Arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class FaceChoice(StrEnum):
    all = "all"
    largest = "largest"


class PrecisionChoice(StrEnum):
    auto = "auto"
    float32 = "float32"


Data = Annotated[
    list[Path],
    typer.Argument(metavar="DATA...", help="Dataset folders, manifests or the output of `prepare`."),
]
Model = Annotated[
    Path | None, typer.Option("--model", help="`default`, `open`, a run folder or an .onnx file.")
]
Threshold = Annotated[
    float | None,
    typer.Option("--threshold", metavar="T", help="The lowest score that is live. Default: the model's own."),
]
Room = Annotated[
    float | None,
    typer.Option(
        "--room",
        metavar="WIDTHS",
        help="The least view that a face is accepted in, in face widths, or 0. Default: the model's own.",
    ),
]
Face = Annotated[FaceChoice, typer.Option("--face", help="Judge every face, or only the largest.")]
Precision = Annotated[
    PrecisionChoice, typer.Option("--precision", help="`auto` uses bfloat16 where the processor has it.")
]
Device = Annotated[
    str, typer.Option("--device", help="cpu, or with a run folder as the model: cuda, cuda:N or mps.")
]
Layout = Annotated[
    str | None,
    typer.Option("--layout", help="Skip detection: folders, manifest, oulu-npu, casia-fasd and so on."),
]
Protocol = Annotated[
    str | None, typer.Option("--protocol", help="An official protocol, such as OULU-NPU's 1, 2, 3.1 or 4.6.")
]
LiveLabel = Annotated[
    str | None, typer.Option("--live-label", help="Which of 0 and 1 means live in a manifest or score file.")
]
Frames = Annotated[int, typer.Option("--frames", min=1, help="Frames to take from each video.")]
Recipe = Annotated[
    str | None,
    typer.Option(
        "--recipe",
        metavar="NAME|FILE",
        help="A recipe of the manual, such as accurate or narrow, or YAML.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        help="Run this Python file to add a method, backbone or reader. May be repeated.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one key of the recipe, as in device=cuda."),
]
Apcer = Annotated[
    float | None,
    typer.Option(
        "--apcer", help="Share of the worst attack type to let through, such as 0.01. Default: the EER."
    ),
]
