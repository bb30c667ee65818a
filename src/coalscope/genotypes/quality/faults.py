"""What no method can allow for: pruning for LD, lost reference calls, polyploids and pools."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import listing
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import (
    MISSING,
    Dosages,
    carriers,
    evenly,
    is_clear,
    principal_axes,
)
from coalscope.genotypes.quality.findings import Fault

_FEWEST_SITES = 100
_LAGS = range(1, 6)  # in sites: well inside any window that pruning uses
_PAIRS, _FIRST_PAIRS = 20_000, 1000  # at each lag
_STRAYS = 3  # neighbours that may have escaped pruning
_REVERSED = 17  # of 20 fair coins, so many fall one way with a chance of 0.0013
_CALL_JOINTLY = (
    "Call the samples jointly, or merge gVCFs. Only if every site was sequenced in every sample, "
    "merge again with `bcftools merge --missing-to-ref`."
)


def without_reference_calls(dosages: Dosages) -> Fault | None:
    """Single-sample files list only a sample's own variants, so merged ones have no `0/0`."""
    none, one, two = dosages.pooled
    called = dosages.pooled.sum()
    if len(dosages) < _FEWEST_SITES or called > 0.9 * dosages.calls.size:
        return None
    # Some formats name the alleles by frequency, so look for sites with both homozygotes.
    if np.mean((none > 0) & (two > 0)) > 0.01 or one.sum() < called / 4:
        return None
    missing = 1 - called / dosages.calls.size
    cause = (
        f"{missing:.0%} of the calls are missing and next to none is homozygous for the reference, "
        "as when files of single samples are merged."
    )
    return Fault(cause, _CALL_JOINTLY) if missing > 0.3 or none.sum() < called / 100 else None


def merged_cohorts(dosages: Dosages) -> Fault | None:
    """A cohort that was called alone has no calls where it does not vary. So a site that is called
    in two cohorts has two carriers or more, and the singletons are all at the other sites.
    """
    if len(dosages) < _FEWEST_SITES or dosages.pooled.sum() > 0.98 * dosages.calls.size:
        return None
    some = dosages.at(evenly(np.arange(len(dosages)), 4000))
    missing = (some.calls == MISSING).astype(np.float32)
    axis = principal_axes(missing - missing.mean(axis=1, keepdims=True), 1)[:, 0]
    group = (axis > (axis.min() + axis.max()) / 2) ^ (axis[0] < (axis.min() + axis.max()) / 2)
    if min(group.sum(), (~group).sum()) < 3:
        return None
    lost = np.array([missing[:, x].mean(axis=1) for x in (group, ~group)])
    in_one, in_both = lost.max(axis=0) == 1, lost.max(axis=0) < 0.5
    if in_one.mean() < 0.05 or in_both.sum() < _FEWEST_SITES or (in_one | in_both).mean() < 0.9:
        return None
    is_single = carriers(some.pooled) == 1
    if is_single[in_one].sum() < 30 or is_single[in_both].mean() > is_single[in_one].mean() / 5:
        return None
    cause = (
        f"{group.sum()} samples ({listing(np.array(some.samples)[group], 3)}) and the rest each "
        "lack calls wherever they do not vary, as when cohorts are called apart and then merged."
    )
    return Fault(cause, _CALL_JOINTLY)


def pruned(dosages: Dosages) -> Fault | None:
    """Pruning leaves no neighbouring sites with r^2 above a ceiling.

    In a small sample, chance then puts distant sites above it, which linkage alone never does. In a
    large one, many neighbours lie just under it, where a natural tail would have thinned out.
    """

    def r2(lags: range, offset: int, most: int) -> FloatArray:
        found, chromosomes, people = [], dosages.chromosomes, len(dosages.samples)
        for lag in lags:
            left = evenly(np.flatnonzero(chromosomes[lag:] == chromosomes[:-lag]), most)
            right = (left + lag + offset) % len(dosages)
            found.append(_kernels.squared_correlations(dosages.calls, 0, people, left, right))
        return np.nan_to_num(np.concatenate(found))

    first = r2(range(1, 2), 0, _FIRST_PAIRS)
    if len(first) < _FEWEST_SITES or (first > 0.999).sum() > _STRAYS:
        return None
    near, far = (r2(_LAGS, offset, _PAIRS) for offset in (0, len(dosages) // 2))
    ceiling = np.sort(near)[-_STRAYS - 1] * (1 + 1e-9)
    is_reversed = (far > ceiling).sum() >= _REVERSED
    # A natural tail falls no faster than geometrically, which foretells the pairs in the next band.
    (lower, upper), (_, by_chance) = (
        np.histogram(x, ceiling * np.array([0.5, 0.75, 1]))[0] for x in (near, far)
    )
    foretold = upper**2 / max(lower, upper, 1)
    is_cut_off = ceiling < 0.95 and upper > 2 * by_chance and foretold > 10 * _STRAYS
    if not (is_reversed or is_cut_off):
        return None
    cause = f"the sites were pruned for LD: neighbours have r2 of {ceiling:.2f} at most."
    remedy = "Use the calls from before pruning. To have fewer sites, thin them by distance."
    return Fault(cause, remedy)


def polyploid(dosages: Dosages) -> Fault | None:
    """Called as diploids, polyploids and pools are heterozygous wherever an allele is common.

    Tetraploids then have at most a quarter of the minor homozygotes that diploids would have, and
    triploids at most a half. Missing calls count as homozygotes, as for paralogs.
    """
    for a, name, own in dosages.populations():
        _, one, rare = _kernels.completed(dosages.counts[a], people := own.stop - own.start)
        is_common = (copies := one + 2.0 * rare) >= max(0.4 * people, 2)
        share = is_common * rare / (copies * (copies - 1) / (4 * people - 2)).clip(1e-9)
        if is_common.sum() < _FEWEST_SITES or (mean := share.sum() / is_common.sum()) > 0.5:
            continue
        lacking = dosages.by_block(0.5 * is_common - share)
        if is_clear(lacking, len(dosages.members)) and dosages.has_many_genealogies:
            cause = (
                f"the samples of {name} have only {mean:.0%} of the expected homozygotes for the "
                "rarer allele, as have polyploids or pools that were called as diploid, F1 "
                "hybrids, or a single family."
            )
            return Fault(cause, "The methods need unrelated diploids or haploids.")
    return None
