"""Faults that no method can allow for: LD pruning, lost reference calls, polyploids and pools."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import listing
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import (
    FALSE_ALARMS,
    MISSING,
    Dosages,
    carriers,
    evenly,
    is_clear,
    principal_axes,
)
from coalscope.genotypes.quality.findings import Fault

_FEWEST_SITES = 100
_LAGS, _PAIRS = (1, 2, 3, 5, 8, 16, 32), 20_000  # in sites; the most pairs at each
_CEILINGS = np.array([0.1, 0.2, 0.3, 0.5, 0.8, 0.95]) + 1e-6
_STRAYS = 3  # close pairs that may have escaped pruning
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
    """Pruning leaves no sites within its window with r^2 above a ceiling."""
    if len(dosages) < _FEWEST_SITES or has_complete_ld(dosages):
        return None
    pairs = _Pairs.of(dosages)
    if (ceiling := _cut_off(pairs) or _rising_with_distance(pairs, dosages)) is None:
        return None
    cause = f"the sites were pruned for LD: next to no close pair has r2 over {ceiling:.2g}."
    remedy = "Use the calls from before pruning. To have fewer sites, thin them by distance."
    return Fault(cause, remedy)


def has_complete_ld(dosages: Dosages) -> bool:
    """Whether several of the closest neighbours have r^2 = 1, which rules pruning out."""
    left = np.flatnonzero(np.diff(dosages.chromosomes) == 0)
    order = np.argsort(dosages.positions[left + 1] - dosages.positions[left], kind="stable")
    closest = left[evenly(order[: max(len(left) // 10, _FEWEST_SITES)], 500)]
    return bool((_r2(dosages, closest, closest + 1) > 0.999).sum() > _STRAYS)


def _r2(dosages: Dosages, left: IntArray, right: IntArray) -> FloatArray:
    found = _kernels.squared_correlations(dosages.calls, 0, len(dosages.samples), left, right)
    return np.nan_to_num(found)


class _Pairs(NamedTuple):
    """Pairs of sites, in bands of distance that double in size. The last band is unlinked."""

    left: list[IntArray]
    r2: list[FloatArray]

    @classmethod
    def of(cls, dosages: Dosages) -> "_Pairs":
        on, count = dosages.chromosomes, len(dosages)
        lefts = [evenly(np.flatnonzero(on[lag:] == on[:-lag]), _PAIRS) for lag in _LAGS]
        left, right = np.concatenate(lefts), np.concatenate([*map(np.add, lefts, _LAGS)])
        order = np.argsort(dosages.positions[right] - dosages.positions[left], kind="stable")
        bands = np.split(order, len(order) // 2 ** np.arange(6, 0, -1))
        pairs = [(left[x], right[x]) for x in bands]
        pairs.append((left, (right + count // 2) % count))
        return cls([x for x, _ in pairs], [_r2(dosages, *x) for x in pairs])


def _rising_with_distance(pairs: _Pairs, dosages: Dosages) -> float | None:
    """A level of r^2 that close pairs reach under a third as often as more distant ones do.

    Linkage never does that. Pruning does, since LD goes on past its window, and in a small sample
    chance alone puts unlinked sites above its ceiling.
    """
    sizes = np.array([*map(len, pairs.r2)])
    above = np.array([(x > _CEILINGS[:, None]).sum(axis=1) for x in pairs.r2])
    close, share = above.cumsum(axis=0), above / sizes[:, None].clip(1)
    # [last close band, distant band, ceiling]: a Poisson deviate picks the comparison to test.
    expected = sizes.cumsum()[:, None, None] * share / 3
    variance = close[:, None] + expected**2 / above.clip(1) + expected
    deviates = (expected - close[:, None]) / np.sqrt(variance + 1)
    deviates *= np.triu(np.ones((len(sizes),) * 2), 1)[..., None]
    last, band, k = np.unravel_index(deviates.argmax(), deviates.shape)

    def by_block(bands: range) -> FloatArray:
        hits = np.concatenate([pairs.left[i][pairs.r2[i] > _CEILINGS[k]] for i in bands])
        return dosages.by_block(np.bincount(hits, minlength=len(dosages))) / sizes[bands].sum()

    # If close pairs reached the ceiling a third as often as distant ones, could so few be seen?
    if deviates.max() < -NormalDist().inv_cdf(FALSE_ALARMS):
        return None
    lacking = by_block(range(band, band + 1)) / 3 - by_block(range(last + 1))
    return float(_CEILINGS[k]) if is_clear(lacking, deviates.size // 2) else None


def _cut_off(pairs: _Pairs) -> float | None:
    """The highest r^2, if so many close pairs lie just under it that the tail must have been cut.

    A natural tail falls no faster than geometrically, which predicts the pairs in the next band.
    """
    close = np.concatenate(pairs.r2[:-3])
    if len(close) < _FEWEST_SITES:
        return None
    ceiling = np.sort(close)[-_STRAYS - 1]
    edges = ceiling * np.array([0.5, 0.75, 1])
    (lower, upper), (_, unlinked) = (np.histogram(x, edges)[0] for x in (close, pairs.r2[-1]))
    is_linked = upper / len(close) > 2 * unlinked / len(pairs.r2[-1])
    foretold = upper**2 / max(lower, upper, 1)
    return float(ceiling) if ceiling < 0.95 and is_linked and foretold > 10 * _STRAYS else None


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
