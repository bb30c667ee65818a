import importlib
import logging
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import OUTSIDE

SUITES = ("ld_sums", "ld_fits", "ibd_fits", "sfs_theory", "sfs_stats", "scaling", "start_up")

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
logging.disable(logging.WARNING)
if not OUTSIDE.is_dir():
    print(f"Skipping the rows that need the outside data in {OUTSIDE}.", file=sys.stderr)


def duration(seconds):
    return (
        f"{seconds:,.3g} s"
        if 1 <= seconds < 1000
        else f"{seconds:,.0f} s"
        if seconds >= 1
        else f"{1e3 * seconds:.3g} ms"
    )


print("| Job | coalscope | Peer | Ratio | Goal | Remark |\n|---|---|---|---|---|---|")
for suite in sys.argv[1:] or SUITES:
    with tempfile.TemporaryDirectory() as folder:
        for row in importlib.import_module(f"benchmarks.{suite}").run(Path(folder)):
            peer = ratio = ""
            if row.peer_seconds:
                peer, times = (
                    f"{row.peer}: {duration(row.peer_seconds)}",
                    row.peer_seconds / row.seconds,
                )
                ratio = f"{times:,.0f}x" if times > 10 else f"{times:.2f}x"
            cells = (row.job, duration(row.seconds), peer, ratio, row.goal, row.remark)
            print("| " + " | ".join(cells) + " |", flush=True)
