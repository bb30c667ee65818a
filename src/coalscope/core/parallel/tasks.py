"""The tasks of one map: handed out in order to executors, and run in another process."""

import logging
import math
import pickle
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future
from logging.handlers import BufferingHandler
from queue import SimpleQueue
from typing import Any

import coalscope
from coalscope.core.errors import InputError

Function = Callable[[Any], Any]
Outcome = tuple[Any, list[tuple[str, int, str]]]  # a result, and what another process logged

_logger = logging.getLogger("coalscope")


class Queue:
    """Several threads may each `feed` an executor. After a failure, no later task is begun."""

    def __init__(
        self,
        tasks: Iterable[Any],
        total: int | None,
        keep: Callable[[int, Any], Any],
        advance: Callable[[], None],
    ) -> None:
        self._tasks, self.total, self._keep, self._advance = iter(tasks), total, keep, advance
        self.begun, self.closed = 0, threading.Event()
        self._open: set[int] = set()  # begun and not finished
        self._lost: dict[int, Any] = {}  # tasks whose worker was killed
        self._outcomes: dict[int, Outcome] = {}
        self._errors: dict[int, BaseException] = {}
        self._changed = threading.Condition()

    def feed(
        self, submit: Callable[[Any], Future[Outcome]], ahead: float = 1, *, to_end: bool = False
    ) -> None:
        """Keep up to `ahead` tasks submitted. With `to_end`, wait for other threads' tasks too."""
        running: dict[int, Any] = {}
        done: SimpleQueue[tuple[int, Future[Outcome]]] = SimpleQueue()

        def begin(index: int, task: Any) -> None:
            running[index] = task
            submit(task).add_done_callback(lambda future: done.put((index, future)))

        try:
            while True:
                if len(running) < ahead and (taken := self._take(to_end and not running)):
                    begin(*taken)
                elif self._is_wanted(running):
                    index, future = done.get()
                    self._settle(index, future)
                    del running[index]
                else:
                    return
        finally:
            with self._changed:
                self._lost |= running
                self._changed.notify_all()

    def _is_wanted(self, indices: Iterable[int]) -> bool:
        """Whether any of these tasks comes before the first that failed."""
        return any(index < min(self._errors, default=math.inf) for index in indices)

    def _take(self, may_wait: bool) -> tuple[int, Any] | None:
        with self._changed:
            while not self.closed.is_set():
                if self._is_wanted(self._lost):
                    return min(self._lost), self._lost.pop(min(self._lost))
                try:
                    for task in () if self._errors else self._tasks:
                        self._open.add(self.begun)
                        self.begun += 1
                        return self.begun - 1, task
                except Exception as error:
                    self._errors[self.begun] = error
                if not (may_wait and self._is_wanted(self._open)):
                    break
                self._changed.wait()
        return None

    def _settle(self, index: int, future: Future[Outcome]) -> None:
        failure = {}
        try:
            result, remarks = future.result()
            self._outcomes[index] = self._keep(index, result), remarks
            self._advance()
        except (BrokenExecutor, KeyboardInterrupt):
            raise
        except BaseException as error:
            failure[index] = error
        with self._changed:
            self._errors |= failure
            self._open.remove(index)
            self._changed.notify_all()

    @property
    def failure(self) -> BaseException | None:
        return self._errors[min(self._errors)] if self._errors else None

    def results(self) -> list[Any]:
        """In order, once what other processes logged has been logged here."""
        indices = range(min(self._errors, default=self.begun))
        for name, level, message in (x for i in indices for x in self._outcomes[i][1]):
            logging.getLogger(name).log(level, "%s", message)
        if self.failure is not None:
            raise self.failure
        return [self._outcomes[i][0] for i in indices]


def run_here(function: Function, task: Any) -> Future[Outcome]:
    """What an executor's `submit` does, but at once and in this thread."""
    future: Future[Outcome] = Future()
    try:
        future.set_result((function(task), []))
    except BaseException as error:
        future.set_exception(error)
    return future


def run_away(function: Function, task: Any) -> Outcome:
    """Run a task in a worker, whose other threads may be running others."""
    heard, thread = BufferingHandler(10**9), threading.get_ident()
    heard.addFilter(lambda x: x.thread == thread and x.name != "coalscope.core.compiling")
    _logger.addHandler(heard)
    try:
        return function(task), [(x.name, x.levelno, x.getMessage()) for x in heard.buffer]
    finally:
        _logger.removeHandler(heard)


def pack(value: Any) -> bytes:
    """Pickles pass only between this program's processes, and never outlive it."""
    import cloudpickle

    about = coalscope.__version__, _logger.getEffectiveLevel()
    return pickle.dumps((*about, cloudpickle.dumps(value)))


def unpack(packed: bytes) -> Any:
    version, level, value = pickle.loads(packed)
    if version != coalscope.__version__:
        cause = f"a worker has coalscope {coalscope.__version__}, and this is {version}."
        raise InputError(cause, "Install the same release everywhere.")
    _logger.setLevel(level)
    return pickle.loads(value)
