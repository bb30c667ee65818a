"""The rate of wrong calls, as measured by the heterozygotes inside runs of homozygosity.

Where a person's two haplotypes have a recent ancestor, a heterozygote at a common site is an error.
Each short piece of a chromosome is judged by its flanks alone, so choosing it does not bias it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.history.signal import WRONG_CALLS, Nuisance

_COMMON = 0.1  # alleles this frequent are older than a run
_PIECE = 4  # heterozygotes in a piece, on average
FLANKS: IntArray = 2 ** np.arange(1, 13)  # in pieces, on each side
_IN_RUN = 0.3  # a flank in a run has at most this share of its usual heterozygotes
_CLEAR = 2.0  # standard errors
_OTHER_KINDS = 0.25  # a relative error of the loss, since runs show only false heterozygotes
_TOLD = 0.05  # the least loss of LD that is a doubt


def in_runs(dosages: IntArray, frequencies: FloatArray) -> FloatArray:
    """[flank, 4], over the pieces of one chromosome whose flanks are in a run out to that length:
    calls, heterozygotes, the calls of pieces that have none, and the pieces that have one.
    """
    found, calls = np.zeros((len(FLANKS), 4)), dosages[abs(frequencies - 0.5) <= 0.5 - _COMMON]
    if not (calls == 1).any():  # two haploids serve as one diploid
        first, second = calls[:, :-1:2], calls[:, 1::2]
        calls = np.where((first | second) < 0, -1, (first + second) // 2)
    is_mixed = calls == 1
    pieces = is_mixed.sum(axis=1).cumsum() // max(_PIECE * calls.shape[1], 1)
    if len(starts := np.flatnonzero(np.diff(pieces, prepend=-1))) <= 2 * FLANKS[0]:
        return found
    mixed, called = (np.add.reduceat(x, starts, dtype=np.int32) for x in (is_mixed, calls >= 0))
    # People differ in heterozygosity, and in depth, which hides heterozygotes everywhere.
    usual = called * (mixed.sum(axis=1) / called.sum(axis=1).clip(1))[:, None]
    usual *= mixed.sum(axis=0) / usual.sum(axis=0).clip(1e-9)
    sums = np.cumulative_sum([mixed, usual], axis=1, include_initial=True)
    piece, person = np.nonzero(called)
    for flank, row in zip(FLANKS.tolist(), found):
        for offset in -flank, 1:
            start, stop = ((piece + offset + x).clip(0, len(starts)) for x in (0, flank))
            seen, expected = sums[:, stop, person] - sums[:, start, person]
            kept = (seen <= _IN_RUN * expected) & (2 * expected >= _PIECE * flank)
            piece, person = piece[kept], person[kept]
        own, total = mixed[piece, person], called[piece, person]
        row[:] = total.sum(), own.sum(), total[own == 0].sum(), (own == 1).sum()
    return found


class WrongCalls(NamedTuple):
    rate: float = 0.0  # the share of homozygotes that are called as heterozygotes
    share: float = 0.0  # of the diversity, that is false
    error: float = 0.0  # of both, and relative

    @classmethod
    def of(cls, runs: FloatArray, spectrum: FloatArray) -> Self:
        """From the sums of `in_runs`, at the flank that measures it best; 0 unless it is clear.

        Some pieces lie between two runs. Their heterozygotes come in clusters, and fall away as
        the flanks grow, so both of those differences count in the error.
        """
        calls, mixed, clean, single = runs[runs[:, 2] > 0].T
        if len(calls) < 2:
            return cls()
        rates = np.minimum(mixed / calls, single / (clean + single))
        variances = (mixed + 1) / calls**2 + (mixed / calls - rates) ** 2
        errors = np.sqrt(variances[1:] + np.diff(rates) ** 2)
        rate, error = float(rates[1:][errors.argmin()]), float(errors.min())
        if rate <= _CLEAR * error:
            return cls()
        p = np.linspace(0, 1, len(spectrum))[1:-1]
        share = np.average((rate / (2 * p * (1 - p))).clip(max=1), weights=spectrum[1:-1])
        return cls(rate, float(share), error / rate)

    @property
    def ld_kept(self) -> float:
        """Errors add to the diversity at both sites, and add nothing to their covariance."""
        return (1 - self.share) ** 2

    def nuisance(self) -> Nuisance:
        return WRONG_CALLS._replace(centre=self.ld_kept - 1)

    def size_error(self) -> float:
        """Of the log sizes. LD says next to nothing of the loss, and a fit that was free to change
        it would follow the theory's own errors. So this is added afterwards.
        """
        return math.hypot(self.error, _OTHER_KINDS) * -math.log(self.ld_kept)

    def true_spectrum(self, spectrum: FloatArray) -> FloatArray:
        """The diversity at each frequency, with the errors' pull towards 1/2 undone."""
        steps, seen = len(spectrum) - 1, np.linspace(0, 1, len(spectrum))[1:-1]
        true = (0.5 + (seen - 0.5) / (1 - self.rate)).clip(1 / steps, 1 - 1 / steps)
        weights = spectrum[1:-1] * true * (1 - true) / (seen * (1 - seen))
        return (1 - abs(np.arange(steps + 1)[:, None] - steps * true)).clip(0) @ weights

    def doubts(self) -> list[str]:
        doubt = (
            f"About {self.rate:.1%} of the calls in runs of homozygosity are heterozygous, and so "
            f"wrong. Such errors hide {1 - self.ld_kept:.0%} of the LD, which the curve allows "
            "for. Stricter filters would narrow the band."
        )
        return [doubt] * (1 - self.ld_kept > _TOLD)
