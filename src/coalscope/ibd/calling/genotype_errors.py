"""The mismatches that wrong genotypes make within shared segments. Importing this loads numba.

They are counted in the words that the sites on both sides show most surely to be shared. A word
has no say in its own choice, so the choice does not favour words without errors. The evidence is
in mismatches that were due and did not occur, so a run that is long for lack of calls has little.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import pdtrc

from coalscope.core.arrays import FloatArray
from coalscope.ibd.calling import _kernels
from coalscope.ibd.calling._kernels import WORD
from coalscope.ibd.calling.homozygotes import Homozygotes

_FEW_BREAKS = 0.02  # per cM
_WORST, _USUAL = 0.5, 0.05  # mismatches in a full word: about 4% and 0.4% of wrong calls
_PRIOR_MISMATCHES = 0.25  # the weight of the usual rate of errors, beside the measured one
_LONG_CM, _LONG_WORDS = 8, 8  # words are sought in the runs over both
_PAIRS, _ALIKE = 500, 0.1  # drawn at random; this quantile of their mismatches is of neighbours
_TOLERATED = 0.4  # of neighbours' mismatches: sites with fewer are evidence of sharing
_LEAST_DUE, _LEAST_SIDE_CM = 10, 2  # the least evidence is that of a side without any mismatch
_MEASURED_CM = 400  # less sure words are more often the junction between two segments


@dataclass(frozen=True)
class GenotypeErrors:
    per_site: float  # mismatches, where both samples are called
    words: FloatArray  # the share of pairs' words with each number of sites that both have
    word_cm: float

    @classmethod
    def of(cls, data: Homozygotes, rng: np.random.Generator) -> Self:
        count = data.bits.shape[2]
        a = data.bits[:, :, first := rng.integers(count, size=_PAIRS)]
        b = data.bits[:, :, (first + rng.integers(1, count, _PAIRS)) % count]
        called = np.bitwise_count(a[:, 2] & b[:, 2])
        mismatches = np.bitwise_count(a[:, 0] & b[:, 1] | a[:, 1] & b[:, 0]).sum(axis=0)
        words = np.bincount(called.ravel(), None, WORD + 1) / called.size
        sites = called.sum(axis=0)
        rates = mismatches[sites > 0] / sites[sites > 0]
        by_chance = float(np.quantile(rates, _ALIKE)) if len(rates) else 0.0
        clean, single = _in_surest_words(data, by_chance, cls(_WORST / WORD, words, data.word_cm))
        # Words with one mismatch are as common as errors, for each site of the words with none.
        per_site = (single + _PRIOR_MISMATCHES) / (clean + _PRIOR_MISMATCHES * WORD / _USUAL)
        return cls(per_site, words, data.word_cm)

    @property
    def per_word(self) -> float:
        """For the mean pair."""
        return float(self.per_site * self.words @ np.arange(WORD + 1))

    def breaks_per_cm(self, fewest: int) -> float:
        """The words that hold `fewest` errors or more."""
        blocked = pdtrc(fewest - 1, self.per_site * np.arange(WORD + 1))
        return float(self.words @ blocked / self.word_cm)

    @property
    def fewest(self) -> int:
        """How many mismatches in a word end a run.

        A higher number would lengthen the overshoot, and a lower one would break more segments.
        """
        return next(k for k in range(1, WORD) if self.breaks_per_cm(k) <= _FEW_BREAKS)


def _in_surest_words(
    data: Homozygotes, by_chance: float, worst: GenotypeErrors
) -> tuple[float, float]:
    """The sites of those without a mismatch, and the number of those with one."""
    lax = max(worst.fewest - 1, 2)
    runs = data.runs(lax, max(_LONG_CM, _LONG_WORDS * data.word_cm))
    runs[:, 2:] = (runs[:, 2:] - 1).clip(0, len(data.positions_bp) - 1) // WORD
    due = max(_LEAST_DUE, by_chance * WORD * _LEAST_SIDE_CM / data.word_cm)
    tallies = _kernels.words_by_evidence(data.bits, runs, _TOLERATED * by_chance, _TOLERATED * due)
    sums = np.cumulative_sum(tallies[::-1], axis=0, include_initial=True).T
    clean, single = (np.interp(_MEASURED_CM / data.word_cm, sums[0], x) for x in sums[1:])
    return float(clean), float(single)
