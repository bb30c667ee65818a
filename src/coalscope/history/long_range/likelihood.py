"""Long-range LD as a signal of the history: the observed bins, and what any history predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.text import counted
from coalscope.genotypes.quality.calls import is_pseudo_haploid
from coalscope.history.long_range import noise, theory
from coalscope.history.long_range.ascertainment import Ascertainment
from coalscope.history.long_range.kinship import Unlinked
from coalscope.history.long_range.statsfile import Stats
from coalscope.history.long_range.sums import CALLED, HETEROZYGOUS, NEAR, WEIGHT, WINDOWS, Sums
from coalscope.history.signal import Nuisance, Prediction, Signal

NAME = "long-range LD"
_LABELS = "distance between sites (cM)", "LD (sigma_d^2)"
_MOST_CHROMOSOMES = 100  # more sequences than this, of equal weight, are pieces of chromosomes
_LINKED_SHARE = Nuisance("log share of linked pairs", np.log(1 / 20), 0.5, high=0)
_FEWEST_WINDOWS = 2  # pairs of them, in a bin that is used
_SLIGHT_INBREEDING = 0.05


class _Calls(NamedTuple):
    """What the kind of calls does to the sums."""

    unit: float  # the sums' ratio where sigma_d2 is 1
    outcrossing: float  # the share of recombination that has an effect
    genomes: int
    expected: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]  # of sizes and c
    doubts: list[str]


def signal(stats: Stats, population: str, calls: str = "auto") -> Signal:
    """One population's signal. `calls` says what calls without heterozygotes are."""
    sums = stats.whole().sums[stats.populations.index(population)]
    kind = _calls(stats, population, calls)
    total = sums.linked.sum(axis=0)
    room = (
        (sums.lengths[:, None] - (total[:, 2] / total[:, WEIGHT].clip(1e-300))).clip(0).sum(axis=0)
    )
    used = (total[:, WEIGHT] > 0) & (room >= _FEWEST_WINDOWS * WINDOWS)
    used[:NEAR] = False
    if used.sum() >= 2 * NEAR:
        return _linked(sums, used, kind, stats)
    if unlinked := Unlinked.of(sums, kind.unit, without_groups=True):
        return _unlinked(sums, unlinked, kind, stats.sites)
    raise InputError(
        "long-range LD needs two chromosomes, or genetic distances over at least 1 cM.",
        "Give more of the genome." if stats.has_distances else "Give --map or --rate.",
    )


def _calls(stats: Stats, population: str, calls: str) -> _Calls:
    sums = stats.sums[a := stats.populations.index(population)]
    called, doubts, genomes = sums.calls[:, CALLED], [], 2 * sums.people
    # The sums allow for each site's missing calls, but not for their being the same people's.
    unit = 4 * (np.mean(called**2) / called.mean() ** 2) ** 2
    f, spectrum = 0.0, sums.spectrum
    if sums.calls[:, HETEROZYGOUS].sum() < 0.02 * called.sum():
        genomes, unit = sums.people, unit * (1 if _is_one_read(stats, a, calls) else 4)
        steps = min(genomes, len(spectrum) - 1)
        classes = np.linspace(0, steps, len(spectrum)).round().clip(1, steps - 1).astype(int)
        spectrum = np.bincount(classes, spectrum, steps + 1)
    elif stats.screening and (found := stats.screening.populations.get(population)):
        f = found.inbreeding
        if stats.calling:
            f = stats.calling.of(population, f).inbreeding(f, np.zeros(2), seed=0)[0]
        unit *= (1 + f) ** 2
    if f > _SLIGHT_INBREEDING:
        doubts.append(
            f"The samples are inbred (F = {f:.2f}). Long-range LD takes this for selfing, which "
            "slows recombination; the allowance is rough for the last ten generations."
        )
    expected = partial(theory.sigma_d2, genomes=genomes)
    if stats.is_filtered and len(spectrum) > 6:
        return _Calls(unit, 1 - f, genomes, Ascertainment(spectrum).sigma_d2, doubts)
    return _Calls(unit, 1 - f, genomes, expected, doubts)


def _is_one_read(stats: Stats, population: int, calls: str) -> bool:
    found = (
        is_pseudo_haploid(stats.matches[population])
        if calls == "auto"
        else calls == "pseudo-haploid"
    )
    if found is None:
        raise InputError(
            f"{stats.populations[population]} has no heterozygous calls, and too few close sites "
            "to show whether they are haploids or random reads.",
            "Give --calls haploid or --calls pseudo-haploid.",
        )
    return found


@dataclass(frozen=True)
class _Bins:
    """The model of the linked bins and, last, of any unlinked pairs."""

    sums: Sums
    calls: _Calls
    points: FloatArray  # [2, entry]: recombination fractions, over which each entry is averaged
    shapes: FloatArray  # [entry, nuisance]
    linked: noise.LinkedNoise
    unlinked: Unlinked | None

    def predict(self, sizes: FloatArray, nuisance: FloatArray) -> Prediction:
        found = self.calls.expected(sizes, self.points.ravel())
        values, slopes = (x.reshape(2, -1, *x.shape[1:]).mean(axis=0) for x in found)
        covariance = slopes * noise.of_pedigree(self.sums, sizes) @ slopes.T
        bins = len(values) - bool(self.unlinked)
        covariance[:bins, :bins] += self.linked.covariance(sizes, values[:bins])
        if self.unlinked:
            covariance[-1, -1] += self.unlinked.variance(values[-1])
        return Prediction(values + self.shapes @ nuisance, slopes, self.shapes, covariance)


def _linked(sums: Sums, used: np.ndarray, calls: _Calls, stats: Stats) -> Signal:
    products, weight, first, second = sums.linked.sum(axis=0)[used].T
    observed, morgans = products / weight / calls.unit, first / weight
    spread = np.sqrt((second / weight - morgans**2).clip(0))
    points = theory.recombination_fraction(np.array([morgans - spread, morgans + spread]))
    unlinked = Unlinked.of(sums, calls.unit)
    # Any of the LD at the greatest distances may come from how the sample was taken.
    far = (
        max(unlinked.value, unlinked.variance(0) ** 0.5)
        if unlinked
        else abs(observed[-NEAR:]).mean()
    )
    entry = None if _is_in_pieces(sums) else unlinked
    if entry:
        observed, morgans = np.append(observed, entry.value), np.append(morgans, np.nan)
        points = np.c_[points, [0.5, 0.5]]
    c = (points := points * calls.outcrossing).mean(axis=0)
    shapes = far * np.column_stack([np.ones(len(c)), 2 * ((1 - c) ** 2 + c**2)])

    def judge(nuisance: FloatArray) -> list[str]:
        extra = far * nuisance.sum()
        if unlinked is None or extra < max(far / 2, 3 * unlinked.among_pairs**0.5):
            return []
        return [
            "The samples are more alike in groups, or hold more close relatives, than a random "
            "sample would. The curve leaves that out, as structure, migrants or families; so it "
            "would also miss a crash in the very last generation."
        ]

    model = _Bins(sums, calls, points, shapes, noise.LinkedNoise(sums, used, calls.unit), entry)
    chromosomes = counted(len(sums.lengths), "chromosome")
    return Signal(
        name=NAME,
        data=f"{sums.people:,} samples and {stats.sites:,} sites on {chromosomes}",
        observed=observed,
        predict=model.predict,
        x=100 * morgans,
        labels=_LABELS,
        nuisance=[Nuisance("LD from structure", 0, 2), Nuisance("LD from families", 0, 2)],
        doubts=calls.doubts,
        judge=judge,
    )


def _is_in_pieces(sums: Sums) -> bool:
    return bool(
        sums.weights[0].sum() ** 2 / len(sums.weights[0])
        > _MOST_CHROMOSOMES * sums.weights[1].sum()
    )


def _unlinked(sums: Sums, unlinked: Unlinked, calls: _Calls, sites: int) -> Signal:
    """Where sites lie on mere scaffolds, some pairs are linked, as on chromosomes of 100 cM."""
    edges = np.append(0, np.geomspace(1e-4, 1, 30))
    c = theory.recombination_fraction(np.append((edges[1:] + edges[:-1]) / 2, np.inf))
    shares, is_in_pieces = np.append(-np.diff((1 - edges) ** 2), -1), _is_in_pieces(sums)

    def predict(sizes: FloatArray, nuisance: FloatArray) -> Prediction:
        values, slopes = calls.expected(sizes, c * calls.outcrossing)
        linked = np.exp(nuisance).sum() * shares
        value, slope = values[-1] + linked @ values, slopes[-1] + linked @ slopes
        pedigree = slope**2 @ noise.of_pedigree(sums, sizes) + unlinked.variance(value)
        variance = max(pedigree, unlinked.among_pairs + unlinked.among_people)
        by_share = np.full((1, len(nuisance)), linked @ values)
        return Prediction(np.array([value]), slope[None], by_share, np.array([[variance]]))

    doubts = [*calls.doubts]
    if is_in_pieces:
        doubts.append(
            "The sites lie on many short sequences, so some pairs are linked. The size allows for "
            "that as if there were 8 to 50 chromosomes of 100 cM."
        )
    if unlinked.of_groups > unlinked.value / 4:
        doubts.append("The samples form groups or large families, whose LD was left out.")
    if unlinked.value > 0 and (share := unlinked.of_close_kin / unlinked.value) > 1 / 4:
        doubts.append(
            f"Full siblings, or parents and offspring, make {min(share, 1):.0%} of the LD between "
            "chromosomes. If they were sampled together, or mates stay paired, the size is "
            "too small."
        )
    return Signal(
        name=NAME,
        data=f"{sums.people:,} samples and {sites:,} sites, in pairs on different chromosomes",
        observed=np.array([unlinked.value]),
        predict=predict,
        x=np.array([np.nan]),
        labels=_LABELS,
        nuisance=[_LINKED_SHARE] * is_in_pieces,
        doubts=doubts,
    )
