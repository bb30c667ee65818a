"""Generalised least squares on a genome's single sites and pairs, for models of multiple mergers.

A few large families move whole ranges of the spectrum, however long the genome is. The multinomial
likelihood follows those moves. Weighting by the inverse of their covariance discounts them, which
makes the intervals up to twice as narrow.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.inference.parameters import Values
from coalscope.inference.problem import Held, Peaks
from coalscope.sfs.fitting.data import Data
from coalscope.sfs.fitting.interpolation import Spectra, nodes_of
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.fitting.pair_mark import PairMark
from coalscope.sfs.models.catalogue import ALPHA, Family
from coalscope.sfs.models.lambdas import Beta
from coalscope.sfs.models.xi import XiBeta

_PILOT = 1000  # simulated genomes, whose covariance gives the weights
_CLASS_ERROR = 0.01  # of the calls or the model, which no weight may presume to be smaller
_WEAKEST = 1.9  # the alpha at which weights are simulated, where the data show even less skew
_TOTAL = 1e8  # of the cells: so large that their deviance is a chi-square to hundreds of errors


@dataclass(frozen=True, eq=False)
class Whitening:
    """Least squares in the form of a multinomial, so that one compiled climber serves both.

    Each cell has an equal share, plus a small multiple of one whitened residual. The deviance of
    such cells is the chi-square of the residuals.
    """

    matrix: FloatArray  # [observation, cell]; the observations are shares of sites, and any mark
    offsets: FloatArray  # [cell]

    @classmethod
    def of(cls, mean: FloatArray, covariance: FloatArray) -> Self:
        from scipy.linalg import helmert

        cells = len(mean) + 1
        matrix = np.linalg.inv(np.linalg.cholesky(covariance * cells * _TOTAL)).T @ helmert(cells)
        return cls(matrix, 1 / cells - mean @ matrix)

    def cells(self, lengths: FloatArray, marks: FloatArray) -> FloatArray:
        """From [row, group] and [row, mark]. This is linear in the lengths, as a table must be."""
        totals = lengths.sum(axis=1, keepdims=True)
        return np.c_[lengths, totals * marks] @ self.matrix + totals * self.offsets


@dataclass(frozen=True, eq=False)
class Weighted(FixedS):
    """Minus half the chi-square. A data set is the sites in each group, and then any mark."""

    name, interval_methods = "weighted", ("simulation", "bootstrap")

    whitening: Whitening
    data: FloatArray

    @staticmethod
    def suits(family: Family, data: Data) -> bool:
        space = family.space
        return bool(data.design.blocks) and family.at(space.values(space.start)).shares_events

    @classmethod
    def of(cls, family: Family, data: Data, seed: int) -> Self:
        if not cls.suits(family, data):
            cause = "the weighted likelihood is for multiple mergers on a genome's blocks."
            raise InputError(cause, "Use the default likelihood.")
        plain, design = FixedS.of(family, data, seed), data.design
        values = family.space.values(plain.peaks(plain.observed[None]).points[0])
        observed, groups = plain.observed, len(design.classes)
        has_alpha = family.make in (Beta, XiBeta)
        if has_alpha and family.is_plain and not isinstance(pairs := data.pairs(), str):
            mark = PairMark.of(pairs, family.at(values))
            design, observed = replace(design, mark=mark), np.r_[observed, mark.value]
        if has_alpha:
            values = {**values, ALPHA.name: min(values[ALPHA.name], _WEAKEST)}
        pilot = design.drawn_for("weights")
        drawn = pilot.simulate(family, values, _PILOT, np.random.default_rng([seed, 3]))[:, 0]
        drawn[:, :groups] /= drawn[:, :groups].sum(axis=1, keepdims=True)
        shares = drawn.mean(axis=0) * (np.arange(len(observed)) < groups)
        floor = (_CLASS_ERROR * shares) ** 2 + 1 / design.sites**2
        whitening = Whitening.of(drawn.mean(axis=0), np.cov(drawn.T) + np.diag(floor))
        return cls(family, data.spectrum, data.classes, design, seed, whitening, observed)

    @property
    def observed(self) -> FloatArray:
        return self.data

    def _cells(self, data: FloatArray) -> FloatArray:
        counts, marks = np.split(data, [len(self.design.classes)], axis=1)
        shares = counts / counts.sum(axis=1, keepdims=True)
        return _TOTAL * self.whitening.cells(shares, marks).clip(1 / _TOTAL)

    @cached_property
    def counts(self) -> FloatArray:
        return self._cells(self.data[None])[0]

    @cached_property
    def spectra(self) -> Spectra:
        mark, family = self.design.mark, self.family
        marks = mark.expected(*nodes_of(family))[:, None] if mark else np.zeros((1, 0))
        return Spectra(family, self.design.classes, lambda x: self.whitening.cells(x, marks))

    def shares(self, values: Values) -> FloatArray:
        point = [p.to_coordinate(values[p.name]) for p in self.family.space.free]
        return self.spectra.shares(np.array([point]))[0]

    def _of_shares(self, shares: FloatArray) -> float:
        return float(self.counts @ np.log(self.counts.sum() * shares / self.counts))

    def peaks(
        self, data: FloatArray, held: Held | None = None, also_from: FloatArray | None = None
    ) -> Peaks:
        return self.spectra.peaks(self._cells(data), held, also_from)

    def best_start(self) -> FloatArray:
        return self.peaks(self.data[None]).points[0]

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        for drawn in self.simulate(values, count, rng):
            yield self._with(data=drawn)

    @property
    def sensitivity(self) -> float:
        counts, whitening = self.data[: len(self.design.classes)], self.whitening
        moves = whitening.matrix[: len(counts)] * (counts / counts.sum())[:, None]
        return float((moves**2).sum() * _TOTAL * moves.shape[1])
