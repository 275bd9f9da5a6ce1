"""Inference with a `paper` run against baseline.py.

On a CPU: a face through the baseline, the default model and its int8 export in turns, and each one's EER.
With --torch DEVICE: `evaluate` and batch `predict` as --device runs them, against the baseline network in the
same pipeline. Without --run, a run of two steps on simulated data stands in, whose EER means nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from baseline import pairs_in, plain_layers

import iadg
from iadg.evaluation import evaluate
from iadg.experiments.demo import simulate_domains
from iadg.inference.batch.inputs import list_inputs, predict_inputs
from iadg.metrics import eer
from iadg.training import train
from iadg.training.data.examples import is_live, plain_crops
from iadg.training.export.graph import calibration_crops, turn_to_int8
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.torch_model import TorchNetwork


def a_face_at_a_time(arguments, scratch):
    model, network = (
        iadg.load(arguments.run, arguments.precision),
        Checkpoint.load(arguments.run).network().eval(),
    )
    (int8 := scratch / "int8.onnx").write_bytes(model.path.read_bytes())
    turn_to_int8(int8, calibration_crops(pairs_in(arguments.int8), model.info.crop, int8=True))
    sides = {
        "baseline": plain_layers()(torch.no_grad()(lambda crops: network(torch.from_numpy(crops)))),
        model.precision: model.score_crops,
        "int8": iadg.load(int8, arguments.precision).score_crops,
    }
    pairs = pairs_in(arguments.test)
    pairs = pairs[:: -(-len(pairs) // arguments.faces)]
    crops, live = list(plain_crops(pairs, model.info.crop)), np.array(list(map(is_live, pairs)))
    seconds, scores = np.zeros((2, len(sides), len(crops)))
    # Turns of ten faces, since each runtime's threads spin for a while after their work.
    for turn in np.array_split(np.arange(len(crops)), -(-len(crops) // 10)):
        for side, score in enumerate(sides.values()):
            for number in turn:
                started = time.perf_counter()
                scores[side, number] = score(crops[number][None])[0]
                seconds[side, number] = time.perf_counter() - started
    medians = np.median(seconds, axis=1)
    for name, median, own in zip(sides, medians, scores, strict=True):
        print(
            f"{name:9}{median * 1e3:6.1f} ms a face, {medians[0] / median:4.1f}x as fast; "
            f"EER {eer(own[live], own[~live])[0]:.2%} on {len(own)} faces, "
            f"scores within {abs(own - scores[0]).max():.3f}"
        )


def whole_commands(arguments, scratch):
    files, faces = list_inputs([str(arguments.test)]), len(pairs_in(arguments.test))

    def seconds_a_picture(precision):
        model = iadg.Model(TorchNetwork(arguments.run, precision, arguments.torch))
        torch.backends.cudnn.allow_tf32 = True  # torch's default, which plain code would have
        started = time.perf_counter()
        # At a level it scores the prepared faces. Without one it would repeat `predict`, which is timed next.
        evaluate(arguments.test, scratch / "report", model, level="video", split="all")
        between = time.perf_counter()
        list(predict_inputs(model, files, "all", 0))
        return (between - started) / faces, (time.perf_counter() - between) / len(files)

    with plain_layers(), torch.compiler.set_stance("force_eager"):
        plain = seconds_a_picture("float32")
    for name, slow, ours in zip(
        ("evaluate", "predict"), plain, seconds_a_picture(arguments.precision), strict=True
    ):
        print(f"{name}, ms a picture: baseline {slow * 1e3:.1f}, iadg {ours * 1e3:.1f}: {slow / ours:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--int8", type=Path, metavar="DATA", help="for int8's ranges; default: simulated")
    parser.add_argument("--test", type=Path, metavar="DATA", help="to score; default: simulated")
    parser.add_argument("--faces", type=int, help="how many; default: 20 on a CPU, else 2,000")
    parser.add_argument("--precision", default="auto", choices=("auto", "float32"))
    parser.add_argument("--torch", metavar="DEVICE")
    arguments = parser.parse_args()
    arguments.faces = arguments.faces or (2000 if arguments.torch else 20)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict("os.environ", IADG_CACHE=folder):
        scratch = Path(folder)
        source, target, *_ = simulate_domains(scratch, 5, 1 if arguments.test else -(-arguments.faces // 10))
        arguments.int8, arguments.test = arguments.int8 or source, arguments.test or target
        brief = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "val_fraction": 0, "device": "cpu"}
        arguments.run = arguments.run or train([source], scratch / "run", "paper", brief).parent
        (whole_commands if arguments.torch else a_face_at_a_time)(arguments, scratch)


if __name__ == "__main__":
    main()
