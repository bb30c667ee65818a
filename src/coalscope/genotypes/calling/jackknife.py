"""Measures of an excerpt, with their noise among its blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.genotypes.quality.dosages import is_clear


@dataclass(frozen=True)
class Measure:
    """Tukey's pseudo-values, one for each block: their mean is the estimate."""

    by_block: FloatArray

    @classmethod
    def of(cls, function: Callable[[FloatArray], FloatArray], sums: FloatArray) -> "Measure":
        """`function` takes totals of sums[block, ...], with a leading axis of its own."""
        total = sums.sum(axis=0, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = function(np.concatenate([total, total - sums]))
            pseudo = len(sums) * found[0] - (len(sums) - 1) * found[1:]
        return cls(pseudo if np.isfinite(pseudo).all() else np.zeros(len(sums)))

    @property
    def value(self) -> float:
        return float(self.by_block.mean())

    @property
    def error(self) -> float:
        return float(self.by_block.std() / max(len(self.by_block) - 1, 1) ** 0.5)

    def exceeds(self, level: float = 0.0) -> bool:
        return is_clear(self.by_block - level)

    def differs_from(self, level: float | FloatArray, tests: int = 1) -> bool:
        return any(is_clear(sign * (self.by_block - level), 2 * tests) for sign in (1, -1))
