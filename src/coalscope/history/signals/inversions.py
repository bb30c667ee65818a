"""Chromosomes with an inversion, whose LD would read as a fall in size.

Long-range LD is summed by chromosome, so the whole of such a chromosome is left out.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coalscope import ld
from coalscope.core.text import joined
from coalscope.history import long_range
from coalscope.history.long_range.sums import STRETCH, Sums
from coalscope.ld.data import inversions

_LEAST_KEPT = 1 / 4  # of the genome's length


class Screened(NamedTuple):
    far: long_range.Stats
    near: ld.Stats | None
    doubts: list[str]


def left_out(far: long_range.Stats, near: ld.Stats | None, population: str) -> Screened:
    """Both stats, without the chromosomes on which this population has an inversion."""
    sums = far.sums[a := far.populations.index(population)]
    rows, local = sums.rows_of_stretches(), sums.stretches
    if not (runs := inversions.stretches(rows, local[:, 0], local[:, -1], local.sum(axis=1))):
        return Screened(far, near, [])
    kept = ~np.isin(np.arange(len(sums.lengths)), [rows[x.start] for x in runs])
    places = joined(_place(sums, run) for run in runs)
    doubt = f"LD does not fall with distance on {places}, as in an inversion. "
    if sums.lengths[kept].sum() < _LEAST_KEPT * sums.lengths.sum():
        return Screened(far, near, [doubt + "That can read as a fall in size: --mask it."])
    if near is not None and sums.names:
        near = replace(near, inverted=np.array(sums.names)[~kept].tolist())
    far = replace(far, sums=[*far.sums[:a], sums.only(kept), *far.sums[a + 1 :]])
    doubt += "Each such chromosome was left out. To keep the rest of it, --mask the inversion."
    return Screened(far, near, [doubt])


def _place(sums: Sums, run: slice) -> str:
    rows = sums.rows_of_stretches()
    row = rows[run.start]
    start, end = 100 * STRETCH * (np.array([run.start, run.stop]) - rows.searchsorted(row))
    name = f"chromosome {sums.names[row]}" if sums.names else "a chromosome"
    return f"{name} (about {start:.0f} to {end:.0f} cM from its first site)"
