"""Stretches of genome in which LD is high and does not fall with distance.

The two arrangements of an inversion do not recombine, so their alleles are in LD along its whole
length. One that covers 3% of the genome can hold most of the LD between distant sites, and halve
every size and time. A region that is merely cold stays in, since the fit models those.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.text import joined
from coalscope.ld.data.block_sums import POOLED, BlockSums, Decays, holding

_NEAR, _MIDDLE, _FAR = (1e-4, 5e-4), (1e-3, 5e-3), (1e-3, 2e-2)  # ranges of distance, in Morgans
_HIGH = 2  # far D² over π₂, as a multiple of the genome's
_FLAT = 0.5  # middle D² over π₂, as a share of the near one. Under recombination it tends to 0.1.
_INFLUENCE = 2  # the D² that a stretch adds, in standard errors of the whole genome's
_EDGE = 1 / 3  # a stretch goes on while its blocks keep this share of its excess
_GAP = 2  # ordinary blocks in a row between two high ones of a stretch
_FEWEST_BLOCKS, _MOST_NAMED = 20, 5


class Inversion(NamedTuple):
    chromosome: str
    places: range  # on the map, in the widths of blocks that have not been doubled


def find(decays: Decays, edges: FloatArray, block_width: float) -> list[Inversion]:
    """Those that the blocks show, whose bins have these `edges`."""
    ranges = (
        decays.sums[:, (edges[:-1] >= low) & (edges[1:] <= high)].sum(axis=1)
        for low, high in (_NEAR, _MIDDLE, _FAR)
    )
    names = np.array([name for name, _ in decays.blocks])
    chromosomes = np.append(0, (names[1:] != names[:-1]) | (names[1:] == POOLED)).cumsum()
    found, reach = [], round(_FAR[1] / block_width)
    for run in stretches(chromosomes, *ranges):
        (name, first), (_, last) = decays.blocks[run.start], decays.blocks[run.stop - 1]
        # The first block may look ordinary. So may the last few, whose far pairs reach outside.
        start, stop = max(first - 1, 0) << decays.doublings, last + 1 << decays.doublings
        found += [Inversion(name, range(start, stop + reach))] * (name != POOLED)
    return found


def stretches(
    chromosomes: IntArray, near: FloatArray, middle: FloatArray, far: FloatArray
) -> list[slice]:
    """The inversions among blocks, from sums [block, (DD, pi2)] at three ranges of distance.

    The middle range is about ten times the near one. Several inversions could hide each other, so
    the noise is measured outside all that stand out from the median block.
    """
    dd, pi2 = far.T
    if (has_pairs := pi2 > 0).sum() < _FEWEST_BLOCKS:
        return []
    usual = max(float(np.median(dd[has_pairs] / pi2[has_pairs])), 0)
    noise = 1.48 * float(np.median(np.abs(dd - usual * pi2)[has_pairs]))

    def suspects() -> list[slice]:
        high = _runs(chromosomes, dd - _HIGH * usual * pi2 > noise)
        return [run for run in high if _is_flat(near[run], middle[run])]

    rest, inside = has_pairs.copy(), np.zeros(len(dd), bool)
    for run in suspects():
        rest[run] = False
    if rest.sum() < _FEWEST_BLOCKS / 2:
        return []
    usual = max(float(dd[rest].sum() / pi2[rest].sum()), 0)
    noise = float(np.std((excess := dd - usual * pi2)[rest]))
    for run in suspects():
        if excess[run].sum() > _INFLUENCE * noise * has_pairs.sum() ** 0.5:
            gains = excess - _EDGE * excess[run].sum() / pi2[run].sum() * pi2
            inside[_grown(run, gains * (chromosomes == chromosomes[run.start]))] = True
    return _runs(chromosomes, inside)


def _is_flat(near: FloatArray, middle: FloatArray) -> bool:
    """The far pairs would not serve, since they reach past the end of a short inversion."""
    (near_dd, near_pi2), (dd, pi2) = near.sum(axis=0), middle.sum(axis=0)
    return bool(dd * near_pi2 > _FLAT * near_dd * pi2)


def _grown(run: slice, gains: FloatArray) -> slice:
    """The run, with as many blocks at each end as add most to its gains."""
    sides = gains[: run.start][::-1], gains[run.stop :]
    before, after = (int(np.append(0, x.cumsum()).argmax()) for x in sides)
    return slice(run.start - before, run.stop + after)


def _runs(chromosomes: IntArray, is_high: BoolArray) -> list[slice]:
    high = np.flatnonzero(is_high)
    cuts = np.flatnonzero((np.diff(high) > _GAP + 1) | (np.diff(chromosomes[high]) != 0))
    ends = np.append(high[:1], high[cuts + 1]), np.append(high[cuts], high[-1:]) + 1
    return [*map(slice, *(x.tolist() for x in ends))]


def outside(found: list[Inversion], sums: BlockSums | Decays) -> BoolArray:
    """Which of these sums' blocks hold no part of any inversion."""
    return ~holding(sums, ((x.chromosome, place) for x in found for place in x.places))


def warnings(found: list[Inversion], block_width: float, rate: float | None) -> list[str]:
    """Places are in Mb under a uniform `rate`, and otherwise in cM."""
    width, unit = (block_width / rate / 1e6, "Mb") if rate else (100 * block_width, "cM")
    places = [
        f"{name} (within {x.start * width:.1f} to {x.stop * width:.1f} {unit})" for name, x in found
    ]
    if len(places) > _MOST_NAMED:
        places[_MOST_NAMED - 1 :] = [f"{len(places) - _MOST_NAMED + 1} more stretches"]
    return [
        f"Fits leave out part of chromosome {joined(places)}. There LD does not fall with "
        "distance, as in an inversion."
    ] * bool(found)
