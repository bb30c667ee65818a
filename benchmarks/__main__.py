import logging
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import OUTSIDE
from verification import page


def duration(seconds):
    if seconds < 1:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def rows(suite):
    with tempfile.TemporaryDirectory() as folder:
        for row in suite.run(Path(folder)):
            peer = ratio = ""
            if row.peer_seconds:
                peer, times = (
                    f"{row.peer}: {duration(row.peer_seconds)}",
                    row.peer_seconds / row.seconds,
                )
                ratio = f"{times:,.0f}x" if times > 10 else f"{times:.2f}x"
            yield row.job, duration(row.seconds), peer, ratio, row.goal, row.remark


os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
logging.disable(logging.WARNING)
if not OUTSIDE.is_dir():
    print(f"Skipping the rows that need the outside data in {OUTSIDE}.", file=sys.stderr)
page.main("benchmarks", "benchmark", ("Job", "coalscope", "Beside", "Ratio", "Goal", ""), rows)
