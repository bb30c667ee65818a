"""One ordered map over tasks, on this machine's cores or on a Dask cluster.

An entry point chooses where with `workers`, and code at any depth calls `map`. Tasks, and their
seeds, follow from the input alone, so that results never depend on the workers.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from coalscope.core import progress
from coalscope.core.errors import check_range
from coalscope.core.parallel import cluster, local, running

T = TypeVar("T")
R = TypeVar("R")

MOST_JOBS = 4096


class _Workers:
    """Processes, or a connection to a cluster, made when first needed."""

    def __init__(self, jobs: int | None, scheduler: Any, stack: ExitStack) -> None:
        self.jobs, self.scheduler, self._stack = jobs, scheduler, stack
        self.idle: list[Any] = []  # processes between maps

    @functools.cached_property
    def client(self) -> Any:
        if hasattr(self.scheduler, "get_executor"):
            return self.scheduler
        return self._stack.enter_context(cluster.connected(self.scheduler))

    def dismiss(self) -> None:
        while self.idle:
            self.idle.pop().kill()


_workers: ContextVar[_Workers | None] = ContextVar("workers", default=None)


@contextmanager
def workers(jobs: int | None = None, scheduler: Any = None) -> Iterator[None]:
    """Run each `map` within on `jobs` cores, or on a Dask `scheduler`: an address or a Client.

    With neither, an enclosing choice stands, or else every core that this process may use.
    """
    if jobs is not None:
        check_range("jobs", jobs, 1, MOST_JOBS)
    outer, choice = _workers.get(), (jobs, scheduler)
    if running.is_busy.get() or (outer and choice in ((None, None), (outer.jobs, outer.scheduler))):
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
    if running.is_busy.get():
        return [function(task) for task in tasks]
    with workers(), progress.bar(label, total if total != 1 else None) as advance:

        def report(index: int, outcome: running.Outcome) -> None:
            finished(index, outcome.value)
            advance()

        chosen = _workers.get()
        assert chosen is not None
        if chosen.scheduler is not None:
            return cluster.run(chosen.client, function, tasks, report)
        if total == 1:  # its own maps may use the workers
            results = [function(task) for task in tasks]
            finished(0, results[0])
            return results
        return local.Shift(chosen.jobs, chosen.idle, function, tasks, total, report, threads).run()


def batches(count: int, size: int) -> list[int]:
    """Sizes that add up to `count`. Pair them with `rng.spawn(len(sizes))` to make tasks."""
    return [min(size, count - first) for first in range(0, count, size)]


def capacity() -> int:
    """How many tasks can run at once. It may size tasks only where no result could tell."""
    chosen = _workers.get()
    if chosen and chosen.scheduler is not None and not running.is_busy.get():
        return max(cluster.threads(chosen.client), 1)
    return 1 if running.is_busy.get() else (chosen and chosen.jobs) or local.cores()
