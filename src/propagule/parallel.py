"""Independent jobs on several cores, or on a cluster. Results come in order, whatever the number of workers."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Generic, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from propagule import progress

Job = TypeVar("Job")
Answer = TypeVar("Answer")
Workers: TypeAlias = int | Executor | None
"""A number of cores, an executor of the caller's own, or None for every core."""

# Enough that a slow job seldom leaves a worker idle, and few enough that waiting answers take little memory.
_JOBS_AHEAD_PER_WORKER = 3
# A process takes about a second to start and load its libraries.
_REPAYS_A_PROCESS_S = 2.0
_TRIAL_S = 0.1
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

_cluster: ContextVar[Pool | None] = ContextVar("cluster", default=None)
_inside_job: ContextVar[bool] = ContextVar("inside_job", default=False)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads would compete with ours, and their number changes the rounding of sums.

    This reaches only the libraries already loaded, so import scipy.linalg first where it is needed.
    """
    limits: AbstractContextManager[object] = _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")
    return limits


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def cores() -> int:
    """The cores that this process may use, which on a shared computer are fewer than it has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Pool:
    """Somewhere to run jobs."""

    def __init__(self, executor: Executor, slots: int) -> None:
        self.executor, self._slots = executor, slots

    def slots(self) -> int:
        """How many jobs run at once."""
        return self._slots

    def starter(self, work: Callable[[Job], Answer]) -> Callable[[Job], Future[Answer]]:
        """A function that starts `work` on one job."""
        return lambda job: self.executor.submit(work, job)

    def finished(self, futures: Collection[Future[Answer]]) -> set[Future[Answer]]:
        """Wait until some of these have ended."""
        return wait(futures, return_when=FIRST_COMPLETED).done

    def answer(self, future: Future[Answer]) -> Answer:
        return future.result()


class _Threads(Pool):
    def starter(self, work: Callable[[Job], Answer]) -> Callable[[Job], Future[Answer]]:
        context = copy_context()
        return super().starter(lambda job: context.copy().run(work, job))


class _Processes(Pool):
    """Local processes for one `work`. They start with the first job, and again after one of them has crashed."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._executor: Any = None

    def starter(self, work: Callable[[Job], Answer]) -> Callable[[Job], Future[Answer]]:
        from multiprocessing import Pipe

        import cloudpickle
        from loky import BrokenProcessPool, ProcessPoolExecutor

        packed = cloudpickle.dumps(partial(_shown_on, progress.for_other_processes(), work))

        def start(job: Job) -> Future[Answer]:
            if self._executor is None:
                theirs, self._lifeline = Pipe(duplex=False)
                self._executor = ProcessPoolExecutor(
                    self._slots, initializer=_receive, initargs=(packed, theirs), env=_ONE_THREAD
                )
            try:
                future: Future[Answer] = self._executor.submit(_run_received, job)
            except BrokenProcessPool:
                self.close()
                return start(job)
            return future

        return start

    def answer(self, future: Future[Answer]) -> Answer:
        from loky import BrokenProcessPool

        try:
            return future.result()
        except BrokenProcessPool as error:
            raise OSError("a worker process ended abruptly, perhaps for lack of memory; try fewer --workers") from error

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._lifeline.close()
            self._executor = None


def _shown_on(display: progress.Display | None, work: Callable[[Job], Answer], job: Job) -> Answer:
    with progress.shown_on(display):
        return work(job)


_received: Callable[[Any], Any]
"""In a local worker process, its work."""


def _receive(packed: bytes, lifeline: Any) -> None:
    global _received
    # Ctrl-C reaches every process, and the parent ends these.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
    _received = pickle.loads(packed)


def _end_with_parent(lifeline: Any) -> None:
    """Nothing is ever sent down this pipe: it closes when the parent ends, even if that was killed."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)


def _run_received(job: object) -> Any:
    return _received(job)


@contextmanager
def processes(workers: int | None) -> Iterator[Pool]:
    """The cluster if there is one, or else local processes: for long jobs that threads cannot run side by side."""
    if cluster := _cluster.get():
        yield cluster
        return
    with closing(_Processes(workers or cores())) as pool:
        yield pool


@contextmanager
def sent_to(cluster: Pool | None) -> Iterator[None]:
    """Run the enclosed work's jobs on `cluster`, whatever number of workers it asks for.

    None keeps them on this computer, as jobs that open the user's files must be.
    """
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def on_cluster() -> bool:
    return _cluster.get() is not None


@dataclass(frozen=True)
class Fetched(Generic[Answer]):
    """A job's data from an open file. A thread reads it when called; another process is sent what was read."""

    read: Callable[[], Answer]

    def __call__(self) -> Answer:
        return self.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetched, (partial(_itself, self.read()),)


def _itself(value: Answer) -> Answer:
    return value


def stream_jobs(
    work: Callable[[Job], Answer], jobs: Sequence[Job], *, workers: Workers, label: str, holds_gil: bool = False
) -> Generator[Answer, None, None]:
    """Yield `work` applied to each job. Give each job its own random stream, so that order does not matter.

    Large data that all jobs share belongs in `work`, which another process is sent once. Jobs start only a few
    ahead of the answer that is due. Jobs within a job run in turn, as waiting for a free worker could take for ever.

    Parameters
    ----------
    holds_gil
        Whether the work spends so long in Python itself that threads take turns. It then moves to local processes,
        if it lasts long enough to repay their start.
    """
    with one_blas_thread(), closing(_answers(work, jobs, workers, holds_gil)) as answers:
        yield from progress.track(answers, label, len(jobs))


def run_jobs(
    work: Callable[[Job], Answer], jobs: Sequence[Job], *, workers: Workers, label: str, holds_gil: bool = False
) -> list[Answer]:
    """All the answers of `stream_jobs`."""
    return list(stream_jobs(work, jobs, workers=workers, label=label, holds_gil=holds_gil))


def _answers(
    work: Callable[[Job], Answer], jobs: Sequence[Job], workers: Workers, holds_gil: bool
) -> Generator[Answer, None, None]:
    as_job = partial(_as_job, work)
    if len(jobs) <= 1 or _inside_job.get():
        yield from map(work, jobs)
    elif isinstance(workers, Executor):
        yield from _in_order(Pool(workers, getattr(workers, "_max_workers", cores())), as_job, jobs)
    elif cluster := _cluster.get():
        yield from _in_order(cluster, as_job, jobs)
    elif (slots := min(workers or cores(), len(jobs))) == 1:
        yield from map(work, jobs)
    else:
        with ThreadPoolExecutor(slots) as executor:
            yield from (_timed_first if holds_gil else _in_order)(_Threads(executor, slots), as_job, jobs)


def _in_order(
    pool: Pool, work: Callable[[Job], Answer], jobs: Iterable[Job], under_way: Iterable[Future[Answer]] = ()
) -> Generator[Answer, None, None]:
    starts, running = map(pool.starter(work), jobs), deque(under_way)
    try:
        running.extend(islice(starts, _JOBS_AHEAD_PER_WORKER * pool.slots()))
        while running:
            answer = pool.answer(running[0])
            running.popleft()
            running.extend(islice(starts, 1))
            yield answer
    finally:
        for future in running:
            future.cancel()


def _timed_first(threads: Pool, work: Callable[[Job], Answer], jobs: Sequence[Job]) -> Generator[Answer, None, None]:
    """Time the first jobs one by one, and give the rest to as many processes as they would repay."""
    start, done, spent_s = threads.starter(work), 0, 0.0
    under_way: list[Future[Answer]] = []
    while done < len(jobs) and spent_s < _TRIAL_S and not under_way:
        began, future = time.perf_counter(), start(jobs[done])
        is_over = wait([future], _REPAYS_A_PROCESS_S / 2).done
        done, spent_s = done + 1, spent_s + time.perf_counter() - began
        if is_over:
            yield future.result()
        else:
            under_way.append(future)
    rest = jobs[done:]
    repaid = len(rest) if under_way else int(len(rest) * spent_s / done / _REPAYS_A_PROCESS_S)
    with closing(_Processes(min(threads.slots(), repaid))) as pool:
        yield from _in_order(pool if repaid > 1 else threads, work, rest, under_way)


def _as_job(work: Callable[[Job], Answer], job: Job) -> Answer:
    token = _inside_job.set(True)
    try:
        return work(job)
    finally:
        _inside_job.reset(token)
