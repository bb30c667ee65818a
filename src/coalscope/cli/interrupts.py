"""Ctrl-C, and a queue's request to stop, end a command cleanly wherever they land."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click


class Interrupted(click.ClickException):
    def __init__(self, number: int) -> None:
        super().__init__("Interrupted. No unfinished output was kept.")
        self.exit_code = 128 + number  # type: ignore[misc]

    def show(self, file: Any = None) -> None:
        click.echo(f"\n{self.message}", err=True)


@contextmanager
def handled() -> Iterator[None]:
    """Compiled code and imports turn a KeyboardInterrupt into other errors, or swallow it."""
    received: list[int] = []

    def stop(number: int, _: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def swallowed(lost: Any) -> None:
        if not received:
            usual(lost)
        elif lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main, [received[0]]).start()

    with ExitStack() as stack:
        usual, sys.unraisablehook = sys.unraisablehook, swallowed
        stack.callback(setattr, sys, "unraisablehook", usual)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except BaseException:
            if received:
                raise Interrupted(received[0]) from None
            raise
