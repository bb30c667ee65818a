"""A map on this machine's cores."""

import functools
import itertools as it
import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from coalscope.core.parallel import running

if TYPE_CHECKING:
    from coalscope.core.parallel.process import Process

log = logging.getLogger(__name__)

START_SECONDS = {"process": 2.0, "thread": 0.02}  # the work left that makes one more worth starting


class Shift:
    """The caller works through the tasks, and others join it only while enough work is left.

    A worker takes no task until it has started and holds the function, so a short map never
    waits for one, and one that cannot start or unpickle the function does no harm.
    """

    def __init__(
        self,
        jobs: int | None,
        idle: list["Process"],
        function: Callable[[Any], Any],
        tasks: Iterable[Any],
        total: int | None,
        report: running.Report,
        threads: bool,
    ) -> None:
        self._jobs, self._idle, self._function, self._tasks = jobs, idle, function, iter(tasks)
        self._total, self._report, self._threads = total, report, threads
        self._outcomes: list[Future[running.Outcome]] = []
        self._taking = threading.Lock()
        self._hiring = threading.Lock()
        self._over = threading.Event()
        self._context, self._is_closed = copy_context(), False
        self._lanes: list[threading.Thread] = []
        self._working: list[threading.Thread] = []  # the caller, and the lanes that are ready
        self._busy: list[Process] = []

    def run(self) -> list[Any]:
        if self._jobs != 1:
            try:
                # Now, since a function that is running may be halfway through changing a cache.
                self._packed = b"" if self._threads else running.pack(self._function)
                threading.Thread(target=self._recruit, daemon=True).start()
            except Exception as error:
                log.debug("Going on without workers (%r).", error)
        try:
            self._work(self._inline)
            results = [outcome.result().delivered() for outcome in self._outcomes]
            for lane in {*self._working} - {threading.current_thread()}:
                lane.join()  # it hands its process on to the next map
            return results
        finally:
            self._over.set()
            with self._hiring:
                self._is_closed = True
                for process in self._busy:
                    process.kill()

    def _inline(self, task: Any) -> running.Outcome:
        return self._context.copy().run(running.call, self._function, task)

    def _work(self, call: Callable[[Any], running.Outcome]) -> None:
        self._working.append(threading.current_thread())
        while True:
            outcome: Future[running.Outcome] = Future()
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
        cost, began = cost / 10 if self._idle else cost, time.monotonic()
        while not self._over.wait(0.01):
            seconds, taken = time.monotonic() - began, max(len(self._outcomes), 1)
            left = taken if self._total is None else self._total - taken
            work = left * seconds * (len(self._lanes) + 1) / max(taken - 1, 1)
            if work < cost:
                continue
            most = (self._jobs or cores()) - 1
            needed = len(self._working) - 1 + left
            while len(self._lanes) < min(most, needed, work / max(cost, 1e-9)):
                lane = functools.partial(self._work, self._inline) if self._threads else self._lane
                self._lanes.append(threading.Thread(target=lane, daemon=True))
                self._lanes[-1].start()
            if len(self._lanes) == most:
                return

    def _lane(self) -> None:
        """Feed one process."""
        try:
            from coalscope.core.parallel.process import Process

            with self._hiring:
                if self._over.is_set():
                    return
                self._busy.append(process := self._idle.pop() if self._idle else Process())
            process.call(running.keep, self._packed)
        except Exception as error:
            return log.debug("Going on without a worker (%r).", error)
        self._work(functools.partial(process.call, running.call_kept))
        with self._hiring:
            if not self._is_closed:
                self._busy.remove(process)
                self._idle.append(process)


@functools.cache
def cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())
