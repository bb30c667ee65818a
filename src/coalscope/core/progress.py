"""Progress bars for slow work, on standard error and only at a terminal."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from coalscope.core.text import printable

DELAY = 1.5  # seconds before anything is drawn

# rich's Progress within the outermost bar, and False where bars are hidden.
_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def hidden(is_hidden: bool = True) -> Iterator[None]:
    """Draw no bars within."""
    token = _display.set(False if is_hidden else _display.get())
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def bar(label: str | None, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1)`. Without a `total` the bar pulses; without a label there is none.

    One line is drawn: that of the outermost bar with a total, or else of the innermost.
    """
    if label is None or _display.get() is False or not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount=1: None
        return
    with ExitStack() as stack:
        display = _display.get() or _start_display(stack)
        task = display.add_task(printable(label), total=total)
        stack.callback(display.remove_task, task)
        yield functools.partial(display.advance, task)


def _start_display(stack: ExitStack) -> Any:
    from rich import console, progress

    class OneLine(progress.Progress):
        def get_renderables(self) -> Any:
            counted = [task for task in self.tasks if task.total]
            yield self.make_tasks_table(counted[:1] or self.tasks[-1:])

    display = OneLine(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(24),
        progress.TimeElapsedColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    (timer := threading.Timer(DELAY, display.start)).start()
    stack.callback(_display.reset, _display.set(display))
    for step in (display.live.stop, timer.join, timer.cancel):  # they run in reverse order
        stack.callback(step)
    return display
