"""A Dask worker's side of a run. The scheduler imports this too, so torch is imported only for a run."""

import asyncio
import hashlib
import io
import pickle
import sys
import threading
from contextlib import chdir, nullcontext, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from distributed import Worker, get_worker

import iadg
from iadg.errors import IadgError, UsageError, require_extra
from iadg.plugins import Plugin, load_plugins

if TYPE_CHECKING:
    from iadg.experiments.runs.execution import RunCache
    from iadg.experiments.runs.identity import Outcome, Run

# Seeds and the working folder belong to the process, and two commands may share a worker.
_ONE_RUN = threading.Lock()
_cache_by_command: dict[str, RunCache] = {}


@dataclass(frozen=True)
class Requirements:
    """What a worker must have in common with the command."""

    token: str
    token_file: Path
    """In the output folder. Another folder of the same name holds another token."""
    folder: Path
    """Where the command's relative paths start."""
    code: str
    plugins: tuple[Plugin, ...]
    quiet: bool
    """Whether the worker shares the command's terminal, on which it must not draw."""


class _Cancelled(Exception):
    pass


def _read_code_digest() -> str:
    root, digest = Path(iadg.__file__).parent, hashlib.sha256()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
        digest.update((root / name).read_text("utf-8").encode())
    return digest.hexdigest()


# Read on import, since a worker that outlives an upgrade goes on running what it has imported.
CODE_DIGEST = _read_code_digest()


def run_task(requirements: Requirements, gpu: int, pickled_run: bytes) -> Outcome:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled() -> None:
        # Also when the command was killed: the scheduler cancels the tasks of a client that is gone.
        if task.state == "cancelled":
            raise _Cancelled

    with (
        _ONE_RUN,
        chdir(requirements.folder) if requirements.folder.is_dir() else nullcontext(),
        redirect_stderr(io.StringIO() if requirements.quiet else sys.stderr),
    ):
        try:
            _check_requirements(requirements)
            load_plugins(requirements.plugins)  # and unloads those of earlier commands
            run = pickle.loads(pickled_run)
            _check_files(run)
        except IadgError as error:
            raise UsageError(f"the worker {worker.address}: {error}") from None
        from iadg.experiments.runs.execution import RunCache, finish_run

        _take_hardware(worker.state.nthreads, gpu)
        for token in _cache_by_command.keys() - {requirements.token}:
            del _cache_by_command[token]
        try:
            return finish_run(
                run, _cache_by_command.setdefault(requirements.token, RunCache()), stop_if_cancelled
            )
        except _Cancelled:
            return "cancelled"


async def leave(token: str, dask_worker: Worker) -> None:
    """Returns once the command's run has stopped here, and gives back the memory that its runs held."""
    while any(token in str(key) for key in dask_worker.active_keys):
        await asyncio.sleep(0.05)
    if _cache_by_command.pop(token, None):
        import torch

        torch.cuda.empty_cache()


def _check_requirements(requirements: Requirements) -> None:
    if requirements.code != CODE_DIGEST:
        raise UsageError("its iadg is not the same as this one; install this one there, and restart it")
    require_extra("train")
    if not requirements.token_file.is_file() or requirements.token_file.read_text() != requirements.token:
        raise UsageError(
            f"it does not share the folder {requirements.token_file.parent}; put --out on a shared disk"
        )


def _check_files(run: Run) -> None:
    from iadg.experiments.runs.identity import settings_of

    for data in (*run.trial.sources, *run.trial.targets):
        if not data.folder.exists():
            raise UsageError(
                f"it cannot see {data.folder}, which holds {data.name}; "
                "`iadg prepare` the data onto a shared disk, or set IADG_CACHE to one"
            )
        for sample in data.samples if run.as_predict else ():
            if sample.digest and not Path(sample.record.path).is_file():
                raise UsageError(f"it cannot see {sample.record.path}; put the data on a shared disk")
    if settings_of(run.method) != run.settings:
        raise UsageError(f"a file that {run.method.name} names is missing or different there")


def _take_hardware(threads: int, gpu: int) -> None:
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    from iadg.training.loop.hardware import usable_gpus

    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    threadpool_limits(threads)
    if count := usable_gpus():
        torch.cuda.set_device(gpu % count)
