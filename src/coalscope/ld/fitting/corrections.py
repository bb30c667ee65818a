"""From raw sums to observations, allowing for how real data depart from the theory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genotypes.quality.calls import is_pseudo_haploid
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import blocks, observations, regional_rates
from coalscope.ld.fitting.nuisance import USUAL_RATE, Nuisance
from coalscope.ld.fitting.observations import Observations, Selection, Spacing
from coalscope.ld.fitting.request import Request
from coalscope.ld.models import basis, joint_spectrum

_FACTORS_OF_D = {"DD": 2, "Dz": 1, "pi2": 0}


def observe(stats: Stats, request: Request, spectrum_sizes: Sequence[int] = ()) -> Observations:
    """With `spectrum_sizes`, the joint spectrum of so many genomes is among the observations."""
    if stats.frequency_filtered and not request.allow_filtered:
        raise InputError(
            "the calls lack rare alleles, as after a filter on allele frequency, "
            "and the theory cannot allow for that.",
            "Run `ld stats` on the unfiltered calls. If these are unfiltered, --allow-filtered.",
        )
    if request.with_spectrum and not stats.spectrum.size:
        raise InputError("--with-sfs is limited to 4 populations.", "Choose with --populations.")
    normaliser = request.normaliser(stats.whole().populations)
    bases, stats = stats.bases.sum(), stats.without_inversions()
    table, inbreeding, remarks = _haplotype_sums(stats, request.calls)
    mutations = (request.mutations or 0) * stats.shared_bases(_is_between(stats, request.calls))
    columns = [table, mutations * stats.bases[:, None] / bases]
    if spectrum_sizes:
        cells = joint_spectrum.cells(stats.spectrum, spectrum_sizes)
        columns += [cells, cells.sum(axis=1, keepdims=True)]
    sums = pooled(stats, np.hstack(columns))
    if not np.isfinite(sums).all():
        raise InputError("some of the stats' sums are not finite.", "Run `ld stats` again.")
    usable = observations.varying_bins(sums, stats.populations, len(stats.bins) - 1, normaliser)
    rate = stats.rate or stats.map_rate or USUAL_RATE
    bins = request.bins(stats.bins, usable, rate, _farthest(stats, request, len(sums)))
    regional = None if request.is_exact else regional_rates.measured(stats, usable)
    nuisance = Nuisance.of(
        rate, stats.map_resolution, bool(spectrum_sizes), regional, stats.populations
    )
    selection = replace(
        Selection.of(stats.populations, stats.bins, normaliser, request.statistics, bins),
        spacing=_spacing(stats, normaliser, bins),
        nuisance=None if request.is_exact else nuisance,
    )
    if request.mutations:
        selection = selection.with_absolute_heterozygosity()
    if spectrum_sizes:
        selection = selection.with_spectrum(spectrum_sizes, cells.sum(axis=0))
    found = Observations.from_sums(selection, sums, request.covariance, stats.describe())
    return replace(found, inbreeding=inbreeding, remarks=remarks, rate=stats.rate)


def pooled(stats: Stats, by_block: FloatArray) -> FloatArray:
    """Sums by block, joined into the units that a fit resamples."""
    what = f"blocks of {100 * stats.block_width:g} cM"
    return blocks.pooled(by_block, stats.sites.astype(float), what)


def _farthest(stats: Stats, request: Request, units: int) -> float:
    """A far bin must be shorter than the stretches that the jackknife takes as independent."""
    morgans = len(stats.blocks) * stats.block_width * 2**stats.doublings
    stretch = 0 if request.is_exact else morgans / blocks.stretches(units)
    return float(max(stats.bins[stats.near_bins], stretch))


def _spacing(stats: Stats, a: int, bins: list[int]) -> Spacing:
    """Counts of pairs would not serve, because close sites are more often both variable."""
    in_bin = np.digitize(stats.fine_bins[:-1], stats.bins)[:, None] == np.arange(1, len(stats.bins))
    total, moment = stats.spacing[:, a].sum(axis=0).T
    low, high = stats.fine_bins[:-1], stats.fine_bins[1:]
    # A cell's pairs are taken as uniform on the widest part of it that has their mean distance.
    middle = np.clip((moment + 1e-12 * (low + high) / 2) / (total + 1e-12), low, high)
    reach = np.minimum(middle - low, high - middle)
    weights = in_bin * (total[:, None] + 1e-12)
    n = len(stats.samples[stats.populations[a]]) * (1 if stats.haploid[a] else 2)
    terms = {("pi2", (a,) * 4): 1, ("Dz", (a,) * 3): 1 / n, ("DD", (a, a)): 2 / (n * (n - 1))}
    product = [terms.get(x, 0) for x in basis.statistics(len(stats.samples)) if x[0] != "H"]
    # A bin that is not fitted needs no cells of its own, but H is taken from the first.
    used = in_bin[:, bins].any(axis=1)
    weights = weights[used] + ~np.isin(np.arange(len(in_bin.T)), bins)
    ends = (middle + np.outer([-1, 1], reach))[:, used]
    return Spacing(ends, weights / weights.sum(axis=0), np.array(product))


def _haplotype_sums(stats: Stats, calls: str) -> tuple[FloatArray, list[float], list[str]]:
    """The sums that haplotypes from different people would give, each population's F, and remarks.

    Under inbreeding the covariance of two genotypes is 1 + F times what outbred people show. A read
    drawn at random from a diploid shows half the covariance of a haplotype. Alleles that are
    missed at random leave the covariance as it is, since each call keeps its mean.
    """
    count, remarks = len(stats.samples), [*stats.remarks]
    factors = np.ones(count)
    errors = np.zeros((len(stats.blocks), count))
    inbreeding = [0.0] * count
    for a, (name, (f, f_errors)) in enumerate(zip(stats.populations, stats.inbreeding())):
        if calls == "outbred":
            continue
        if (stats.haploid[a] or f > 0.999) and _is_pseudo_haploid(stats, a, calls):
            remarks.append(f"Allowing for pseudo-haploid calls in {name}.")
            factors[a] = 2 if stats.haploid[a] else 1
        elif f:
            remarks.append(f"Allowing for inbreeding in {name}, where F = {f:.3f}.")
            factors[a], errors[:, a], inbreeding[a] = 1 / (1 + f), -f_errors / (1 + f), f
    kinds = [x for x in basis.statistics(count) if x[0] != "H"]
    powers = np.array(
        [[w[: _FACTORS_OF_D[kind]].count(a) for a in range(count)] for kind, w in kinds]
    )
    sums = stats.sums * np.prod(factors**powers, axis=1)
    sums += sums.sum(axis=0) * (errors @ powers.T)[:, None]  # so that the jackknife sees F's error
    h = stats.between_people if _is_between(stats, calls) else stats.heterozygosity
    return observations.flat(sums, h), inbreeding, remarks


def _is_between(stats: Stats, calls: str) -> bool:
    """Whether H is taken only from the alleles of different people."""
    return calls != "outbred" and stats.lacks_heterozygotes


def _is_pseudo_haploid(stats: Stats, population: int, calls: str) -> bool:
    if calls != "auto":
        return calls == "pseudo-haploid"
    found = is_pseudo_haploid(stats.matches[population])
    if found is None:
        lines = ("haploids", "haploid") if stats.haploid[population] else ("inbred lines", "inbred")
        raise InputError(
            f"{stats.populations[population]} has no heterozygous calls, and too few close sites "
            f"to show whether they are {lines[0]} or random reads.",
            f"Give --calls {lines[1]} or --calls pseudo-haploid.",
        )
    return found


def spectrum_doubt(stats: Stats) -> str | None:
    """Why the stats' spectrum should not join a fit unasked, if there is a reason.

    It takes one allele from each person, so neither inbreeding nor low depth biases it.
    """
    if stats.frequency_filtered:
        return "the calls lack rare alleles"
    if (calling := stats.calling) is None:
        return "the calls lack heterozygotes" if stats.lacks_heterozygotes else None
    return "the calls are in doubt" if calling.doubts else None
