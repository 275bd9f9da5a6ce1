"""An epoch of the `paper` recipe against baseline.py: time, peak memory, and the wait for the loader.

Each side trains in a process of its own on the same crops. Our last epoch is timed, since CSA and AIAW are at
work only from the second. Linux and macOS.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from baseline import pairs_in, plain_epoch

from iadg.experiments.demo import simulate_domains
from iadg.training import train
from iadg.training.data.examples import Examples
from iadg.training.loop.hardware import choose_device
from iadg.training.recipes.recipe import load_recipe


def our_epoch(data, recipe):
    """Seconds a picture with the loader, and on batches that were made beforehand."""

    def without_loader(trainer):
        if trainer.hardware.device.type == "cpu":  # there the loader shares the cores
            return {}
        batches = list(
            trainer.batches(Examples(pairs_in(data), recipe.data, trainer.network.backbone.size)).epoch(1)
        )
        trainer.method.train()
        started = time.perf_counter()
        sum(sum(trainer.step(batch).values()) for batch in batches).item()
        return {"seconds_without_loader": time.perf_counter() - started}

    run = train(
        [data], data.with_name("run"), "paper", dict(recipe), watch=without_loader, export=False
    ).parent
    line = json.loads((run / "log.jsonl").read_text().splitlines()[-1])
    return line["seconds"] / line["images"], line.get("seconds_without_loader", 0) / line["images"]


def with_peak_gigabytes(work, data, recipe):
    result = work(data, recipe)
    if (device := choose_device(recipe.device)).type == "cuda":
        return result, torch.cuda.max_memory_allocated(device) / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def measured(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak_gigabytes, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto", choices=("auto", "float32"))
    parser.add_argument("--steps", type=int, help="default: 2 on a CPU, 100 on a GPU")
    parser.add_argument("--batch-size", type=int, default=30, help="the baseline needs 0.6 GB a picture")
    parser.add_argument("--image-size", type=int, default=256)
    settings = vars(parser.parse_args())
    on_cpu = settings["device"] == "cpu"
    settings["steps_per_epoch"] = settings.pop("steps") or (2 if on_cpu else 100)
    # A GPU still tunes and allocates in the second epoch.
    recipe = load_recipe("paper", settings | {"epochs": 2 if on_cpu else 3, "val_fraction": 0})

    with tempfile.TemporaryDirectory() as folder, mock.patch.dict("os.environ", IADG_CACHE=folder):
        data = simulate_domains(Path(folder), clips=8)[0]
        plain, plain_peak = measured(plain_epoch, data, recipe)
        (ours, unloaded), our_peak = measured(our_epoch, data, recipe)
    print(f"training, s a picture: baseline {plain:.3g}, iadg {ours:.3g}: {plain / ours:.1f}x as fast")
    print(f"peak memory, GB: baseline {plain_peak:.1f}, iadg {our_peak:.1f}: {our_peak / plain_peak:.2f}x")
    if unloaded:
        print(f"with the loader, steps keep {unloaded / ours:.0%} of their pace on ready batches")


if __name__ == "__main__":
    main()
