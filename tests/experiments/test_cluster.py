"""Grids on Dask. Every scheduler and worker here is the test's own, on the loopback."""

import _thread
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch
from distributed import LocalCluster
from filelock import FileLock

from iadg.errors import IadgError, UsageError
from iadg.experiments.benchmarking import benchmark
from iadg.experiments.runs import cluster, execution, worker
from iadg.plugins import load_plugins


@contextmanager
def scheduler_with(workers):
    """Its workers are threads of this process, and have as many threads as torch, which they set."""
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=torch.get_num_threads(),
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    ) as started:
        yield started


@pytest.fixture(scope="module")
def own():
    with scheduler_with(1) as started:
        yield started


def until(found):
    deadline = time.monotonic() + 120
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_jobs_give_the_same_table_and_leave_nothing_behind(cameras, tmp_path, run_cli):
    threads = os.environ.get("OMP_NUM_THREADS")
    for jobs in (1, 2):
        done = run_cli(
            "benchmark", *cameras[:2], "--out", tmp_path / str(jobs), "--recipe=LBP", "--jobs", jobs
        )
        assert done.exit_code == 0
        assert re.search(r"^\| lbp +\| +\d+\.\d\d ", done.stdout, re.MULTILINE)
    assert (tmp_path / "1/leave-one-out.csv").read_text() == (tmp_path / "2/leave-one-out.csv").read_text()
    assert not [child for child in psutil.Process().children() if "spawn_main" in str(child.cmdline())]
    assert os.environ.get("OMP_NUM_THREADS") == threads


PLUGIN = """
from iadg.methods import Method, Settings

class Mine(Method):
    name = "mine"

    class Settings(Settings):
        table: str = ""

    def losses(self, batch, progress):
        log_odds = self.network.classifier.decide(self.network.embed(batch.features))
        return {{"classification": batch.mean(batch.cross_entropy(log_odds))}}

    def end_epoch(self):
        return {{"edition": {}}}
"""


def test_an_edited_plugin_makes_a_new_run_on_a_worker_that_stays(own, cameras, tmp_path, tiny, run_cli):
    plugin, recipe, out = tmp_path / "mine.py", tmp_path / "mine.yaml", tmp_path / "out"
    recipe.write_text(json.dumps(tiny | {"method": "mine", "epochs": 1, "table": str(tmp_path / "table")}))

    def editions(edition, table):
        plugin.write_text(PLUGIN.format(edition))
        (tmp_path / "table").write_text(table)
        options = [
            "--target=phone",
            "--recipe",
            recipe,
            "--plugin",
            plugin,
            "--scheduler",
            own.scheduler_address,
        ]
        assert run_cli("benchmark", *cameras[:2], "--out", out, *options).exit_code == 0
        return sorted(json.loads(log.read_text())["edition"] for log in out.glob("runs/*/log.jsonl"))

    try:
        assert [editions(1, "a"), editions(1, "a"), editions(2, "a")] == [[1], [1], [1, 2]]
        assert editions(2, "b") == [1, 2, 2]
        with pytest.raises(UsageError, match="--set table: no row's method"):
            benchmark(cameras[:2], out, "binary", {"table": "other"})
    finally:
        load_plugins(())


def test_ctrl_c_stops_the_run_on_the_cluster(own, cameras, tmp_path, tiny):
    def interrupt():
        until(lambda: list(tmp_path.glob("runs/*/log.jsonl")))
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    endless = tiny | {"steps_per_epoch": 5000}
    with pytest.raises(KeyboardInterrupt):
        benchmark(cameras[:2], tmp_path, "binary", endless, scheduler=own.scheduler_address)
    assert not own.workers[0].active_keys
    assert not own.scheduler.tasks
    assert [path.read_text() for path in tmp_path.glob("runs/*/log.jsonl")] == [""]


def test_a_run_without_training_steps_can_be_stopped(cameras, tmp_path, executed):
    benchmark(cameras[:2], tmp_path, "shortcuts", targets="phone")
    with pytest.raises(ZeroDivisionError):
        execution.execute(executed[0], execution.RunCache(), lambda: 1 / 0)


def test_a_run_waits_for_its_other_writer_and_takes_that_result(cameras, tmp_path, executed):
    benchmark(cameras[:2], tmp_path, "shortcuts", targets="phone")
    (run,) = executed
    result = (run.folder / "result.json").rename(tmp_path / "result.json")
    other, asked = FileLock(run.folder / execution.LOCK), []
    other.acquire()

    def finish_elsewhere():
        asked.append(1)
        if len(asked) == 2:
            result.rename(run.folder / "result.json")
            other.release()

    assert execution.finish_run(run, execution.RunCache(), finish_elsewhere) == run.load()
    assert (len(asked), len(executed)) == (2, 1)


@pytest.mark.parametrize(
    ("change", "message"), [({"code": "other"}, "not the same"), ({"token": "other"}, "does not share")]
)
def test_a_worker_that_differs_is_refused(own, cameras, tmp_path, monkeypatch, change, message):
    check = worker._check_requirements
    monkeypatch.setattr(worker, "_check_requirements", lambda wanted: check(replace(wanted, **change)))
    with pytest.raises(UsageError, match=rf"the worker tcp://127\.0\.0\.1.*{message}"):
        benchmark(cameras[:2], tmp_path, "shortcuts", scheduler=own.scheduler_address)


def test_a_cluster_without_iadg_is_refused(own, cameras, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "__name__", "absent.worker")
    with pytest.raises(UsageError, match="lacks this version of iadg"):
        benchmark(cameras[:2], tmp_path, "shortcuts", scheduler=own.scheduler_address)


def test_a_scheduler_that_is_absent_or_has_no_workers_is_named(cameras, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.1)
    with scheduler_with(0) as empty, pytest.raises(IadgError, match="has had no workers"):
        benchmark(cameras[:2], tmp_path, "shortcuts", scheduler=empty.scheduler_address)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "nonsense://"):
            with pytest.raises(IadgError, match="cannot reach a Dask scheduler"):
                benchmark(cameras[:2], tmp_path, "shortcuts", scheduler=address)


@pytest.mark.manual
def test_the_table_completes_when_one_of_two_workers_is_killed(cameras, tmp_path, tiny):
    def finished():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/result.json")}

    def midway():
        """A worker that has finished an epoch of a run, once another run has ended."""
        assert not work.done(), work.exception()
        for process in workers if finished() else ():
            for file in process.open_files():
                run = Path(file.path).parent
                log = run / "log.jsonl"
                if file.path.endswith(execution.LOCK) and log.exists() and log.read_text().count("\n") == 1:
                    return process, run, log.read_text()
        return None

    settings = tiny | {"epochs": 4}
    with scheduler_with(0) as started, ThreadPoolExecutor(1) as beside, ExitStack() as held:
        address, workers = started.scheduler_address, []
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads=1"]
        for _ in range(2):
            options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = held.enter_context(subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL))
            held.callback(process.kill)
            workers.append(psutil.Process(process.pid))
        until(lambda: len(started.scheduler.workers) == 2)
        work = beside.submit(benchmark, cameras[:2], tmp_path, "binary", settings, seeds=3, scheduler=address)
        victim, run, first_epoch = until(midway)
        victim.kill()
        before = finished()
        table = work.result()

    assert table.seeds == 3
    assert len(finished()) == 6
    assert before.items() < finished().items()
    log = (run / "log.jsonl").read_text()
    assert log.startswith(first_epoch)  # with the seconds that it took, so it was not trained again
    assert [json.loads(line)["epoch"] for line in log.splitlines()] == [1, 2, 3, 4]
