"""How a task runs in another process, whether loky's or Dask's."""

import functools
import logging
import pickle
import sys
import threading
from collections.abc import Callable
from logging.handlers import BufferingHandler
from typing import Any

from threadpoolctl import ThreadpoolController

from coalscope.core.errors import InputError
from coalscope.core.version import VERSION

Function = Callable[[Any], Any]
Outcome = tuple[Any, list[tuple[str, int, str]]]  # a result, and what its task logged elsewhere

_logger = logging.getLogger("coalscope")


def one_blas_thread() -> Any:
    """Limit BLAS to one thread. Used as a context manager, it restores the old limit on exit.

    More threads would compete with the other tasks. They would also add numbers in another order,
    which can change the path of an optimiser.
    """
    return _libraries(len(sys.modules)).limit(limits=1)


@functools.lru_cache(1)
def _libraries(_modules: int) -> Any:
    """Finding the BLAS libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def run(function: Function, task: Any) -> Outcome:
    """Run a task in a worker, whose other threads may be running others."""
    one_blas_thread()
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
