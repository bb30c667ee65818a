"""How a task runs in another process, whether loky's or Dask's."""

import logging
import pickle
import threading
from collections.abc import Callable
from logging.handlers import BufferingHandler
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.version import VERSION

Function = Callable[[Any], Any]
Outcome = tuple[Any, list[tuple[str, int, str]]]  # a result, and what its task logged elsewhere

_logger = logging.getLogger("coalscope")


def run(function: Function, task: Any) -> Outcome:
    """Run a task in a worker, whose other threads may be running others."""
    heard, thread = BufferingHandler(10**9), threading.get_ident()
    heard.addFilter(lambda x: x.thread == thread and x.name != "coalscope.core.compiling")
    _logger.addHandler(heard)
    try:
        return function(task), [(x.name, x.levelno, x.getMessage()) for x in heard.buffer]
    finally:
        _logger.removeHandler(heard)


def pack(value: Any) -> bytes:
    """Pickles pass only between this program's processes, and are never stored."""
    import cloudpickle

    return pickle.dumps((VERSION, _logger.getEffectiveLevel(), cloudpickle.dumps(value)))


def unpack(packed: bytes) -> Any:
    version, level, value = pickle.loads(packed)
    if version != VERSION:
        cause = f"a worker has coalscope {VERSION}, and this is {version}."
        raise InputError(cause, "Install the same release everywhere.")
    _logger.setLevel(level)
    return pickle.loads(value)
