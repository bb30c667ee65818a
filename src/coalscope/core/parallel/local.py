"""A map on this machine's cores, with threads or with loky's processes."""

import functools
import logging
import os
import resource
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from coalscope.core.parallel import remote
from coalscope.core.parallel.remote import Function, Outcome

log = logging.getLogger(__name__)

START_SECONDS = {"process": 1.0, "thread": 0.02}  # the work left that makes one more worth starting

_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# loky would take a worker's growing window of sites for a leak, and replace the worker.
_ENVIRONMENT = dict.fromkeys(_BLAS, "1") | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
# A tracker process removes any semaphores that outlive the program. It need not say so.
_QUIET_TRACKER = "ignore:resource_tracker:UserWarning"

_Waiting = deque[tuple[Future[Outcome], Any]]  # the tasks not yet begun; emptying it ends the map
_kept: list[Function] = []  # in a worker process, the function of the current map


@dataclass
class Machine:
    """Runs tasks in the calling process, and adds workers only while enough work is left.

    A worker process takes no task until it has started and received the function. So a short map
    never waits for a worker, and a worker that cannot start does no harm. Later maps reuse the
    workers.
    """

    jobs: int | None
    _executors: dict[int, Any] = field(default_factory=dict, compare=False)  # by helper
    _hiring: threading.Lock = field(default_factory=threading.Lock, compare=False)

    def capacity(self) -> int:
        return self.jobs or _cores()

    def map(
        self, function: Function, tasks: Sequence[Any], *, threads: bool, seconds: float
    ) -> Generator[Outcome, None, None]:
        def here(task: Any) -> Outcome:
            return function(task), []

        waiting: _Waiting = deque((Future(), task) for task in tasks)
        unread = waiting.copy()
        try:
            if self.jobs != 1:
                with suppress(Exception):  # what cannot be pickled runs here
                    # Now, since a function that is running may be halfway through changing a cache.
                    packed = None if threads else remote.pack(function)
                    _in_background(self._hire, waiting, len(tasks), seconds, here, packed)
            while unread:
                future, task = unread.popleft()
                while waiting and not future.done():
                    _run_next(waiting, here)
                if isinstance(future.exception(), BrokenExecutor):
                    log.warning("A worker process was killed, perhaps for memory. Going on.")
                    yield here(task)
                else:
                    yield future.result()
        finally:
            waiting.clear()

    def _hire(
        self, waiting: _Waiting, total: int, seconds: float, here: Function, packed: bytes | None
    ) -> None:
        cost, began, hired = START_SECONDS["process" if packed else "thread"], time.monotonic(), 0
        while waiting:
            each = (time.monotonic() - began) * (hired + 1) / max(total - len(waiting) - 1, 1)
            is_started = hired in self._executors
            if max(len(waiting) * each, seconds) < cost * (hired + 1) * (0.1 if is_started else 1):
                time.sleep(0.01)
            elif hired + 1 >= min(self.capacity(), total):
                return
            elif packed:
                _in_background(self._serve, waiting, hired, packed)
                hired += 1
            else:
                _in_background(_run_all, waiting, here)
                hired += 1

    def _serve(self, waiting: _Waiting, helper: int, packed: bytes) -> None:
        try:
            with self._hiring:
                if not waiting:
                    return
                executor = self._executors[helper] = self._executors.get(helper) or _executor()
                ready = executor.submit(_keep, packed)
            ready.result()
            _run_all(waiting, lambda task: executor.submit(_run_kept, task).result())
        except Exception as error:
            log.debug("Going on without a worker (%r).", error)

    def close(self) -> None:
        with self._hiring:
            for executor in self._executors.values():
                executor.shutdown(kill_workers=True)


def _run_next(waiting: _Waiting, run: Function) -> None:
    with suppress(IndexError):  # another thread took the last
        future, task = waiting.popleft()
        try:
            future.set_result(run(task))
        except BaseException as error:
            future.set_exception(error)
            if isinstance(error, BrokenExecutor | KeyboardInterrupt):
                raise
            waiting.clear()


def _run_all(waiting: _Waiting, run: Function) -> None:
    while waiting:
        _run_next(waiting, run)


def _in_background(function: Any, *arguments: Any) -> None:
    """Unlike the threads of an executor, this one does not hold up an interrupted exit."""
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _executor() -> Any:
    """An executor with one process, which leaves Ctrl-C and SIGTERM for its parent to handle."""
    from multiprocessing import resource_tracker

    from loky import ProcessPoolExecutor

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # each executor holds seven open, and there may be hundreds
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sys.warnoptions += [_QUIET_TRACKER] * (_QUIET_TRACKER not in sys.warnoptions)
    made = ProcessPoolExecutor(1, initializer=_follow, initargs=[os.getpid()], env=_ENVIRONMENT)
    resource_tracker.ensure_running()  # first, since its start unblocks the signals
    # The process inherits this from the thread that submits its first task.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    return made


def _follow(parent: int) -> None:
    """End this worker if its parent dies."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    _in_background(watch)


def _keep(packed: bytes) -> None:
    _kept[:] = [remote.unpack(packed)]


def _run_kept(task: Any) -> Outcome:
    return remote.run(_kept[0], task)


@functools.cache
def _cores() -> int:
    """The cores that this process may use, given its CPU affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())
