"""Long-range LD as a signal of the history: the observed bins, and what any history predicts."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.core.text import counted
from coalscope.genotypes.calling.findings import Calling
from coalscope.genotypes.quality.calls import is_pseudo_haploid
from coalscope.history.inbreeding import HOMOZYGOUS, LINES, Inbreeding
from coalscope.history.long_range import noise, theory
from coalscope.history.long_range.admixture import Admixture
from coalscope.history.long_range.ascertainment import Ascertainment
from coalscope.history.long_range.bins import NUISANCE, Bins, Theory
from coalscope.history.long_range.kinship import Unlinked
from coalscope.history.long_range.statsfile import Stats
from coalscope.history.long_range.sums import (
    CALLED,
    DISTANCE,
    DISTANCES,
    NEAR,
    WEIGHT,
    WINDOWS,
    Sums,
)
from coalscope.history.long_range.uneven import Unevenness
from coalscope.history.signal import WRONG_CALLS, Nuisance, Prediction, Signal
from coalscope.history.wrong_calls import WrongCalls

NAME = "long-range LD"
_LABELS = "distance between sites (cM)", "D² over π₂"
_MOST_CHROMOSOMES = 100  # more sequences than this, of equal weight, are pieces of chromosomes
_LINKED_SHARE = Nuisance("log share of linked pairs", np.log(1 / 20), 0.5, high=0)
_FARTHEST = 0.5  # Morgans: farther pairs say little more than unlinked ones, and need a good map
_FEWEST_WINDOWS = 2  # pairs of them, in a bin that is used
_CLEARLY_UNEVEN = 0.05
_FEWEST_HETEROZYGOUS = (1 - LINES) / 3  # of the calls, weighted by diversity

_NOT_RANDOM = (
    "The samples hold groups, or more close relatives than a random sample would. The curve leaves "
    "out the LD that this makes, so it would also miss a crash in the very last generation. If "
    "the groups are populations, the curve mixes them: name them in --samples, and fit each."
)
_MIGRANTS = (
    "Migrants were found and left out. If gene flow has gone on for long, the older sizes include "
    "the migrants' population, so a gradual fall towards the present need not be a decline."
)
_UNEVEN = (
    "LD varies along the chromosomes, so recombination is less even than the map or rate says. "
    "The curve allows for that roughly; a better genetic map would narrow the band."
)


class _Calls(NamedTuple):
    """What the kind of calls does to the sums."""

    unit: float  # the sums' ratio where sigma_d2 is 1
    expected: Theory
    wrong: WrongCalls
    inbreeding: Inbreeding
    doubts: list[str]


def signal(stats: Stats, population: str, calls: str = "auto") -> Signal:
    """One population's signal. `calls` says what calls without heterozygotes are."""
    sums = stats.whole().sums[stats.populations.index(population)]
    kind = _calls(stats, population, calls)
    total = sums.linked.sum(axis=0)
    apart = total[:, DISTANCE] / total[:, WEIGHT].clip(1e-300)
    room = (sums.lengths[:, None] - apart).clip(0).sum(axis=0)  # the Morgans where a pair can begin
    used = (total[:, WEIGHT] > 0) & (room >= _FEWEST_WINDOWS * WINDOWS)
    used[:NEAR] = used[DISTANCES > _FARTHEST] = False
    if used.sum() >= 2 * NEAR:
        return _linked(sums, used, kind, stats)
    if unlinked := Unlinked.of(sums, kind.unit * kind.wrong.ld_kept, without_groups=True):
        return _unlinked(sums, unlinked, kind, stats.sites)
    raise InputError(
        "long-range LD needs two chromosomes, or genetic distances over at least 1 cM.",
        "Give more of the genome." if stats.has_distances else "Give --map or --rate.",
    )


def _calls(stats: Stats, population: str, calls: str) -> _Calls:
    sums = stats.sums[a := stats.populations.index(population)]
    called, haploid, heterozygous = sums.calls.T
    unit = 4 * sums.overlap()
    wrong = sums.wrong_calls()
    inbred, spectrum, genomes = Inbreeding(), wrong.true_spectrum(sums.spectrum), 2 * sums.people
    doubts = [*stats.warnings, *wrong.doubts()]
    if heterozygous.sum() < _FEWEST_HETEROZYGOUS * called.sum():
        genomes, steps = sums.people, min(sums.people, len(spectrum) - 1)
        classes = np.linspace(0, steps, len(spectrum)).round().clip(1, steps - 1).astype(int)
        spectrum = np.bincount(classes, spectrum, steps + 1).astype(float)
        if not _is_one_read(stats, a, calls):
            unit *= 4
            doubts += [HOMOZYGOUS] * (calls != "haploid" and not haploid.any())
    elif calls != "outbred":
        inbred = inbreeding(stats, population)
        unit *= (1 + inbred.f) ** 2
        doubts += inbred.doubts()
    doubts += [_MIGRANTS] * any("migrant" in why for why in stats.samples_left_out.values())
    outbred: Theory = partial(theory.sigma_d2, genomes=genomes)
    if stats.is_filtered and len(spectrum) > 6:
        outbred = Ascertainment(spectrum).sigma_d2

    def expected(sizes: FloatArray, c: FloatArray) -> tuple[FloatArray, FloatArray]:
        return outbred(sizes, theory.under_selfing(c, inbred.lasting))

    return _Calls(unit, expected, wrong, inbred, doubts)


def inbreeding(stats: Stats, population: str) -> Inbreeding:
    """F leaves out the heterozygotes that low depth has missed."""
    if not (stats.screening and (found := stats.screening.populations.get(population))):
        return Inbreeding()
    missed = (stats.calling or Calling()).of(population, found.inbreeding)
    f = float(missed.inbreeding(found.inbreeding, np.zeros(2), seed=0)[0])
    calls = stats.sums[stats.populations.index(population)].calls
    called, _, heterozygous = calls[calls[:, CALLED] > 0].T
    return Inbreeding.of(f, heterozygous / called)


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


def _linked(sums: Sums, used: BoolArray, calls: _Calls, stats: Stats) -> Signal:
    products, weight, first, second = sums.linked.sum(axis=0)[used].T
    observed, morgans = products / weight / calls.unit, first / weight
    spread = np.log((second / weight / morgans**2).clip(1))
    unevenness = Unevenness.of(sums, morgans, observed)
    # Any of the LD at the greatest distances may come from how the sample was taken.
    far = abs(observed[-NEAR:]).mean()
    if unlinked := Unlinked.of(sums, calls.unit):
        far = max(unlinked.value, unlinked.variance(0) ** 0.5)
    admixture = Admixture.of(sums, calls.unit * calls.wrong.ld_kept, far, unevenness.value)
    if entry := None if _is_in_pieces(sums) else unlinked:
        observed, spread = np.append(observed, entry.value), np.append(spread, 0)
        morgans = np.append(morgans, np.inf)

    def judge(nuisance: FloatArray) -> list[str]:
        extra = far * nuisance[:2].sum()  # from structure and from families
        is_clear = unlinked and extra > max(far / 2, 3 * unlinked.among_pairs**0.5)
        return [_NOT_RANDOM] if is_clear else []

    model = Bins(
        sums=sums,
        expected=calls.expected,
        morgans=morgans,
        spread=spread,
        far=far,
        linked=noise.LinkedNoise(sums, used, calls.unit, unevenness.value),
        unlinked=entry,
        unevenness=unevenness,
        admixture=admixture,
    )
    doubts = calls.doubts + [_UNEVEN] * (unevenness.value > _CLEARLY_UNEVEN)
    chromosomes = counted(len(sums.lengths), "chromosome")
    found = Signal(
        name=NAME,
        data=f"{sums.people:,} samples and {stats.sites:,} sites on {chromosomes}",
        observed=observed,
        predict=model.predict,
        x=np.where(np.isfinite(morgans), 100 * morgans, np.nan),
        labels=_LABELS,
        nuisance=[calls.wrong.nuisance() if x is WRONG_CALLS else x for x in NUISANCE],
        doubts=doubts,
        judge=judge,
        size_error=calls.wrong.size_error(),
        shifts=calls.inbreeding.shifts,
    )
    if admixture is None:
        return found
    nuisance, doubts = [*found.nuisance, *admixture.nuisance()], [*doubts, admixture.doubt()]
    return replace(found, nuisance=nuisance, doubts=doubts, one_source=admixture.one_source)


def _is_in_pieces(sums: Sums) -> bool:
    total, squares = sums.weights.mean(axis=1)
    return bool(total**2 > _MOST_CHROMOSOMES * squares)


def _unlinked(sums: Sums, unlinked: Unlinked, calls: _Calls, sites: int) -> Signal:
    """Where sites lie on mere scaffolds, some pairs are linked, as on chromosomes of 100 cM."""
    edges = np.append(0, np.geomspace(1e-4, 1, 30))
    c = theory.recombination_fraction(np.append((edges[1:] + edges[:-1]) / 2, np.inf))
    shares, is_in_pieces = np.append(-np.diff((1 - edges) ** 2), -1), _is_in_pieces(sums)

    def predict(sizes: FloatArray, nuisance: FloatArray) -> Prediction:
        values, slopes = calls.expected(sizes, c)
        linked = np.exp(nuisance).sum() * shares
        value, slope = values[-1] + linked @ values, slopes[-1] + linked @ slopes
        pedigree = slope**2 @ noise.of_pedigree(sums, sizes) + unlinked.variance(value)
        # The pairs differ as a count of relatives does, so a larger population's would differ less.
        fewer = value / max(unlinked.value, value)
        variance = max(pedigree, fewer * (unlinked.among_pairs + unlinked.among_people))
        by_share = np.full((1, len(nuisance)), linked @ values)
        return Prediction(np.array([value]), slope[None], by_share, np.array([[variance]]))

    doubts = [*calls.doubts]
    if is_in_pieces:
        doubts.append(
            "The sites lie on many short sequences, so some pairs are linked. The size allows for "
            "that as if there were 8 to 50 chromosomes of 100 cM."
        )
    if unlinked.of_groups > max(unlinked.value, unlinked.among_pairs**0.5) / 4:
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
        size_error=calls.wrong.size_error(),
        doubts=doubts,
    )
