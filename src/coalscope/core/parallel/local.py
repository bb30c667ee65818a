"""A map on this machine's cores, with threads or with loky's processes."""

import functools
import logging
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coalscope.core.parallel import tasks
from coalscope.core.parallel.tasks import Function, Queue

log = logging.getLogger(__name__)

START_SECONDS = {"process": 1.0, "thread": 0.02}  # the work left that makes one more worth starting

_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# loky would take a worker's growing window of sites for a leak, and replace it.
_ENVIRONMENT = dict.fromkeys(_BLAS, "1") | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
# A tracker process removes any semaphores that outlive the program. It need not say so.
_QUIET_TRACKER = "ignore:resource_tracker:UserWarning"


@dataclass
class Machine:
    """The caller works through the tasks, and others join it only while enough work is left.

    A process takes no task until it has started and holds the function, so a short map never
    waits for one, and one that cannot start does no harm. Processes serve later maps too.
    """

    jobs: int | None
    _pools: dict[Any, int] = field(default_factory=dict, compare=False)  # with their sizes
    _hiring: threading.Lock = field(default_factory=threading.Lock, compare=False)

    def capacity(self) -> int:
        return self.jobs or _cores()

    def run(self, function: Function, queue: Queue, *, threads: bool, seconds: float) -> None:
        here = functools.partial(tasks.run_here, function)
        with ExitStack() as stack:
            if self.jobs != 1:
                try:
                    # Now, since a function that is running may be halfway through changing a cache.
                    path = None if threads else stack.enter_context(_stored(function))
                    _in_background(self._recruit, queue, here, path, seconds)
                except Exception as error:
                    log.debug("Going on without workers (%r).", error)
            stack.callback(queue.closed.set)
            queue.feed(here, to_end=True)

    def _recruit(self, queue: Queue, here: Function, path: str | None, seconds: float) -> None:
        """Add threads, or processes that read the function from `path`, as the work justifies."""
        cost, began, hired = START_SECONDS["process" if path else "thread"], time.monotonic(), 0
        while not queue.closed.wait(0.01):
            left = queue.begun if queue.total is None else queue.total - queue.begun
            each = (time.monotonic() - began) * (hired + 1) / max(queue.begun - 1, 1)
            with self._hiring:
                for pool, size in [*self._pools.items()] if path and not hired else []:
                    _in_background(self._serve, queue, path, size, pool)
                    hired += size
            if not (justified := max(left * each, seconds) // max(cost, 1e-9)):
                continue
            most = min(self.capacity() - 1, hired + left)
            more = int(min(most, justified)) - hired
            if more > 0 and (more >= hired or hired + more == most):  # so that pools are few
                for _ in range(0 if path else more):
                    _in_background(queue.feed, here)
                if path:
                    _in_background(self._serve, queue, path, more)
                hired += more
            if hired >= most:
                return

    def _serve(self, queue: Queue, path: str, size: int, pool: Any = None) -> None:
        """Feed a pool of processes. If one is killed, the others take over the pool's tasks."""
        try:
            with self._hiring:
                if queue.closed.is_set():
                    return
                self._pools[pool := pool or _pool(size)] = size
                ready = pool.submit(_is_ready, path)
            ready.result()
            queue.feed(functools.partial(pool.submit, _run_stored, path), size)
        except BrokenExecutor:
            log.warning("A worker process was killed, perhaps for memory. Going on with fewer.")
            self._pools.pop(pool, None)
            if size > 1:
                self._serve(queue, path, size // 2)
        except Exception as error:
            log.debug("Going on without %d workers (%r).", size, error)

    def close(self) -> None:
        with self._hiring:
            for pool in [*self._pools]:
                pool.shutdown(kill_workers=True)


def _in_background(function: Any, *arguments: Any) -> None:
    """Unlike the threads of an executor, this one does not hold up an interrupted exit."""
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _pool(size: int) -> Any:
    """Processes that leave Ctrl-C, and a queue's request to stop, to their parent."""
    from multiprocessing import resource_tracker

    from loky import ProcessPoolExecutor

    sys.warnoptions += [_QUIET_TRACKER] * (_QUIET_TRACKER not in sys.warnoptions)
    pool = ProcessPoolExecutor(size, initializer=_follow, initargs=[os.getpid()], env=_ENVIRONMENT)
    resource_tracker.ensure_running()  # first, since its start unblocks the signals
    # The processes inherit this from the thread that submits the first task.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    return pool


def _follow(parent: int) -> None:
    """End this worker if its parent dies."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    _in_background(watch)


@contextmanager
def _stored(function: Function) -> Iterator[str]:
    """A file from which each process reads the function once, since it may hold bulky data."""
    with tempfile.NamedTemporaryFile(prefix="coalscope-") as file:
        Path(file.name).write_bytes(tasks.pack(function))
        yield file.name


@functools.lru_cache(1)
def _function(path: str) -> Function:
    return tasks.unpack(Path(path).read_bytes())


def _is_ready(path: str) -> bool:
    return callable(_function(path))


def _run_stored(path: str, task: Any) -> tasks.Outcome:
    return tasks.run_away(_function(path), task)


@functools.cache
def _cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())
