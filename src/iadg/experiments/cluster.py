"""Working through runs, in this process or in several that share the cores."""

import functools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path

import cv2
import torch
from threadpoolctl import threadpool_limits

from iadg.errors import IadgError, UsageError
from iadg.experiments.execution import Memory, execute
from iadg.experiments.identity import Run
from iadg.parallel import usable_cores


def work_through(runs: Sequence[Run], jobs: int) -> Generator[tuple[Run, str], None, None]:
    """Starts them in order. Yields each as it ends, with the cause if it failed."""
    jobs = min(jobs, len(runs))
    if jobs <= 1:
        memory = Memory()
        yield from ((run, _attempt(run, memory)) for run in runs)
        return
    context = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP survives a fork
    lifeline, held = context.Pipe(duplex=False)
    threads = max(1, usable_cores() // jobs)
    with ProcessPoolExecutor(jobs, context, _start_worker, (threads, lifeline)) as pool, held, lifeline:
        started = {pool.submit(_attempt_in_worker, run): run for run in runs}
        try:
            yield from ((started[future], future.result()) for future in as_completed(started))
        except BrokenProcessPool:
            raise IadgError(
                "a worker was killed, perhaps for lack of memory; run this again with fewer --jobs to resume"
            ) from None


def _attempt(run: Run, memory: Memory) -> str:
    """One run that diverges does not cost the others their night. A wrong request would fail them all."""
    try:
        execute(run, memory)
    except UsageError:
        raise
    except IadgError as error:
        return str(error)
    return ""


_worker_memory = functools.cache(Memory)


def _attempt_in_worker(run: Run) -> str:
    return _attempt(run, _worker_memory())


def _start_worker(threads: int, lifeline: Connection) -> None:
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    threadpool_limits(threads)
    # The parent alone answers Ctrl-C and draws on the terminal.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 (for the life of the process)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()


def _end_with_parent(lifeline: Connection) -> None:
    """The pipe closes however the parent stops. Every file is written whole, so ending at once is safe."""
    multiprocessing.connection.wait([lifeline])
    os._exit(0)
