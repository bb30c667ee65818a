"""Which classes of a spectrum count, and which are added together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_range
from coalscope.genome.spectrum import Spectrum, fold

LEAST_SHARE = 1e-13  # below this, a class's computed share is rounding error
_WIDTH = 0.3  # of a pooled group, in the logit of frequency


@dataclass(frozen=True, eq=False)
class Classes:
    """`group` has a rising label for each class, folded or not, and -1 where it is masked."""

    sample_size: int
    folded: bool
    group: IntArray

    @classmethod
    def of(cls, spectrum: Spectrum, lump: int | None = None) -> "Classes":
        """Each class alone, but for those from `lump` up."""
        group = np.arange(1, len(spectrum.counts) + 1)
        if lump is not None:
            check_range("the first lumped class", lump, 2, len(group))
            group = np.minimum(group, lump)
        return cls(spectrum.sample_size, spectrum.folded, np.where(spectrum.masked, -1, group))

    @cached_property
    def kept(self) -> IntArray:
        return np.flatnonzero(self.group >= 0)

    @cached_property
    def _starts(self) -> IntArray:
        return np.flatnonzero(np.diff(self.group[self.kept], prepend=-1))

    @property
    def firsts(self) -> IntArray:
        """Each group's first class."""
        return self.kept[self._starts] + 1

    def __len__(self) -> int:
        return len(self._starts)

    def add_up(self, counts: FloatArray) -> FloatArray:
        """From the classes as they are observed, along the last axis, to the groups."""
        return np.add.reduceat(counts[..., self.kept], self._starts, axis=-1)

    def observe(self, lengths: FloatArray) -> FloatArray:
        """The same from classes 1..n-1."""
        return self.add_up(fold(lengths) if self.folded else lengths)

    def starting_at(self, firsts: Iterable[int]) -> "Classes":
        """These groups, joined so that only those of `firsts` and the lowest begin one."""
        begins = np.isin(np.arange(1, len(self.group) + 1), np.intersect1d([*firsts], self.firsts))
        return replace(self, group=np.where(self.group < 0, -1, begins.cumsum()))

    def pooled(self, *firsts: int, width: float = _WIDTH) -> "Classes":
        """Groups that widen toward the middle of the spectrum, and begin at `firsts` too."""
        steps = np.floor(np.log(self.firsts / (self.sample_size - self.firsts)) / width)
        return self.starting_at([*self.firsts[1:][np.diff(steps) > 0], *firsts])

    @cached_property
    def cells(self) -> tuple[IntArray, "Classes"]:
        """The fewest cells that the groups and their mirror images are made of.

        Returns the cell of each of classes 1..n-1, and the groups in terms of cells. Reversing the
        cells swaps the two alleles, as reversing the classes does.
        """
        n = self.sample_size
        begins = np.flatnonzero(np.diff(self.group)) + 2
        firsts = np.unique([1, *begins, *(n + 1 - begins)])
        group = self.group[firsts[firsts <= len(self.group)] - 1]
        cells = firsts.searchsorted(np.arange(1, n), side="right") - 1
        return cells, Classes(len(firsts) + 1, self.folded, group)


def masking(spectrum: Spectrum, classes: Iterable[int] | None, loci: int | None = None) -> Spectrum:
    """The spectrum with these classes masked too; with None, those that a filter emptied."""
    masked = spectrum.masked.copy()
    loci = loci or (1 if spectrum.by_locus is None else len(spectrum.by_locus))
    for i in _filtered(spectrum, loci) if classes is None else classes:
        if i != int(i) or not 1 <= i <= len(masked):
            raise InputError(
                f"there is no class {i:g} to mask.", f"Choose from 1 to {len(masked)}."
            )
        masked[int(i) - 1] = True
    return replace(spectrum, masked=masked)


def _filtered(spectrum: Spectrum, loci: int) -> list[int]:
    """Under any coalescent the rarest classes are the fullest, so a rise shows a filter.

    A few genealogies can rise by chance, so there only nearly empty classes count. Missing calls
    and projection blur a filter's edge, and the mask then goes on to the fullest class.
    """
    n, counts = spectrum.sample_size, spectrum.counts
    low = np.where(spectrum.masked, 0, counts)[: n // 2]
    edge = peak = int(low.argmax())
    if spectrum.masked[0] or peak == 0 or low.sum() < 20:
        return []
    if low[0] <= 0.05 * low[peak]:
        first = int(np.flatnonzero(low > 0.05 * low[peak])[0])
        is_blurred = low[:first].any() or (low != np.round(low)).any()
        edge = int(np.flatnonzero(low > 0.8 * low[peak])[0]) if is_blurred else first
    after = np.median(low[edge : 2 * edge + 3])
    is_clear = loci >= 5 and peak < n / 8 and low[0] < 0.85 * low[peak] - 4 * low[peak] ** 0.5
    if not is_clear and (low[0] > 0.05 * after or low[0] > 0.05 * low[peak]):
        return []
    classes = np.arange(1, edge + 1)
    is_mirrored = (
        not spectrum.folded and counts[-1] < 0.85 * counts[-2 * edge - 3 : -edge].mean() + 1e-9
    )
    return (np.r_[classes, n - classes] if is_mirrored else classes).tolist()
