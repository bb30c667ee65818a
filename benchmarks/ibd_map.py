"""`ibd map`, with cross-validation and intervals, on a landscape with a barrier.

MAPS's time is a stated baseline: 31 ms an iteration at 196 demes, for its example's million.
"""

from functools import partial

from benchmarks import Timing, once
from coalscope import ibd
from verification import ibd_maps


def run(folder):
    stats = next(ibd_maps.samples_of("barrier", ibd_maps.SEEDS))
    ibd.map(stats, demes=20)
    seconds, found = once(partial(ibd.map, stats, demes=200))
    yield Timing(f"{len(found.cells)} cells", seconds, "1,000x", "MAPS, stated", 8.6 * 3600)
    seconds, found = once(partial(ibd.map, stats, demes=1000))
    yield Timing(f"{len(found.cells):,} cells", seconds, "10 min")
