"""How a choice of sites by their frequency, by a filter or for an array, changes long-range LD.

LD that drift made t generations ago is seen in proportion to F(t)^2, where F(t) is the diversity
of that time, weighted by each allele's chance of being chosen today. That chance follows a
one-locus diffusion, which is solved exactly in the sample's own frequency classes. The result is
exact to first order in t / 2N.
"""

from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.long_range import theory
from coalscope.history.signal import EDGES, WIDTHS

_OLDEST = int(EDGES.searchsorted(1000))  # the cell whose size is taken to have held for ever
_CELLS = int(EDGES.searchsorted(5000))  # older drift leaves no LD at 0.1 cM


class _Modes(NamedTuple):
    """The symmetric modes of the Moran model in which either allele mutates at the same rate."""

    rates: FloatArray  # of decay, per 2N generations
    functions: FloatArray  # [copies, mode]
    measures: FloatArray  # [copies, mode]; its transpose undoes `functions`

    @classmethod
    def of(cls, genomes: int, theta: int) -> Self:
        copies = np.arange(genomes + 1)
        up = (genomes - copies) * (copies + theta) / 2
        down = up[::-1]
        root = np.sqrt(np.cumprod([1, *(up[:-1] / down[1:])]))[:, None]
        rates, vectors = np.linalg.eigh(
            np.diag(up + down) - np.diag(np.sqrt(up[:-1] * down[1:]), -1)
        )
        return cls(rates[::2], vectors[:, ::2] / root, vectors[:, ::2] * root)


class Ascertainment:
    """`spectrum` is the sites' diversity at each number of copies, from none to all genomes."""

    def __init__(self, spectrum: FloatArray) -> None:
        genomes = len(spectrum) - 1
        self._seen = (spectrum + spectrum[::-1])[1:-1] / (2 * spectrum.sum())
        # Diversity takes two of the genomes, and a squared covariance takes four.
        self._diversity, self._chance = _Modes.of(genomes - 2, 2), _Modes.of(genomes - 4, 4)
        fewer = self._diversity.measures
        for count in genomes - 2, genomes - 3:
            share = np.arange(count + 1)[:, None] / count
            fewer = (fewer * (1 - share))[:-1] + (fewer * share)[1:]
        self._overlap = fewer.T @ self._chance.functions

    def sigma_d2(self, sizes: FloatArray, c: FloatArray) -> tuple[FloatArray, FloatArray]:
        """As `theory.sigma_d2`, for the chosen sites."""
        sizes = np.concatenate([sizes[:_OLDEST], np.full(len(sizes) - _OLDEST, sizes[_OLDEST])])
        plain, slopes = theory.sigma_d2(sizes, c, len(self._seen) + 1)
        factor, log_slopes = self.factor(sizes, c)
        slopes[:, : _CELLS + 1] += plain[:, None] * log_slopes
        slopes[:, _OLDEST], slopes[:, _OLDEST + 1 :] = slopes[:, _OLDEST:].sum(axis=1), 0
        return plain * factor, slopes * factor[:, None]

    def factor(self, sizes: FloatArray, c: FloatArray) -> tuple[FloatArray, FloatArray]:
        """sigma_d2 of the chosen sites over that of all, and its logarithm's slopes[c, cell]."""
        steps = WIDTHS[:_CELLS] / (2 * sizes[:_CELLS])
        drift = np.append(0, steps.cumsum())  # at each edge
        drift_slopes = -np.tri(_CELLS + 1, k=-1) * np.append(steps, 0)  # [edge, cell]
        # What each cell's drift adds to LD today, and its logarithm's slopes.
        unbroken = (1 - c[:, None]) ** (2 * EDGES[: _CELLS + 1])
        shares = -np.diff(unbroken) / sizes[:_CELLS] * np.exp(-3 * _middles(drift))
        share_slopes = -np.eye(_CELLS, _CELLS + 1) - 3 * _middles(drift_slopes)
        found = []
        for f, slopes in self._weighted_diversity(sizes, steps, drift, drift_slopes):
            square, square_slopes = _middles(f**2), _middles(2 * f[:, None] * slopes)
            total = shares @ square
            found.append(
                (total, shares @ (square_slopes + square[:, None] * share_slopes) / total[:, None])
            )
        (chosen, chosen_slopes), (every, every_slopes) = found
        return chosen / every, chosen_slopes - every_slopes

    def _weighted_diversity(
        self, sizes: FloatArray, steps: FloatArray, drift: FloatArray, drift_slopes: FloatArray
    ) -> list[tuple[FloatArray, FloatArray]]:
        """F[edge] and its slopes[edge, cell]: for the chosen sites, and for all."""
        past, past_slopes = self._spectra(sizes, steps)
        measures = self._diversity.measures
        today, today_slopes = measures @ past[0], past_slopes[0] @ measures.T
        chance = self._seen / today
        modes = chance[1:-1] @ self._chance.measures
        mode_slopes = -(chance / today * today_slopes)[:, 1:-1] @ self._chance.measures
        decay = np.exp(-np.outer(drift, self._chance.rates))
        by_mode = past @ self._overlap * decay
        slopes = np.einsum("ekm,em->ek", past_slopes, (decay * modes) @ self._overlap.T)
        slopes += by_mode @ mode_slopes.T
        slopes -= (by_mode @ (modes * self._chance.rates))[:, None] * drift_slopes
        every = past[:, 0] / past[0, 0]
        every_slopes = (past_slopes[..., 0] - np.outer(every, past_slopes[0, :, 0])) / past[0, 0]
        return [(by_mode @ modes, slopes), (every, every_slopes)]

    def _spectra(self, sizes: FloatArray, steps: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Diversity by frequency, as [edge, mode]; and its slopes[edge, cell, mode]."""
        rates = self._diversity.rates + 1
        balance = np.outer(sizes[: _CELLS + 1], self._diversity.functions[0] / rates)
        past, slopes = balance.copy(), np.zeros((_CELLS + 1, *balance.shape))
        slopes[-1, -1] = balance[-1]
        for k in reversed(range(_CELLS)):
            kept = np.exp(-rates * steps[k])
            past[k] = balance[k] + (excess := kept * (past[k + 1] - balance[k]))
            slopes[k, k + 1 :] = kept * slopes[k + 1, k + 1 :]
            slopes[k, k] = (1 - kept) * balance[k] + excess * rates * steps[k]
        return past, slopes


def _middles(at_edges: FloatArray) -> FloatArray:
    return (at_edges[1:] + at_edges[:-1]) / 2
