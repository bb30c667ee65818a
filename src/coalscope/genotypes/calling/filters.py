"""A filter on quality, which makes one kind of genotype missing more often than the other.

If so, the chance that a call is present is linear in the chance that it is a heterozygote, and
dropping a share of the heterozygotes equal to the slope makes it the same for all. Other people's
calls at the site tell how likely a heterozygote is, and so serve as an instrument for that slope.
"""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.genome import projection
from coalscope.genotypes.calling.jackknife import Measure
from coalscope.genotypes.quality.dosages import Dosages

_LEAST_SLOPE = 0.005
_FEWEST_OTHERS, _MOST_OTHERS = 4, 16
_MOST_THINNING = 0.95


def thinning(dosages: Dosages) -> list[float]:
    """The share of calls to drop: the same in all populations, except any that clearly differ."""
    sums = {a: _sums(dosages, a, own.stop - own.start) for a, _, own in dosages.populations(5)}
    if not sums:
        return []
    pooled = Measure.of(_slope, np.stack([*sums.values()], axis=1))
    found = []
    for a in range(len(dosages.members)):
        own = Measure.of(_slope, sums[a][:, None]) if a in sums else pooled
        own = own if own.differs_from(pooled.by_block) else pooled
        slope = own.value if own.differs_from(0) and abs(own.value) > _LEAST_SLOPE else 0.0
        found.append(min(slope, _MOST_THINNING) if slope >= 0 else slope / (1 - slope))
    return found if any(found) else []


def _sums(dosages: Dosages, a: int, people: int) -> FloatArray:
    """[block, (all people, those called, heterozygotes), (weight, weight times instrument)].

    The weight is the chance that a fixed number of other people vary, and the instrument is their
    heterozygosity. A fixed number keeps both independent of how well the site was sequenced.
    """
    counts, shape = dosages.counts[a], (people + 1,) * 3
    kinds, which = np.unique(np.ravel_multi_index(tuple(counts), shape), return_inverse=True)
    genotypes = np.array(np.unravel_index(kinds, shape))
    usual = int(np.quantile(counts.sum(axis=0), 0.1))
    size = int(np.clip(usual - 1, _FEWEST_OTHERS, _MOST_OTHERS))
    copies = np.arange(size + 1)
    scores = np.c_[copies % size > 0, copies * (size - copies) / size**2]
    none, one, two, missing = (
        many[:, None] * (projection.of_people((genotypes - own[:, None]).clip(0), size) @ scores)
        for many, own in zip([*genotypes, people - genotypes.sum(axis=0)], np.eye(4, 3, dtype=int))
    )
    table = np.stack([none + one + two + missing, none + one + two, one], axis=1)
    times = [np.bincount(which[i:j], minlength=len(kinds)) for i, j in dosages.blocks]
    return np.tensordot(times, table, 1)


def _slope(sums: FloatArray) -> FloatArray:
    """From [..., population, 3, 2]: covariances with the instrument, within populations."""
    mean = sums[..., :1, 1] / sums[..., :1, 0].clip(1e-300)
    covariances = (sums[..., 1] - mean * sums[..., 0]).sum(axis=-2)
    return covariances[..., 1] / covariances[..., 2]
