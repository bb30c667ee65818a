"""What lies between a coalescent and its spectrum: the samples' dates, and recurrent mutation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.genome import projection
from coalscope.sfs.models import moran
from coalscope.sfs.models.coalescents import Coalescent, Tractable

LARGEST_DATED_SAMPLE = 400
MOST_MUTATIONS = 4  # at a site that mutates, on average
_NEGLIGIBLE = 1e-4  # the share of sites with more mutations than are followed

Dates = tuple[tuple[float, int], ...]  # each age, from 0 up, with its number of genomes


def dates_of(ages: Mapping[float, int] | None, sample_size: int) -> Dates:
    """The sampling dates, counted back from the youngest. Empty if there is only one."""
    for age, genomes in (ages := ages or {}).items():
        check_range("an age", age, 0, 1e12)
        check_range(f"the number of genomes of age {age:g}", genomes, 1, 1e9)
    if len(ages) < 2:
        return ()
    if (total := sum(ages.values())) < sample_size:
        cause = f"the ages are of {total:,} genomes, and the spectrum is of {sample_size:,}."
        raise InputError(cause, "Count two genomes for each diploid.")
    if total > LARGEST_DATED_SAMPLE:
        cause = f"samples of different dates may have {LARGEST_DATED_SAMPLE} genomes at most."
        raise InputError(cause, f"These have {total:,}. Use fewer samples, or those of one date.")
    return tuple((age - min(ages), ages[age]) for age in sorted(ages))


@dataclass(frozen=True)
class Observation:
    """By default all samples are of today, and each site has mutated once."""

    dates: Dates = ()  # in coalescent time units
    mutations_per_site: float = 1.0

    def __post_init__(self) -> None:
        check_range("mutations_per_site", self.mutations_per_site, 1, MOST_MUTATIONS)

    @classmethod
    def spanning(cls, dates: Dates, oldest: float, mutations_per_site: float) -> Self:
        """With ages in any unit, stretched so that the last is `oldest`."""
        scaled = tuple((age * oldest / dates[-1][0], genomes) for age, genomes in dates)
        return cls(scaled, mutations_per_site)

    @property
    def is_plain(self) -> bool:
        return not self.dates and self.mutations_per_site == 1

    def arrivals(self, model: Coalescent, n: int) -> FloatArray:
        """The drift between today and each sampled genome. There may be more of them than n."""
        ages, genomes = zip(*self.dates or [(0.0, n)])
        return np.repeat([model.drift_at(age) if age else 0.0 for age in ages], genomes)

    def expected(self, model: Tractable, n: int) -> FloatArray:
        """Twice the expected sites in classes 1..n-1, for each unit of theta."""
        return self.seen(_dated(model, self.dates) if self.dates else moran.exact(model, n), n)

    def seen(self, lengths: FloatArray, n: int) -> FloatArray:
        """From the branch lengths [..., class] of all the sampled genomes."""
        if self.mutations_per_site > 1:
            lengths = _recurrent(lengths, self.mutations_per_site)
        if (sampled := lengths.shape[-1] + 1) == n:
            return lengths
        return lengths @ projection.chances(sampled, np.arange(1, sampled), n)[:, 1:-1]


PLAIN = Observation()


def _dated(model: Tractable, dates: Dates) -> FloatArray:
    """Expected branch lengths. The Moran population of `moran` runs forward from the oldest date,
    and at each date the genomes that are sampled then are set aside.
    """
    from scipy.linalg import expm

    living, steady = sum(genomes for _, genomes in dates), model.without_growth()
    drifts = [model.drift_at(age) for age, _ in dates]
    # [mutants set aside, mutants among the living]
    state = np.pad(moran.earlier(model, living, drifts[-1]), 1)[None]
    for k in range(len(dates) - 1, 0, -1):
        state, living = _set_aside(state, dates[k][1]), living - dates[k][1]
        counts, moves = np.arange(1, living), np.eye(living + 1)
        arisen = np.zeros(living + 1)
        if living > 1:
            stay = expm(moran.generator(steady, living) * max(drifts[k - 1] - drifts[k], -1e3))
            # Drift keeps the mean count, which gives the chance that a mutant has fixed.
            fixed = (counts - stay @ counts) / living
            moves[1:-1] = np.c_[1 - stay.sum(axis=1) - fixed, stay, fixed]
            before, after = (moran.earlier(model, living, drifts[i]) for i in (k, k - 1))
            arisen[1:-1] = after - before @ stay
        arisen[-1] = dates[k][0] - dates[k - 1][0] - arisen[1:-1] @ counts / living
        state = state @ moves
        state[0] += arisen
    totals = np.add.outer(*map(np.arange, state.shape))
    return np.maximum(np.bincount(totals.ravel(), state.ravel())[1:-1], 0)


def _set_aside(state: FloatArray, genomes: int) -> FloatArray:
    aside, living = state.shape[0], state.shape[1] - 1
    chances, left = projection.chances(living, np.arange(living + 1), genomes), living - genomes + 1
    after = np.zeros((aside + genomes, left))
    for mutants in range(genomes + 1):
        columns = slice(mutants, mutants + left)
        after[mutants : mutants + aside] += state[:, columns] * chances[columns, mutants]
    return after


def _recurrent(lengths: FloatArray, mean: float) -> FloatArray:
    """A site that mutates does so a geometric number of times, between the same two alleles.

    Two mutations with i and j carriers are taken to lie on separate branches, and so to add up,
    with chance (1 - i/n)(1 - j/n). Otherwise one is nested in the other, and reverses it.
    """
    from scipy.fft import irfft, next_fast_len, rfft

    n, again = lengths.shape[-1] + 1, 1 - 1 / mean
    total, size = lengths.sum(axis=-1, keepdims=True), next_fast_len(2 * n + 1, real=True)
    shares = np.pad(lengths / total, [(0, 0)] * (lengths.ndim - 1) + [(1, 1)])
    outside, found = np.linspace(1, 0, n + 1), np.zeros_like(shares)
    one, one_outside = rfft(shares, size), rfft(shares * outside, size)
    for hits in range(2 + math.ceil(math.log(_NEGLIGIBLE) / math.log(again))):
        found += shares * again**hits / mean
        apart = rfft(shares * outside, size)
        sums = irfft(apart * one_outside, size)
        differences = irfft(rfft(shares, size) * one.conj() - apart * one_outside.conj(), size)
        shares = sums[..., : n + 1] + differences[..., : n + 1]
        shares[..., 1:] += differences[..., : -n - 1 : -1]
        shares[..., :n] += sums[..., 2 * n : n : -1]  # more than n carriers must overlap
    return np.maximum(found[..., 1:-1], 0) * total / mean
