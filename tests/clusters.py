"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from distributed import Client

PATIENCE = 600  # seconds; only a hang waits this long


@contextmanager
def cluster(folder, workers):
    """Yields the address and the processes, the scheduler's first. They work in `folder`."""
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"],
                cwd=folder,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        found = folder / "scheduler.json"
        shared = "--scheduler-file", str(found), "--dashboard-address", "127.0.0.1:0"
        processes = [start("scheduler", "--port", "0", *shared)]
        processes += [
            start("worker", "--no-nanny", "--nthreads", "1", *shared) for _ in range(workers)
        ]
        wait_for(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        with Client(address, set_as_default=False, timeout=PATIENCE) as client:
            wait_for(lambda: len(client.nthreads()) == workers)
        yield address, processes


def wait_for(condition):
    stop = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < stop
        time.sleep(0.01)
