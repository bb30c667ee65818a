"""LD between chromosomes, which is the mean square of the people's kinship, pair by pair."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.long_range.sums import Sums, groups

FIRST_DEGREE = 2**-1.5  # halfway, on a log scale, between the relatedness of full and half siblings
_LARGEST_FAMILY = 1.2  # the eigenvalue of six half siblings, which chance seldom brings together
_BEYOND_BULK = 1.5  # times the largest eigenvalue that scattered relatives would give
_MOST_AXES = 20


class Unlinked(NamedTuple):
    """LD between chromosomes, in units of sigma_d2. A pair's relatedness is twice its kinship."""

    value: float
    noise: float  # the variance of a pair's relatedness, from there being only so much genome
    pairs: float  # of people, less those that centring takes
    among_pairs: float  # the variance of `value`, were pairs of people independent
    among_people: float  # what they add by sharing people
    of_close_kin: float  # the part of `value` that first-degree relatives make
    of_groups: float = 0.0  # what was taken away as structure

    @classmethod
    def of(cls, sums: Sums, unit: float, *, without_groups: bool = False) -> Self | None:
        """None if there is only one chromosome. Sums over `unit` are in units of sigma_d2."""
        products, weight = sums.unlinked()
        if weight <= 1e-9 * sums.weights[0].sum() ** 2:
            return None
        pairs = sum(len(x) * (len(x) - 3) / 2 for x in groups(sums.people))
        squares = products / (weight * unit) * pairs
        related = sums.kinship[0] / (sums.weights[0].mean() * unit**0.5)
        noise, plain = max((related**2 - squares).sum() / pairs, 0), squares.sum() / pairs
        if without_groups:
            rest = np.concatenate([*map(_without_axes, _matrices(related, sums.people))])
            squares, related = squares + rest**2 - related**2, rest
        deviations = squares - squares.mean()
        by_pair = deviations @ deviations
        by_person = sum((x.sum(axis=0) ** 2).sum() for x in _matrices(deviations, sums.people))
        value = squares.sum() / pairs
        variances = by_pair / pairs**2, max(by_person - 2 * by_pair, 0) / pairs**2
        close = squares[related > FIRST_DEGREE].sum() / pairs
        return cls(value, noise, pairs, *variances, close, plain - value)

    def variance(self, expected: float) -> float:
        """That of `value`, given the pedigree."""
        sampling = 2 * self.noise * (self.noise + 2 * max(expected, self.value)) / self.pairs
        # The noise that went with the groups' axes is known only roughly.
        return sampling + min(self.noise / 4, abs(self.of_groups)) ** 2


def _matrices(by_pair: FloatArray, people: int) -> Iterator[FloatArray]:
    """Each group's symmetric matrix, with 0 on its diagonal."""
    for size in map(len, groups(people)):
        matrix, count = np.zeros((size, size)), size * (size - 1) // 2
        matrix[np.tril_indices(size, -1)], by_pair = by_pair[:count], by_pair[count:]
        yield matrix + matrix.T


def _without_axes(related: FloatArray) -> FloatArray:
    """Each pair's relatedness, without the groups that a random sample would not show."""
    people, values = len(related), np.linalg.eigvalsh(related)[::-1]
    axes = 0
    for count in range(1, min(_MOST_AXES, people // 4) + 1):
        bulk = 2 * np.sqrt(np.var(values[count:]))  # Wigner's semicircle ends there
        if values[count - 1] > max(_BEYOND_BULK * bulk, _LARGEST_FAMILY):
            axes = count
    fitted = np.zeros_like(related)
    for _ in range(10 if axes else 0):  # the diagonal is not known, so the fit supplies it
        filled = related + np.diag(np.diag(fitted))
        values, vectors = np.linalg.eigh(
            filled - filled.mean(axis=0) - filled.mean(axis=1)[:, None] + filled.mean()
        )
        fitted = vectors[:, -axes:] * values[-axes:] @ vectors[:, -axes:].T
    rest = related - fitted
    np.fill_diagonal(rest, 0)
    rows = rest.sum(axis=0) / (people - 2)
    return (rest - rows - rows[:, None] + rows.sum() / (people - 1))[np.tril_indices(people, -1)]
