"""One ordered map over tasks, on this machine's cores or on a Dask cluster.

An entry point chooses where with `workers`, and code at any depth calls `map`. Tasks, and their
seeds, follow from the input alone, so that results never depend on the workers.
"""

import functools
import itertools as it
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from coalscope import _worker, progress
from coalscope.errors import InputError, check_range, optional

T = TypeVar("T")
R = TypeVar("R")
_Report = Callable[[int, _worker.Outcome], None]
log = logging.getLogger(__name__)

MOST_JOBS = 4096
START_SECONDS = {"process": 2.0, "thread": 0.02}  # the work left that makes one more worth starting
CONNECT_SECONDS = 10
_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Workers:
    """Processes, or a connection to a cluster, made when first needed."""

    def __init__(self, jobs: int | None, scheduler: Any, stack: ExitStack) -> None:
        self.jobs, self.scheduler, self._stack = jobs, scheduler, stack
        self.idle: list[Executor] = []

    def process(self) -> Executor:
        """An executor of one process, which can then keep a function between tasks."""
        with suppress(IndexError):
            return self.idle.pop()
        from multiprocessing import resource_tracker

        import loky

        executor = loky.ProcessPoolExecutor(
            1, initializer=_worker.follow, initargs=(os.getpid(),), env=dict.fromkeys(_BLAS, "1")
        )
        # The process inherits this thread's mask, and so leaves Ctrl-C to its parent. The tracker
        # would clear that mask if it started later.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        return executor

    @functools.cached_property
    def client(self) -> Any:
        if hasattr(self.scheduler, "get_executor"):
            return self.scheduler
        dask = optional("distributed", extra="cluster", purpose="--scheduler")
        # Dask logs tracebacks for faults that end here in one message.
        self._stack.enter_context(dask.utils.silence_logging_cmgr(logging.CRITICAL + 1))
        try:
            dask.comm.get_address_host_port(self.scheduler)
            client = dask.Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, NotImplementedError) as error:
            remedy = "Give the address that `dask scheduler` prints, as in tcp://HOST:8786."
            raise InputError(f"no Dask scheduler answers at {self.scheduler}.", remedy) from error
        return self._stack.enter_context(closing(client))

    def dismiss(self) -> None:
        while self.idle:
            _kill(self.idle.pop())


def _kill(executor: Any) -> None:
    executor.shutdown(kill_workers=True)


_workers: ContextVar[_Workers | None] = ContextVar("workers", default=None)


@contextmanager
def workers(jobs: int | None = None, scheduler: Any = None) -> Iterator[None]:
    """Run each `map` within on `jobs` cores, or on a Dask `scheduler`: an address or a Client.

    With neither, an enclosing choice stands, or else every core that this process may use.
    """
    if jobs is not None:
        check_range("jobs", jobs, 1, MOST_JOBS)
    outer, choice = _workers.get(), (jobs, scheduler)
    if _worker.is_busy.get() or (outer and choice in ((None, None), (outer.jobs, outer.scheduler))):
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        chosen = _Workers(jobs, scheduler, stack)
        stack.callback(_workers.reset, _workers.set(chosen))
        stack.callback(chosen.dismiss)
        yield


@functools.lru_cache(1)
def _libraries(_modules: int) -> Any:
    """Finding the BLAS libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def map(
    function: Callable[[T], R],
    tasks: Iterable[T],
    *,
    label: str | None = None,
    total: int | None = None,
    threads: bool = False,
    finished: Callable[[int, R], None] = lambda index, result: None,
) -> list[R]:
    """[function(task) for task in tasks], with a progress bar if there is a `label`.

    The function, which may be a closure, goes to each worker once, so it should hold the bulky
    data. With `threads`, it must be thread-safe and spend its time in kernels. A map within a
    task runs inline. Of several failures, that of the first task is raised. `total` counts tasks
    that come from an iterator. `finished` hears of each result as it comes, in any thread.
    """
    total = len(tasks) if isinstance(tasks, Sized) else total
    if _worker.is_busy.get():
        return [function(task) for task in tasks]
    with workers(), progress.bar(label, total if total != 1 else None) as advance:

        def report(index: int, outcome: _worker.Outcome) -> None:
            finished(index, outcome.value)
            advance()

        chosen = _workers.get()
        assert chosen is not None
        if chosen.scheduler is not None:
            return _on_cluster(chosen.client, function, tasks, report)
        if total == 1:  # its own maps may use the workers
            results = [function(task) for task in tasks]
            finished(0, results[0])
            return results
        return _Shift(chosen, function, tasks, total, report, threads).run()


def batches(count: int, size: int) -> list[int]:
    """Sizes that add up to `count`. Pair them with `rng.spawn(len(sizes))` to make tasks."""
    return [min(size, count - first) for first in range(0, count, size)]


class _Shift:
    """The caller works through the tasks, and others join it only while enough work is left.

    A worker takes no task until it has started and holds the function, so a short map never
    waits for one, and one that cannot start or unpickle the function does no harm.
    """

    def __init__(
        self,
        chosen: _Workers,
        function: Callable[[Any], Any],
        tasks: Iterable[Any],
        total: int | None,
        report: _Report,
        threads: bool,
    ) -> None:
        self._chosen, self._function, self._tasks = chosen, function, iter(tasks)
        self._total, self._report, self._threads = total, report, threads
        self._outcomes: list[Future[_worker.Outcome]] = []
        self._taking = threading.Lock()
        self._hiring = threading.Lock()
        self._over = threading.Event()
        self._context, self._is_closed = copy_context(), False
        self._lanes: list[threading.Thread] = []
        self._working: list[threading.Thread] = []  # the caller, and the lanes that are ready
        self._busy: list[Executor] = []

    def run(self) -> list[Any]:
        if self._chosen.jobs != 1:
            try:
                # Now, since a function that is running may be halfway through changing a cache.
                self._packed = b"" if self._threads else _worker.pack(self._function)
                threading.Thread(target=self._recruit, daemon=True).start()
            except Exception as error:
                log.debug("Going on without workers (%r).", error)
        try:
            self._work(self._inline)
            return [outcome.result().delivered() for outcome in self._outcomes]
        finally:
            self._over.set()
            with self._hiring:
                self._is_closed = True
                for executor in self._busy:
                    _kill(executor)

    def _inline(self, task: Any) -> _worker.Outcome:
        return self._context.copy().run(_worker.call, self._function, task)

    def _work(self, call: Callable[[Any], _worker.Outcome]) -> None:
        self._working.append(threading.current_thread())
        while True:
            outcome: Future[_worker.Outcome] = Future()
            with self._taking:
                try:
                    if self._over.is_set() or not (taken := [*it.islice(self._tasks, 1)]):
                        return self._over.set()
                except Exception as error:
                    outcome.set_exception(error)
                    self._outcomes.append(outcome)
                    return self._over.set()
                index = len(self._outcomes)
                self._outcomes.append(outcome)
            try:
                self._report(index, found := call(taken.pop()))
                outcome.set_result(found)
            except BaseException as error:
                self._over.set()
                outcome.set_exception(error)
                if call == self._inline and isinstance(error, KeyboardInterrupt):
                    raise  # without waiting for earlier tasks

    def _recruit(self) -> None:
        cost = START_SECONDS["thread" if self._threads else "process"]
        cost, began = cost / 10 if self._chosen.idle else cost, time.monotonic()
        while not self._over.wait(max(cost / 20, 0.005)):
            seconds, taken = time.monotonic() - began, max(len(self._outcomes), 1)
            left = taken if self._total is None else self._total - taken
            work = left * seconds * (len(self._lanes) + 1) / max(taken - 1, 1)
            if work < cost:
                continue
            most = (self._chosen.jobs or cores()) - 1
            needed = len(self._working) - 1 + left
            while len(self._lanes) < min(most, needed, work / max(cost, 1e-9)):
                lane = functools.partial(self._work, self._inline) if self._threads else self._lane
                self._lanes.append(threading.Thread(target=lane, daemon=True))
                self._lanes[-1].start()
            if len(self._lanes) == most:
                return

    def _lane(self) -> None:
        """Feed one process."""

        def call(task: Any) -> _worker.Outcome:
            try:
                return executor.submit(_worker.call_kept, task).result()
            except BrokenExecutor as error:
                remedy = "It may have run out of memory: try fewer --jobs."
                raise InputError("a worker process was killed.", remedy) from error

        try:
            with self._hiring:
                if self._over.is_set():
                    return
                self._busy.append(executor := self._chosen.process())
                kept = executor.submit(_worker.keep, self._packed)
            kept.result()
        except Exception as error:
            return log.debug("Going on without a worker (%r).", error)
        self._work(call)
        with self._hiring:
            if not self._is_closed:
                self._busy.remove(executor)
                self._chosen.idle.append(executor)


def capacity() -> int:
    """How many tasks can run at once. It may size tasks only where no result could tell."""
    chosen = _workers.get()
    if chosen and chosen.scheduler is not None and not _worker.is_busy.get():
        return max(sum(chosen.client.nthreads().values()), 1)
    return 1 if _worker.is_busy.get() else (chosen and chosen.jobs) or cores()


@functools.cache
def cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())


def _on_cluster(
    client: Any, function: Callable[[Any], Any], tasks: Iterable[Any], report: _Report
) -> list[Any]:
    from distributed import KilledWorker

    executor: Executor = client.get_executor(pure=False)
    # As a task's result, not scattered data, it is made again if the worker holding it dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a genetic map, once
        packed = client.submit(bytes, _worker.pack(function), pure=False)
    futures: list[Future[_worker.Outcome]] = []
    pending: dict[Future[_worker.Outcome], int] = {}
    if not (slots := sum(client.nthreads().values())):
        log.info("Waiting for the scheduler's workers.")
    ahead = None if isinstance(tasks, Sized) else 2 * slots + 2  # an iterator's may be bulky
    remaining = iter(tasks)
    try:
        while True:
            for task in it.islice(remaining, ahead and ahead - len(pending)):
                futures.append(executor.submit(_worker.call_packed, packed, _worker.pack(task)))
                pending[futures[-1]] = len(futures) - 1
            done = wait(pending, return_when=FIRST_COMPLETED).done
            if not done or any(future.exception() for future in done):
                return [future.result().delivered() for future in futures]
            for future in done:
                report(pending.pop(future), future.result())
    except CancelledError as error:
        raise InputError("the Dask scheduler was lost.", "Start it, and run this again.") from error
    except ModuleNotFoundError as error:
        remedy = "Give the workers the same Python environment as this program."
        raise InputError(f"a Dask worker cannot import {error.name or error}.", remedy) from error
    except KilledWorker as error:
        remedy = "They may have run out of memory: see the workers' logs."
        raise InputError("one task killed several Dask workers in turn.", remedy) from error
    finally:
        for future in pending:
            future.cancel()
