"""A map on a Dask cluster."""

import itertools as it
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import closing, contextmanager
from typing import Any

from coalscope.core.errors import InputError, optional
from coalscope.core.parallel import running

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    dask = optional("distributed", extra="cluster", purpose="--scheduler")
    # Dask logs tracebacks for faults that end here in one message.
    with dask.utils.silence_logging_cmgr(logging.CRITICAL + 1):
        try:
            dask.comm.get_address_host_port(address)
            client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, NotImplementedError) as error:
            remedy = "Give the address that `dask scheduler` prints, as in tcp://HOST:8786."
            raise InputError(f"no Dask scheduler answers at {address}.", remedy) from error
        with closing(client):
            yield client


def threads(client: Any) -> int:
    return int(sum(client.nthreads().values()))


def run(
    client: Any, function: Callable[[Any], Any], tasks: Iterable[Any], report: running.Report
) -> list[Any]:
    from distributed import KilledWorker

    executor: Executor = client.get_executor(pure=False)
    # As a task's result, not scattered data, it is made again if the worker holding it dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a genetic map, once
        packed = client.submit(bytes, running.pack(function), pure=False)
    futures: list[Future[running.Outcome]] = []
    pending: dict[Future[running.Outcome], int] = {}
    if not (slots := threads(client)):
        log.info("Waiting for the scheduler's workers.")
    ahead = None if isinstance(tasks, Sized) else 2 * slots + 2  # an iterator's may be bulky
    remaining = iter(tasks)
    try:
        while True:
            for task in it.islice(remaining, ahead and ahead - len(pending)):
                futures.append(executor.submit(running.call_packed, packed, running.pack(task)))
                pending[futures[-1]] = len(futures) - 1
            done = wait(pending, return_when=FIRST_COMPLETED).done
            if not done or any(future.exception() for future in done):
                return [future.result().delivered() for future in futures]
            for future in done:
                report(pending.pop(future), future.result())
    except CancelledError as error:
        raise InputError("the Dask scheduler was lost.", "Start it, and run this again.") from error
    except ModuleNotFoundError as error:
        remedy = "Give the workers the same Python environment as this program."
        raise InputError(f"a Dask worker cannot import {error.name or error}.", remedy) from error
    except KilledWorker as error:
        remedy = "They may have run out of memory: see the workers' logs."
        raise InputError("one task killed several Dask workers in turn.", remedy) from error
    finally:
        for future in pending:
            future.cancel()
