"""The far side of `parallel.map`: what runs a task, in a thread, a process or a Dask worker."""

import logging
import pickle
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple

import coalscope
from coalscope.core import progress
from coalscope.core.errors import InputError

is_busy: ContextVar[bool] = ContextVar("is_busy", default=False)  # whether inside a task

_Remark = tuple[str, int, str]  # logger, level and message
_remarks: ContextVar[list[_Remark] | None] = ContextVar("remarks", default=None)
_logger = logging.getLogger("coalscope")
_kept: list[Callable[[Any], Any]] = []


class Outcome(NamedTuple):
    value: Any
    remarks: list[_Remark]

    def delivered(self) -> Any:
        """The value, once what another process logged has been logged here."""
        for name, level, message in self.remarks:
            logging.getLogger(name).log(level, "%s", message)
        return self.value


Report = Callable[[int, Outcome], None]  # hears of each task's index and outcome


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (remarks := _remarks.get()) is not None and record.name != "coalscope.core.compiling":
            remarks.append((record.name, record.levelno, record.getMessage()))


_collector = _Collector()


def call(function: Callable[[Any], Any], task: Any) -> Outcome:
    """Run a task. The caller gives it a context of its own."""
    is_busy.set(True)
    return Outcome(function(task), _remarks.get() or [])


def _call_away(function: Callable[[Any], Any], task: Any) -> Outcome:
    _remarks.set([])
    with progress.hidden():
        return call(function, task)


def pack(value: Any) -> bytes:
    """Pickles pass only between this program's processes, and are never stored."""
    import cloudpickle

    about = coalscope.__version__, _logger.getEffectiveLevel()
    return pickle.dumps((*about, cloudpickle.dumps(value)))


def _unpack(packed: bytes) -> Any:
    version, level, value = pickle.loads(packed)
    if version != coalscope.__version__:
        cause = f"a worker has coalscope {coalscope.__version__}, and this is {version}."
        raise InputError(cause, "Install the same release everywhere.")
    _logger.setLevel(level)
    _logger.addHandler(_collector)
    return pickle.loads(value)


def keep(function: bytes) -> None:
    _kept[:] = [_unpack(function)]


def call_kept(task: Any) -> Outcome:
    return copy_context().run(_call_away, _kept[0], task)


def call_packed(function: bytes, task: bytes) -> Outcome:
    """A Dask worker's threads each get their own copy of the function."""
    return copy_context().run(_call_away, _unpack(function), _unpack(task))
