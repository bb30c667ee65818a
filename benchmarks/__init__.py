"""This package beside its peers, on one thread: python -m benchmarks [NAME ...] [--write]"""

import subprocess
import sys
import time
from typing import NamedTuple

from verification import OUTSIDE

__all__ = ["OUTSIDE", "Timing", "command", "once", "warm"]


class Timing(NamedTuple):
    job: str
    seconds: float
    goal: str
    peer: str = ""
    peer_seconds: float | None = None
    remark: str = ""


def once(function):
    """Seconds for one call, and what it returned."""
    start = time.perf_counter()
    returned = function()
    return time.perf_counter() - start, returned


def warm(function, budget=1.0):
    """The median seconds over calls that fill `budget`, after one that is not counted."""
    function()
    times = []
    while not times or budget > 0:
        times.append(once(function)[0])
        budget -= times[-1]
    return sorted(times)[len(times) // 2]


def command(*arguments, environment=None):
    """Seconds and peak gigabytes for one run of the command line."""
    # VmHWM starts afresh at exec, where getrusage would report the peak of this large process.
    report = "print(*(x for x in open('/proc/self/status') if 'VmHWM' in x), file=sys.stderr)"
    watch = f"atexit.register(lambda: {report})" if sys.platform == "linux" else "pass"
    code = f"import atexit, sys; {watch}; from coalscope.cli import main; main()"
    call = [sys.executable, "-c", code, *map(str, arguments)]
    seconds, done = once(
        lambda: subprocess.run(call, capture_output=True, text=True, env=environment)
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return seconds, float(done.stderr.split()[-2]) / 1e6 if sys.platform == "linux" else float(
        "nan"
    )
