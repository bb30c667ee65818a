"""A worker process at the end of a pipe.

A library's pool would do, but for its named semaphores: their clean-up races with the program's
exit, and then prints warnings after the last message.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from coalscope.core.errors import InputError

_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Process:
    """It has a process group of its own, and so leaves Ctrl-C to its parent."""

    def __init__(self) -> None:
        self._pipe, far = Pipe()
        script = f"from {__name__} import serve; serve({far.fileno()}, {os.getpid()})"
        paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", script],
                stdin=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                env=os.environ | paths | dict.fromkeys(_BLAS, "1"),
                process_group=0,
            )

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        request = cloudpickle.dumps((function, argument))
        try:
            self._pipe.send_bytes(request)
            answer = self._pipe.recv_bytes()
        except (EOFError, OSError) as lost:
            remedy = "It may have run out of memory: try fewer --jobs."
            raise InputError("a worker process was killed.", remedy) from lost
        value, error = pickle.loads(answer)
        if error is not None:
            raise error
        return value

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def serve(descriptor: int, parent: int) -> None:
    """Answer calls for as long as the parent lives."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, OSError), Connection(descriptor) as pipe:
        while True:
            pipe.send_bytes(_answer(pipe.recv_bytes()))


def _answer(request: bytes) -> bytes:
    try:
        function, argument = pickle.loads(request)
        return bytes(cloudpickle.dumps((function(argument), None)))
    except BaseException as error:
        if not isinstance(error, InputError):
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return bytes(cloudpickle.dumps((None, error)))
