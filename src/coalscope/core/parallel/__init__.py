"""One ordered map over tasks, on this machine's cores or on a Dask cluster.

An entry point chooses where with `workers`, and code at any depth calls `map`. Tasks, and their
seeds, follow from the input alone, so that results never depend on the workers.
"""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from coalscope.core import progress
from coalscope.core.errors import check_range
from coalscope.core.parallel.cluster import Cluster
from coalscope.core.parallel.local import Machine
from coalscope.core.parallel.remote import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

MOST_JOBS = 4096

_WITHIN_A_TASK = Machine(jobs=1)
_workers: ContextVar[Machine | Cluster | None] = ContextVar("workers", default=None)


@contextmanager
def workers(jobs: int | None = None, scheduler: Any = None) -> Iterator[None]:
    """Run each `map` within on `jobs` cores, or on a Dask `scheduler`: an address or a Client.

    With neither, an enclosing choice stands, or else every core that this process may use.
    """
    if jobs is not None:
        check_range("jobs", jobs, 1, MOST_JOBS)
    outer = _workers.get()
    chosen = Machine(jobs) if scheduler is None else Cluster(scheduler)
    if outer and (outer is _WITHIN_A_TASK or chosen in (outer, Machine(None))):
        yield
        return
    token = _workers.set(chosen)
    try:
        with one_blas_thread(), closing(chosen):
            yield
    finally:
        _workers.reset(token)


def map(
    function: Callable[[T], R],
    tasks: Iterable[T],
    *,
    label: str | None = None,
    threads: bool = False,
    seconds: float = 0,
    keep: Callable[[int, R], Any] = lambda index, result: result,
) -> list[R]:
    """Compute [function(task) for task in tasks], with a progress bar if there is a `label`.

    The function may be a closure. It is sent to each worker only once, so bulky data belong in it
    and not in the tasks. With `threads`, it must be thread-safe and spend its time in kernels. A
    map within a task runs in that task's process. If several tasks fail, the error of the first is
    raised.

    Workers start once the tasks prove slow, or at once if `seconds` says that they will be. `keep`
    is called with each result, in order and as early as possible, and its return value goes into
    the list.
    """
    tasks, results = list(tasks), list[R]()
    if _workers.get() is _WITHIN_A_TASK:
        return [keep(i, function(task)) for i, task in enumerate(tasks)]
    with workers(), progress.bar(label, len(tasks) if tasks[1:] else None) as advance:
        chosen = _workers.get()
        assert chosen is not None
        if len(tasks) == 1 and isinstance(chosen, Machine):  # its own maps may use the workers
            return [keep(0, function(tasks[0]))]
        run = functools.partial(_as_task, function)
        with closing(chosen.map(run, tasks, threads=threads, seconds=seconds)) as outcomes:
            for result, remarks in outcomes:
                for name, level, message in remarks:
                    logging.getLogger(name).log(level, "%s", message)
                results.append(keep(len(results), result))
                advance()
    return results


def _as_task(function: Callable[[T], R], task: T) -> R:
    token = _workers.set(_WITHIN_A_TASK)
    try:
        with progress.hidden():
            return function(task)
    finally:
        _workers.reset(token)


def batches(count: int, size: int) -> list[int]:
    """Sizes that add up to `count`. Pair them with `rng.spawn(len(sizes))` to make tasks."""
    return [min(size, count - first) for first in range(0, count, size)]


def capacity() -> int:
    """How many tasks can run at once. Results must not depend on it."""
    return (_workers.get() or Machine(None)).capacity()
