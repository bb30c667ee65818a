"""The rows that have a peer, with AVX-512 turned off, as on most laptops. The goal is two thirds of
each ratio.
"""

import json
import os
import subprocess
import sys

from benchmarks import OUTSIDE, Timing

WITHOUT_AVX_512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def rows(folder):
    from benchmarks import ibd_fits, ld_fits, ld_sums, sfs_theory

    yield ld_sums.megabase(folder)
    yield from map(ld_fits.expectation, ld_fits.GRAPHS)
    if OUTSIDE.is_dir():
        yield from ld_sums.thousand_genomes(folder)
        yield ld_fits.manual_example()
        yield from ibd_fits.fits()
    yield from ibd_fits.simulator()
    yield from sfs_theory.beside_peers()


def run(folder):
    environment = os.environ | WITHOUT_AVX_512 | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    call = [sys.executable, "-m", __name__, folder]
    subprocess.run(call, env=environment, check=True, capture_output=True)
    for row in map(Timing._make, json.loads((folder / "rows.json").read_text())):
        if row.peer_seconds:
            goal = 2 / 3 * float(row.goal.rstrip("x").replace(",", ""))
            yield row._replace(goal=f"{goal:,.0f}x" if goal > 10 else f"{goal:.2f}x", remark="")


if __name__ == "__main__":
    from pathlib import Path

    Path(sys.argv[1], "rows.json").write_text(json.dumps([*rows(Path(sys.argv[1]))]))
