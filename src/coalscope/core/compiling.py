"""How kernels are compiled. Only the lazily imported kernel modules import this, and so numba."""

import contextlib
import gc
import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
log = logging.getLogger(__name__)

# No kernel is called through a C pointer, and its wrapper would take a twelfth of the compiling.
_USUAL: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _compiler(**options: Any) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        dispatcher = numba.njit(**_USUAL, **options)(function)
        # Where no folder is writable there is no cache, and each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return decorate


def kernel(function: F) -> F:
    """Compile with arithmetic exactly as written, even when a `vector_kernel` calls it."""
    return _compiler(fastmath=False)(function)


def vector_kernel(function: F) -> F:
    """Compile with freedom to reorder sums, which a reduction needs in order to vectorise.

    The order of a sum, and so its last digit, can then differ between runs. It depends on the
    arrays' addresses in a loop that also stores, and on the cache where another kernel calls this
    one. Do not use it within an optimiser, where a last digit can change the path.
    """
    return _compiler(fastmath={"contract", "reassoc", "nsz"})(function)


def inlined(function: F) -> F:
    """Compile a helper that is inlined into the kernels that call it, so passing arrays is free."""
    return numba.njit(error_model="numpy", inline="always")(function)


def as_python(function: F) -> F:
    """A compiled function as it was written, which runs without compiling."""
    return function.py_func  # type: ignore[attr-defined]


def _popcount(_: Any, x: Any) -> Any:
    return x(x), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


popcount = intrinsic(_popcount)  # the set bits of an integer, as one of the same type


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Tells the user, once, why the first run is slow.

    It also holds back the garbage collector, which would take a seventh of the time.
    """

    def __init__(self) -> None:
        self._has_told, self._was_collecting = False, list[bool]()  # one kernel compiles others

    def on_start(self, compilation: Any) -> None:
        self._was_collecting.append(gc.isenabled())
        if compilation.data["dispatcher"].py_func.__module__.startswith("coalscope."):
            gc.disable()
            if not self._has_told:
                log.info(
                    "Compiling this step for this machine: a few seconds that later runs skip."
                )
            self._has_told = True

    def on_end(self, compilation: Any) -> None:
        if self._was_collecting.pop():
            gc.enable()


event.register("numba:compile", _WhileCompiling())
