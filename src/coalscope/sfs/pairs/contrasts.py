"""Whether pairs of sites lie outside one cone, on the side of another.

A contrast weights the shapes so that no point of the first cone has a positive sum. It is chosen on
some blocks of the genome and summed over the others, each in turn, so the choice cannot bias it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.lambdas import Kingman
from coalscope.sfs.models.xi import XiBeta
from coalscope.sfs.pairs import blocks, cones, shapes
from coalscope.sfs.pairs.cones import Cone
from coalscope.sfs.pairs.counting import EDGES, Pairs

# Sweepstakes of alpha = 1.5 leave a mark that depends on a few great events. In one history in
# twenty it is as faint as the mean mark of alpha = 1.7, so that is the rival in both tests.
STATED_ALPHA = 1.5
RIVAL = XiBeta(alpha=1.7)
NEAREST_CLASS = EDGES.index(20)  # closer sites can come from one multinucleotide mutation
FEWEST_BLOCKS = 20
MODEL_ERROR = 0.003  # of each shape's count: about that of the theory at high recombination

_RUNS = 32  # of neighbouring blocks, which are taken as independent
_FOLDS = 4
_STRONG, _CLEAR = 2, 4  # a long wave's least excess: as a factor, and in standard deviations
_SHRINKAGE = 0.02  # added to each variance, since a few blocks give a rough covariance


class Sum(NamedTuple):
    """A contrast summed over the genome, in units of its value under the rival."""

    value: float
    noise: float  # the standard error between runs of blocks
    model_error: float
    runs: int

    @property
    def error(self) -> float:
        return max(math.hypot(self.noise, self.model_error), 1e-12)

    @property
    def z(self) -> float:
        return self.value / self.error

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.runs - 1, -self.z))


@dataclass(frozen=True)
class Evidence:
    """Each test's sum is positive where the data lie outside the cone that it is named for."""

    against_sizes: Sum
    against_mergers: Sum
    by_distance: list[Sum]  # the first of those, in each class of distance that was used
    weights: FloatArray  # [shape]: its contrast, averaged over the folds
    pairs: float
    reach: int  # bases


class Contrast(NamedTuple):
    weights: FloatArray  # [shape]: the rival's nearest point has a sum of its count of pairs
    separation: float  # that sum, in standard errors


def whitening(counts: FloatArray) -> FloatArray:
    """From counts[block, shape], what gives their sum unit noise."""
    return _whitening(np.cov(counts.T) * len(counts), counts.sum(axis=0))


def _whitening(covariance: FloatArray, total: FloatArray) -> FloatArray:
    from scipy.linalg import solve_triangular

    floor = _SHRINKAGE * covariance.diagonal() + 1e-3
    covariance = covariance + np.diag(floor) + np.diag(MODEL_ERROR * total) ** 2
    return solve_triangular(np.linalg.cholesky(covariance), np.eye(len(total)), lower=True)


def between(null: Cone, rival: Cone, total: FloatArray, white: FloatArray) -> Contrast:
    """The best contrast against the point of the `rival` cone that is nearest to the data."""
    like_data = rival.nearest(white, total)
    gap = white @ (like_data - null.nearest(white, like_data))
    separation = max(float(np.linalg.norm(gap)), 1e-3)
    return Contrast(white.T @ gap * like_data.sum() / separation**2, separation)


def both_cones(calls: str, *, folded: bool) -> tuple[Cone, Cone]:
    """The cone of Kingman's coalescent, and that of multiple mergers."""
    sizes, mergers = (cones.generators(x, calls, folded=folded) for x in (Kingman(), RIVAL))
    return Cone(sizes), Cone(mergers)


def usable(pairs: Pairs) -> FloatArray:
    """[block, class of distance, shape], without the empty blocks and the closest pairs."""
    counts = pairs.counts[:, NEAREST_CLASS:]
    return counts[counts.any(axis=(1, 2))]


def best_classes(counts: FloatArray, calls: str, *, folded: bool) -> int:
    """How many classes of distance to pool. Further pairs are many, but recombination blurs them.

    This goes by the separation of the two cones, and not by where the data lie between them.
    """
    pooled = (counts if folded else counts @ shapes.folding().T).cumsum(axis=1).swapaxes(0, 1)
    rivals = both_cones(calls, folded=True)
    found = [between(*rivals, x.sum(axis=0), whitening(x)) for x in pooled]
    return 1 + int(np.argmax([x.separation for x in found]))


def _runs_of(count: int) -> IntArray:
    return np.arange(count) * min(_RUNS, count) // count


def folds_of(count: int) -> IntArray:
    """The fold of each of so many blocks."""
    return _runs_of(count) % _FOLDS


def chosen(pairs: Pairs) -> tuple[FloatArray, Cone, Cone]:
    """The counts [block, class of distance, shape] to test, and the two cones around them."""
    counts = usable(pairs)
    counts = counts[:, : best_classes(counts, pairs.calls, folded=pairs.folded)]
    pooled = counts.sum(axis=1)
    whole = pairs.calls, pooled.sum(axis=0), whitening(pooled)
    sizes, mergers = (cones.around(x, *whole, folded=pairs.folded) for x in (Kingman(), RIVAL))
    return counts, sizes, mergers


def held_out_weights(pooled: FloatArray, *tests: tuple[Cone, Cone]) -> FloatArray:
    """[test, block, shape]: the contrast of each null and rival, chosen on the other folds."""
    folds, weights = folds_of(len(pooled)), np.zeros((len(tests), *pooled.shape))
    for fold in range(_FOLDS):
        others = pooled[folds != fold]
        data = others.sum(axis=0), whitening(others)
        for own, (null, rival) in zip(weights, tests):
            own[folds == fold] = between(null, rival, *data).weights
    return weights


def weigh(pairs: Pairs) -> Evidence:
    """Test both cones. There must be at least FEWEST_BLOCKS `usable` ones."""
    counts, sizes, mergers = chosen(pairs)
    pooled = counts.sum(axis=1)
    weights = held_out_weights(pooled, (sizes, mergers), (mergers, sizes))
    waves = long_waves(pooled)
    return Evidence(
        against_sizes=summed(pooled, weights[0], waves),
        against_mergers=summed(pooled, weights[1], waves),
        by_distance=[summed(x, weights[0], waves) for x in counts.swapaxes(0, 1)],
        weights=weights[0].mean(axis=0),
        pairs=float(counts.sum()),
        reach=EDGES[NEAREST_CLASS + counts.shape[1]],
    )


def long_waves(counts: FloatArray) -> list[int]:
    """The waves along the blocks that are longer than a run, and far stronger than the others.

    An inversion or a centromere gives many runs one genealogy. One sum could not show that, but all
    the shapes together do.
    """
    if len(counts) < 2 * _RUNS:
        return []
    slow, fast = np.split(blocks.waves_of(blocks.residuals(counts)), [len(counts) // 4])
    white = _whitening(fast.T @ fast / len(fast), counts.sum(axis=0))
    logs = np.log(((slow @ white.T) ** 2).sum(axis=1) + 1e-300)
    logs -= np.median(logs)
    limit = max(math.log(_STRONG), _CLEAR * 1.48 * float(np.median(np.abs(logs))))
    return np.flatnonzero(logs[: _RUNS // 2] > limit).tolist()


def summed(counts: FloatArray, weights: FloatArray, long: Sequence[int] = ()) -> Sum:
    """The weighted mean over the pairs, from counts and weights [block, shape].

    Its noise is that between the runs, and that of any `long_waves`.
    """
    terms = counts * weights / max(counts.sum(), 1)
    by_run = np.bincount(_runs_of(len(terms)), terms.sum(axis=1))
    variance = len(by_run) * by_run.var(ddof=1)
    if long:
        errors = terms.sum(axis=1) - by_run.sum() * counts.sum(axis=1) / max(counts.sum(), 1)
        variance += np.mean(blocks.waves_of(errors)[long] ** 2)
    return Sum(
        value=float(by_run.sum()),
        noise=math.sqrt(variance),
        model_error=MODEL_ERROR * float(np.linalg.norm(terms.sum(axis=0))),
        runs=len(by_run),
    )
