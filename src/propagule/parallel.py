"""Independent jobs on several cores, or on a cluster. Results come in order, whatever the number of workers."""

from __future__ import annotations

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager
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
"""A number of threads, an executor of the caller's own, or None for every core."""

# Enough that a slow job seldom leaves a worker idle, and few enough that waiting answers take little memory.
_JOBS_AHEAD_PER_WORKER = 3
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
        return partial(self.executor.submit, work)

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
    """They start with the first job, and again after one has crashed."""

    def __init__(self, slots: int) -> None:
        self._slots, self.started = slots, False

    def starter(self, work: Callable[[Job], Answer]) -> Callable[[Job], Future[Answer]]:
        def start(job: Job) -> Future[Answer]:
            from loky import get_reusable_executor

            self.executor = get_reusable_executor(self._slots, initializer=_leave_interrupts_to_parent, env=_ONE_THREAD)
            self.started = True
            return self.executor.submit(work, job)

        return start

    def answer(self, future: Future[Answer]) -> Answer:
        from loky import BrokenProcessPool

        try:
            return future.result()
        except BrokenProcessPool:
            raise OSError("a worker process ended abruptly, perhaps for lack of memory; try fewer --workers") from None


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def processes(workers: int | None) -> Iterator[Pool]:
    """The cluster if there is one, or else local processes: for long jobs that threads cannot run side by side."""
    if cluster := _cluster.get():
        yield cluster
        return
    pool = _Processes(workers or cores())
    try:
        yield pool
    finally:
        if pool.started:
            pool.executor.shutdown(kill_workers=True)  # type: ignore[call-arg]


@contextmanager
def sent_to(cluster: Pool) -> Iterator[None]:
    """Run the enclosed work's jobs on `cluster`, whatever number of workers it asks for."""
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
    work: Callable[[Job], Answer], jobs: Sequence[Job], *, workers: Workers, label: str
) -> Generator[Answer, None, None]:
    """Yield `work` applied to each job. Give each job its own random stream, so that order does not matter.

    Large data that all jobs share belongs in `work`, which a cluster is sent once. Jobs start only a few ahead of
    the answer that is due. Jobs within a job run in turn, as waiting for a free worker could wait for ever.
    """
    with one_blas_thread(), _pool(workers, len(jobs)) as pool:
        answers = (work(job) for job in jobs) if pool is None else _in_order(pool, work, jobs)
        with closing(answers):
            yield from progress.track(answers, label, len(jobs))


def run_jobs(work: Callable[[Job], Answer], jobs: Sequence[Job], *, workers: Workers, label: str) -> list[Answer]:
    """All the answers of `stream_jobs`."""
    return list(stream_jobs(work, jobs, workers=workers, label=label))


@contextmanager
def _pool(workers: Workers, jobs: int) -> Iterator[Pool | None]:
    if jobs <= 1 or _inside_job.get():
        yield None
    elif isinstance(workers, Executor):
        yield Pool(workers, getattr(workers, "_max_workers", cores()))
    elif cluster := _cluster.get():
        yield cluster
    elif (threads := min(workers or cores(), jobs)) == 1:
        yield None
    else:
        with ThreadPoolExecutor(threads) as executor:
            yield _Threads(executor, threads)


def _in_order(pool: Pool, work: Callable[[Job], Answer], jobs: Sequence[Job]) -> Generator[Answer, None, None]:
    starts = map(pool.starter(partial(_as_job, work)), jobs)
    running: deque[Future[Answer]] = deque()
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


def _as_job(work: Callable[[Job], Answer], job: Job) -> Answer:
    token = _inside_job.set(True)
    try:
        return work(job)
    finally:
        _inside_job.reset(token)
