"""A map on a Dask cluster."""

import functools
import logging
import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from coalscope.core.errors import InputError, optional
from coalscope.core.parallel import remote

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
        import asyncio

        dask = optional("distributed", extra="cluster", purpose="--scheduler")
        # Dask logs tracebacks for faults that end here in one message.
        self._stack.enter_context(dask.utils.silence_logging_cmgr(logging.CRITICAL + 1))
        try:
            dask.comm.get_address_host_port(address)
            with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has a loop running
                theirs = thread.submit(asyncio.run, _version_at(address, dask)).result()
        except (OSError, ValueError, TypeError, NotImplementedError) as error:
            remedy = "Give the address that `dask scheduler` prints, as in tcp://HOST:8786."
            raise InputError(f"no Dask scheduler answers at {address}.", remedy) from error
        if theirs != (ours := dask.__version__):  # Dask's messages change between releases
            cause = f"the scheduler at {address} has Dask version {theirs}, and this is {ours}."
            raise InputError(cause, "Install the same version of `distributed` everywhere.")
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        self._stack.callback(client.close)
        return client

    def capacity(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def map(
        self, function: remote.Function, tasks: Sequence[Any], **_: Any
    ) -> Generator[remote.Outcome, None, None]:
        client = self._client
        from distributed import KilledWorker

        # As a task's result, not scattered data, it is made again if the worker holding it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a genetic map, once
            packed = client.submit(bytes, remote.pack(function), pure=False)
        if not client.nthreads():
            log.warning("The Dask scheduler has no workers. Waiting for some to join.")
        executor: Executor = client.get_executor(pure=False)
        try:
            yield from executor.map(_run_packed, [packed] * len(tasks), [*map(remote.pack, tasks)])
        except CancelledError as error:
            remedy = "Start it, and run this again."
            raise InputError("the Dask scheduler was lost.", remedy) from error
        except ModuleNotFoundError as error:
            cause = f"a Dask worker cannot import {error.name or error}."
            raise InputError(cause, "Give the workers this program's environment.") from error
        except KilledWorker as error:
            remedy = "They may have run out of memory: see the workers' logs."
            raise InputError("one task killed several Dask workers in turn.", remedy) from error

    def close(self) -> None:
        self._stack.close()


async def _version_at(address: str, dask: Any) -> str:
    """Asked without a Client, which cannot start against another version, nor close after."""
    import asyncio

    security = dask.security.Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), dask.rpc(address, connection_args=security) as ask:
        return str((await ask.versions())["packages"]["distributed"])


def _run_packed(function: bytes, task: bytes) -> remote.Outcome:
    """A Dask worker's threads each get their own copy of the function."""
    return remote.run(remote.unpack(function), remote.unpack(task))
