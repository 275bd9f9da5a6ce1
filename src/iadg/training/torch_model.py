"""A run's network on a GPU, through torch. Faces are still found and cropped on the CPU."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from iadg.errors import IadgError, UsageError
from iadg.files import StrPath
from iadg.inference.scorer import Network
from iadg.parallel import usable_cores
from iadg.training.assembly import choose_hardware
from iadg.training.export.graph import patterns
from iadg.training.loop.hardware import choose_device, within_device_memory
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.selection import chosen_epoch

# Every batch is filled up to this, so that it is compiled once and no score depends on the others.
BATCH = 8
_TOLERANCE = 0.03


class TorchNetwork(Network):
    """The weights come from the run's checkpoint, and the rest from its model.onnx, which they must match.

    Crops that threads hand in at about the same time go through the network together.
    """

    def __init__(self, run: StrPath | None, precision: str, device: str) -> None:
        choose_device(device)
        if run is None or not Path(run).is_dir():
            raise UsageError(f"the device {device} needs a run folder as the model, not a model file")
        super().__init__(run, precision)
        if self.info.unsure:
            raise UsageError(f"{self.path} has two stages, which run on the CPU alone")
        if self.info.precision == "int8":
            raise UsageError(
                f"{self.path} is int8, which runs on the CPU alone; "
                f"`iadg export {run} --out {self.path}` puts a float32 model in its place"
            )
        checkpoint = Checkpoint.load(Path(run))
        self._hardware = choose_hardware(
            checkpoint.recipe.changed(device=device, precision=precision, compile="auto")
        )
        self.precision = "bfloat16" if self._hardware.bfloat16 else "float32"
        self.workers = max(usable_cores(), 2 * BATCH)
        network = checkpoint.network().eval().to(self._hardware.device)
        self._network = self._hardware.compiled(network.to(memory_format=torch.channels_last).forward)
        self._waiting: deque[tuple[np.ndarray, Future[float]]] = deque()
        self._device_thread = ThreadPoolExecutor(1)

        crops = patterns(self.info.crop.shape)
        difference = np.abs(np.subtract(self._score(crops), super()._score(crops))).max()
        same_epoch = self.info.provenance.get("epoch") == chosen_epoch(checkpoint.log)["epoch"]
        if not (same_epoch and difference <= _TOLERANCE):
            raise IadgError(
                f"the checkpoint on {device} does not score as {self.path} does; "
                "finish a stopped run with --resume, or try --precision float32"
            )

    def _score(self, crops: np.ndarray) -> list[float]:
        jobs = [(crop, Future[float]()) for crop in crops]
        self._waiting.extend(jobs)
        self._device_thread.submit(self._score_waiting)
        return [score.result() for _, score in jobs]

    def _score_waiting(self) -> None:
        while jobs := [self._waiting.popleft() for _ in range(min(BATCH, len(self._waiting)))]:
            try:
                batch = torch.from_numpy(np.stack([jobs[row % len(jobs)][0] for row in range(BATCH)]))
                with within_device_memory(), torch.no_grad(), self._hardware.autocast():
                    scores = self._network(batch.to(self._hardware.device)).tolist()
            except Exception as error:
                for _, score in jobs:
                    score.set_exception(error)
            else:
                for (_, score), value in zip(jobs, scores, strict=False):
                    score.set_result(value)
