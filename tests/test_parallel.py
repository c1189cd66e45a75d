import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from propagule import InputError, parallel, progress
from propagule.parallel import Fetched, run_jobs, stream_jobs


@pytest.fixture
def any_job_repays_a_process(monkeypatch):
    monkeypatch.setattr(parallel, "_TRIAL_S", 1e-12)
    monkeypatch.setattr(parallel, "_REPAYS_A_PROCESS_S", 1e-9)


@pytest.mark.parametrize("holds_gil", [False, True])
@pytest.mark.parametrize("workers", [1, 2, 5, None])
def test_answers_come_in_order(workers, holds_gil):
    answers = run_jobs(lambda n: n * n, range(40), workers=workers, label="", holds_gil=holds_gil)
    assert answers == [n * n for n in range(40)]


def test_jobs_start_only_a_few_ahead_of_a_slow_reader():
    started, ahead = [], []
    for read, _ in enumerate(stream_jobs(started.append, range(300), workers=2, label=""), start=1):
        threading.Event().wait(0.0002)
        ahead.append(len(started) - read)
    assert len(started) == 300
    assert max(ahead) <= 6


def test_a_failure_stops_the_jobs_after_it():
    started = []

    def work(job):
        started.append(job)
        if job == 3:
            raise InputError("no good")

    with pytest.raises(InputError, match="no good"):
        run_jobs(work, range(1000), workers=2, label="")
    assert len(started) < 12


def test_jobs_within_jobs_do_not_wait_for_their_own_pool():
    with ThreadPoolExecutor(2) as pool:

        def outer(n):
            return sum(run_jobs(lambda m: n * m, range(4), workers=pool, label=""))

        assert run_jobs(outer, range(5), workers=pool, label="") == [0, 6, 12, 18, 24]


def test_long_jobs_that_hold_the_gil_move_to_processes(any_job_repays_a_process):
    shared = np.arange(10)
    answers = run_jobs(lambda n: (shared[n], os.getpid()), range(10), workers=2, label="", holds_gil=True)
    assert [value for value, _ in answers] == list(range(10))
    assert [pid == os.getpid() for _, pid in answers] == [True] + [False] * 9


def test_a_process_that_dies_is_reported_and_replaced():
    with parallel.processes(1) as pool:
        start = pool.starter(lambda code: os._exit(code) if code else "fine")
        with pytest.raises(OSError, match="ended abruptly"):
            pool.answer(start(1))
        assert pool.answer(start(0)) == "fine"


def test_processes_end_when_their_parent_is_killed():
    script = (
        "import os; from propagule import parallel\n"
        "with parallel.processes(1) as pool: print(pool.answer(pool.starter(abs)(-3)), flush=True); os._exit(9)"
    )
    # The output ends only when every process that shares it has.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stdout) == (9, "3\n")


def test_fetched_data_travels_without_its_file(tmp_path):
    (tmp_path / "cells").write_text("123")
    with (tmp_path / "cells").open() as stream:
        sent = pickle.dumps(Fetched(stream.read))
    assert pickle.loads(sent)() == "123"


@pytest.mark.parametrize("display", [progress.Messages(), None])
def test_a_worker_process_speaks_only_where_its_parent_does(display, capfd):
    with progress.shown_on(display), parallel.processes(1) as pool:
        pool.answer(pool.starter(progress.say)("Compiling"))
    assert ("Compiling" in capfd.readouterr().err) == (display is not None)
