import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

from exacttensor.cli.app import run
from exacttensor.errors import InputError, WorkerError
from exacttensor.workers import choose_workers

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def test_the_tasks_of_a_killed_worker_run_again(tmp_path):
    def square(number):
        if number == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(9)
        return number**2

    with choose_workers(2) as workers:
        results = list(workers.run(square, {n: n for n in range(8)}))
    assert sorted(results) == [(n, n**2) for n in range(8)] and (tmp_path / "killed").exists()


def test_a_users_broken_executor_is_replaced():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os._exit, (9,)) as pool:  # noqa: SIM117
        with choose_workers(executor=pool) as workers:
            assert dict(workers.run(abs, {"a": -1, "b": -2})) == {"a": 1, "b": 2}


def test_a_task_that_kills_every_worker_is_named(monkeypatch):
    monkeypatch.setattr("exacttensor.workers.MAX_LOSSES", 1)
    with pytest.raises(WorkerError, match="killed 2 times"), choose_workers(2) as workers:
        list(workers.run(os._exit, {0: 9}))


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing\n"
        "from exacttensor.workers import choose_workers\n"
        "multiprocessing.set_start_method('spawn')\n"
        "with choose_workers(2) as workers:\n"
        "    print(sorted(workers.run(abs, {0: -1, 1: -2})))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "[(0, 1), (1, 2)]\n"


def test_only_an_executor_is_taken_for_one():
    with pytest.raises(InputError, match="get_executor"), choose_workers(executor=4):
        pass


@pytest.mark.parametrize("stops", [False, True])
def test_a_lost_dask_cluster_is_one_line_and_exit_code_one(stops, monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("exacttensor.workers.CONNECT_SECONDS", 3 if stops else 1)
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster:

        def stop_once_busy():
            while not cluster.scheduler.tasks:
                time.sleep(0.02)
            cluster.close()

        stopper = threading.Thread(target=stop_once_busy if stops else None, daemon=True)
        stopper.start()
        assert run(["study", "--sizes", "4", "--scheduler", cluster.scheduler_address]) == 1
        stopper.join()
    (line,) = capsys.readouterr().err.splitlines()
    assert ("stopped" if stops else "no worker") in line
