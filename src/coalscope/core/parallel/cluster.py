"""A map on a Dask cluster."""

import functools
import logging
import math
import warnings
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from coalscope.core.errors import InputError, optional
from coalscope.core.parallel import tasks

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10


@dataclass
class Cluster:
    scheduler: Any  # a Client, or an address to connect to when it is first needed
    _stack: ExitStack = field(default_factory=ExitStack, compare=False)

    @functools.cached_property
    def _client(self) -> Any:
        if hasattr(address := self.scheduler, "get_executor"):
            return self.scheduler
        dask = optional("distributed", extra="cluster", purpose="--scheduler")
        # Dask logs tracebacks for faults that end here in one message.
        self._stack.enter_context(dask.utils.silence_logging_cmgr(logging.CRITICAL + 1))
        try:
            dask.comm.get_address_host_port(address)
            client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, NotImplementedError) as error:
            remedy = "Give the address that `dask scheduler` prints, as in tcp://HOST:8786."
            raise InputError(f"no Dask scheduler answers at {address}.", remedy) from error
        self._stack.callback(client.close)
        return client

    def capacity(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def run(self, function: tasks.Function, queue: tasks.Queue, **_: Any) -> None:
        executor, futures = self._client.get_executor(pure=False), set[Future[tasks.Outcome]]()
        # As a task's result, not scattered data, it is made again if the worker holding it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a genetic map, once
            packed = self._client.submit(bytes, tasks.pack(function), pure=False)

        def submit(task: Any) -> Future[tasks.Outcome]:
            futures.add(future := executor.submit(_run_packed, packed, tasks.pack(task)))
            future.add_done_callback(futures.discard)
            return future

        if not self._client.nthreads():
            log.info("Waiting for the scheduler's workers.")
        try:  # An iterator's tasks may be bulky, so few are submitted ahead.
            queue.feed(submit, math.inf if queue.total else 2 * self.capacity() + 2)
        finally:
            for future in futures.copy():
                future.cancel()
        _explain(queue.failure)

    def close(self) -> None:
        self._stack.close()


def _run_packed(function: bytes, task: bytes) -> tasks.Outcome:
    """A Dask worker's threads each get their own copy of the function."""
    return tasks.run_away(tasks.unpack(function), tasks.unpack(task))


def _explain(error: BaseException | None) -> None:
    from distributed import KilledWorker

    if isinstance(error, CancelledError):
        raise InputError("the Dask scheduler was lost.", "Start it, and run this again.") from error
    if isinstance(error, ModuleNotFoundError):
        remedy = "Give the workers the same Python environment as this program."
        raise InputError(f"a Dask worker cannot import {error.name or error}.", remedy) from error
    if isinstance(error, KilledWorker):
        remedy = "They may have run out of memory: see the workers' logs."
        raise InputError("one task killed several Dask workers in turn.", remedy) from error
