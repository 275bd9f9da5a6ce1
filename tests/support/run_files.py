"""Reading and comparing run folders."""

import json

import torch

from iadg.training.runs.checkpoint import Checkpoint


def read_log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def same_weights(one, other):
    first, second = Checkpoint.load(one), Checkpoint.load(other)
    return all(
        torch.equal(value, getattr(second, group)[name])
        for group in ("last", "best")
        for name, value in getattr(first, group).items()
    )
