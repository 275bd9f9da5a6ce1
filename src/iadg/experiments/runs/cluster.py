"""Working through runs on a Dask cluster, which is started here or is the user's own."""

import itertools
import logging
import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, wait
from distributed.comm.addressing import get_address_host

from iadg.errors import IadgError, UsageError
from iadg.experiments.runs import worker
from iadg.experiments.runs.identity import Outcome, Run
from iadg.files import write_whole
from iadg.parallel import usable_cores
from iadg.plugins import loaded_plugins

log = logging.getLogger(__name__)

CONNECT_SECONDS, NO_WORKER_SECONDS, STOP_SECONDS = 10, 30, 60
_MOST_DEATHS = 3

_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask would leave its thread limits in this process's environment. `worker` sets its own.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
}


def work_on_cluster(runs: Sequence[Run], jobs: int, scheduler: str | None) -> Generator[tuple[Run, Outcome]]:
    """Starts them in order, one at a time on each worker, and yields each as it ends."""
    with _connected(jobs, scheduler) as client:
        dispatch = _Dispatch(client, runs, local=scheduler is None)
        try:
            yield from dispatch.outcomes()
        except ConnectionError, CancelledError, TimeoutError:
            raise IadgError("lost the connection to the scheduler; the same command carries on") from None
        finally:
            dispatch.stop()


@contextmanager
def _connected(jobs: int, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as held:
        # A run carries the list of its samples, which is no mistake to be warned of.
        held.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        if scheduler is None:
            held.enter_context(dask.config.set(_LOCAL_CONFIG))
            cluster = LocalCluster(
                host="127.0.0.1",
                n_workers=jobs,
                threads_per_worker=max(1, usable_cores() // jobs),
                memory_limit=0,  # or Dask pauses a worker at its even share of the memory
                # Dask serves HTTP even without a dashboard. This leaves it no pages, and a free port.
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                preload=[_IGNORE_CTRL_C],
            )
            yield held.enter_context(Client(held.enter_context(cluster), set_as_default=False))
            return
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise IadgError(f"cannot reach a Dask scheduler at {scheduler}: {cause}") from None
        yield held.enter_context(client)


class _Dispatch:
    """Names the worker for each run, since Dask would give a worker as many as it has threads."""

    def __init__(self, client: Client, runs: Sequence[Run], local: bool) -> None:
        self._client, self._waiting = client, deque(runs)
        self._running: dict[str, tuple[Run, Future]] = {}
        self._gpus: dict[str, int] = {}
        self._deaths: Counter[Run] = Counter()
        token, token_file = uuid.uuid4().hex, runs[0].out / ".iadg-command"
        write_whole(token_file, token)
        self._requirements = worker.Requirements(
            token, token_file, Path.cwd(), worker.CODE_DIGEST, loaded_plugins(), quiet=local
        )

    def outcomes(self) -> Iterator[tuple[Run, Outcome]]:
        try:
            _check_installed("the scheduler", self._client.run_on_scheduler(find_spec, worker.__name__))
        except ImportError as error:
            _check_installed("the scheduler", error)
        last_had_workers = time.monotonic()
        while self._waiting or self._running:
            present = set(self._client.nthreads())
            for address in self._running.keys() - present:
                yield from self._lost(address)
            self._admit(present)
            if self._gpus:
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > NO_WORKER_SECONDS:
                raise IadgError(
                    f"the scheduler has had no workers for {NO_WORKER_SECONDS} s; "
                    "start some with `dask worker`, and the same command carries on"
                )
            for address in sorted(self._gpus.keys() - self._running.keys())[: len(self._waiting)]:
                self._start(self._waiting.popleft(), address)
            yield from self._ended()

    def stop(self) -> None:
        """Dask cannot interrupt a task. A run stops itself once it is cancelled, and this waits for that."""
        with suppress(OSError, CancelledError):
            self._client.cancel([future for _, future in self._running.values()])
            if present := list(self._gpus.keys() & self._client.nthreads().keys()):
                self._client.run(
                    worker.leave,
                    self._requirements.token,
                    workers=present,
                    on_error="ignore",
                    callback_timeout=STOP_SECONDS,
                )

    def _admit(self, present: set[str]) -> None:
        """Numbers the workers of each machine, so that each can take a GPU of its own."""
        self._gpus = {address: gpu for address, gpu in self._gpus.items() if address in present}
        if not (new := sorted(present - self._gpus.keys())):
            return
        answers = self._client.run(find_spec, worker.__name__, workers=new, on_error="return")
        for address, answer in answers.items():
            if not isinstance(answer, OSError):  # it has just died
                _check_installed(f"the worker {address}", answer)
                host = get_address_host(address)
                taken = {gpu for other, gpu in self._gpus.items() if get_address_host(other) == host}
                self._gpus[address] = next(gpu for gpu in itertools.count() if gpu not in taken)

    def _start(self, run: Run, address: str) -> None:
        # Pickled here, so that the scheduler need not import torch to pass it on.
        arguments = self._requirements, self._gpus[address], pickle.dumps(run)
        key = f"iadg-{self._requirements.token}-{run.key}-{self._deaths[run]}"
        future = self._client.submit(worker.run_task, *arguments, key=key, workers=[address])
        self._running[address] = run, future

    def _ended(self) -> Iterator[tuple[Run, Outcome]]:
        """Waits up to a second."""
        if not self._running:
            time.sleep(0.2)
            return
        with suppress(TimeoutError), self._client.as_current():
            wait([future for _, future in self._running.values()], 1, "FIRST_COMPLETED")
        for address, (run, future) in list(self._running.items()):
            if not future.done():
                continue
            try:
                # Without a limit, this waits for ever if the worker dies before it has answered.
                outcome = self._client.sync(self._client.gather, future, callback_timeout=CONNECT_SECONDS)
            except KilledWorker:
                yield from self._lost(address)
            except TimeoutError:
                continue
            else:
                del self._running[address]
                yield run, outcome

    def _lost(self, address: str) -> Iterator[tuple[Run, Outcome]]:
        run, future = self._running.pop(address)
        future.cancel()
        self._deaths[run] += 1
        if self._deaths[run] < _MOST_DEATHS:
            log.warning("the worker %s is gone; another will resume %s", address, run)
            self._waiting.appendleft(run)
        else:
            yield run, f"its worker died {_MOST_DEATHS} times, perhaps for lack of memory"


def _check_installed(where: str, answer: Any) -> None:
    if answer is None or isinstance(answer, Exception):
        raise UsageError(f"{where} lacks this version of iadg; install it there, with the `train` extra")
