"""Progress bars for slow work, on standard error and only at a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

from coalscope.core.text import printable

DELAY = 1.5  # seconds before anything is drawn

_is_hidden: ContextVar[bool] = ContextVar("is_hidden", default=False)
_rows: ContextVar["list[_Row] | None"] = ContextVar("rows", default=None)


@dataclass
class _Row:
    label: str
    total: float | None
    done: float = 0

    def __post_init__(self) -> None:
        self.began = monotonic()

    def advance(self, amount: float = 1) -> None:
        self.done += amount

    def __rich__(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        seconds, share = monotonic() - self.began, min(self.done / (self.total or 1e300), 1)
        status = _clock(seconds)
        if self.total and self.done:
            status += f"  {share:.0%}, about {_clock(seconds * (1 - share) / share)} left"
        line = Table.grid(padding=(0, 2))
        line.add_row(
            Text(printable(self.label), no_wrap=True, overflow="ellipsis"),
            ProgressBar(self.total, self.done, width=24),
            Text(status, no_wrap=True),
        )
        return line


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removeprefix("0:")


@contextmanager
def hidden(is_hidden: bool = True) -> Iterator[None]:
    """Draw no bars within."""
    token = _is_hidden.set(is_hidden or _is_hidden.get())
    try:
        yield
    finally:
        _is_hidden.reset(token)


@contextmanager
def bar(label: str | None, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yields `advance(amount=1)`. Without a `total` the bar pulses; without a label there is none.

    One line is drawn: that of the outermost bar with a total, or else of the innermost.
    """
    row, rows = _Row(label or "", total), _rows.get()
    if label is None or _is_hidden.get() or not (sys.stderr and sys.stderr.isatty()):
        yield row.advance
    elif rows is None:
        with _display([row]):
            yield row.advance
    else:
        rows.append(row)
        try:
            yield row.advance
        finally:
            rows.remove(row)


@contextmanager
def _display(rows: list[_Row]) -> Iterator[None]:
    ended = threading.Event()

    def current() -> _Row:
        return next((row for row in rows if row.total), rows[-1])

    def draw() -> None:
        if not ended.wait(DELAY):
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True)
            with Live(
                console=console, get_renderable=current, transient=True, redirect_stdout=False
            ):
                ended.wait()

    token, thread = _rows.set(rows), threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _rows.reset(token)
