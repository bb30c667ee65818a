"""The site frequency spectrum of one population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arguments import checked
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.core.frames import Columns, Tabular
from coalscope.core.text import aligned


def fold(spectra: FloatArray) -> FloatArray:
    """Add class n - i to class i along the last axis, which holds classes 1..n-1."""
    n = spectra.shape[-1] + 1
    folded = (spectra + spectra[..., ::-1])[..., : n // 2]
    if n % 2 == 0:
        folded[..., -1] = spectra[..., n // 2 - 1]
    return folded


@dataclass(frozen=True, kw_only=True, eq=False)
class Spectrum(Tabular):
    """The numbers of sites in classes 1 to n - 1, or 1 to n / 2 when folded.

    Attributes:
        sample_size: The number of genomes, n.
        counts: The sites in each class.
        masked: Whether each class is to be ignored.
        folded: Whether the classes count the minor allele.
        by_locus: The counts [locus, class] of unlinked loci, if they are known.
        by_block: The counts [block, class] of neighbouring stretches of genome, if they are known.

    Examples:
        >>> sfs.Spectrum.of([50, 20, 10], 4).fold().counts.tolist()
        [60.0, 20.0]
    """

    sample_size: int
    counts: FloatArray
    masked: BoolArray
    folded: bool = False
    is_guess: bool = False  # whether only an empty upper half says that it is folded
    by_locus: FloatArray | None = None  # [unlinked locus, class], which add up to `counts`
    by_block: FloatArray | None = None  # [stretch of genome, class], with neighbours in order
    pooled_loci: int | None = None  # how many there are, if the rows are random groups of them
    callable_share: float = 1.0  # the share of the searched bases whose sites it holds

    @classmethod
    @checked
    def of(cls, counts: ArrayLike, sample_size: int, *, folded: bool = False) -> Self:
        """From the counts in classes 1 to n - 1, or 1 to n / 2 if they are `folded`."""
        sites, classes = np.asarray(counts, float), sample_size // 2 if folded else sample_size - 1
        if sites.shape != (classes,) or not (np.isfinite(sites) & (sites >= 0)).all():
            kind = "a folded" if folded else "an unfolded"
            cause = f"{kind} spectrum of {sample_size:,} genomes needs {classes:,} counts"
            raise InputError(f"{cause}, none negative or missing.", "Begin with the singletons.")
        masked = np.zeros(classes, bool)
        return cls(sample_size=sample_size, counts=sites, masked=masked, folded=folded)

    @property
    def sites(self) -> float:
        return float(self.counts[~self.masked].sum())

    def fold(self) -> "Spectrum":
        if self.folded:
            return self
        masked = fold(self.masked.astype(float)) > 0
        return replace(self.with_counts(fold), masked=masked, folded=True)

    def padded(self) -> np.ma.MaskedArray:
        """Classes 0 to n, as dadi holds them. The classes that this adds are empty and masked."""
        padding = 1, self.sample_size - len(self.counts)
        mask = np.pad(self.masked, padding, constant_values=True)
        return np.ma.MaskedArray(np.pad(self.counts, padding), mask)

    def with_counts(self, change: Callable[[FloatArray], FloatArray]) -> "Spectrum":
        """Apply one function to the counts of the total, of each locus and of each block."""
        loci, blocks = (None if x is None else change(x) for x in (self.by_locus, self.by_block))
        return replace(self, counts=change(self.counts), by_locus=loci, by_block=blocks)

    def describe(self) -> str:
        kind = "folded" if self.folded else "unfolded"
        sites = f"{self.sites:,.0f} variable site" + "s" * (round(self.sites) != 1)
        return f"{kind} spectrum of {self.sample_size} genomes, {sites}"

    def caption(self) -> str:
        return self.describe()

    def columns(self) -> Columns:
        name = "minor_count" if self.folded else "derived_count"
        classes = np.arange(1, len(self.counts) + 1)
        return {name: classes, "sites": self.counts, "masked": self.masked}

    def summary(self) -> dict[str, Any]:
        return {
            "sample_size": self.sample_size,
            "folded": self.folded,
            "counts": [int(x) if x.is_integer() else x for x in self.counts.tolist()],
            "masked_classes": (np.flatnonzero(self.masked) + 1).tolist(),
        }

    def __str__(self) -> str:
        rows = [
            (i, f"{count:.10g}", "masked" if masked else "")
            for i, (count, masked) in enumerate(zip(self.counts, self.masked), 1)
        ]
        header = ("minor count" if self.folded else "derived count", "sites", "")
        return f"{self.describe()}\n\n{aligned([header, *rows])}"
