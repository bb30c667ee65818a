"""Duplicates and first-degree kin, and the fewest samples to leave out so that none remain.

The kinship of two people is 1 - d / d0, where d is the chance that an allele of each differs, and
d0 is that chance for strangers. It is 1/2 for duplicates and 1/4 for siblings, at any depth.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import listing
from coalscope.genotypes.counts import between_people
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import (
    FALSE_ALARMS,
    FEWEST_PEOPLE,
    MISSING,
    Dosages,
    is_clear,
    spans_of,
)
from coalscope.genotypes.quality.findings import CLOSE_KIN

# Halfway, on a log scale, between the kinship of one degree and the next.
_DUPLICATE, _FIRST_DEGREE, _SECOND_DEGREE = 2**-1.5, 2**-2.5, 2**-3.5
_IDENTICAL = 0.1  # of strangers' squared difference in dosage: it allows for errors in calls
_TELLING_BP = 30_000_000  # in less, distant cousins so often look like siblings that it is no news
_NULL_PAIRS = 500
MOST_COMPARED = 5000  # samples compared with each other at once


class Pair(NamedTuple):
    first: int
    second: int
    kinship: float
    is_identical: bool
    rivals: int  # pairs as alike but unrelated, as in a small deme; 0 unless they are most

    @property
    def match_in_both_genomes(self) -> bool:
        """A kinship nearer 1 than 1/2 means that each one's two genomes are the same."""
        return self.is_identical and self.kinship < 2 * _DUPLICATE

    @property
    def relation(self) -> str:
        return "a duplicate" if self.is_identical or self.kinship > _DUPLICATE else CLOSE_KIN


def relatives(dosages: Dosages) -> tuple[dict[str, str], list[str]]:
    """The samples to leave out, and warnings."""
    common, people = dosages.common, len(dosages.samples)
    if people < FEWEST_PEOPLE or len(common.blocks) < 2:
        return {}, []
    runs = _runs(people)
    pairs = [pair for run in runs for pair in _similar(common, run)]
    is_proven = _beyond_chance(common, pairs) | _identical_beyond_chance(common, pairs)
    proven = [x for x, is_so in zip(pairs, is_proven) if is_so and _share_genomes(common, x)]
    found = _fewest_to_leave_out(proven, dosages)
    warnings = _too_little_genome(common, pairs, found)
    if len(runs) > 1:
        warnings.append(f"Relatives were sought only within runs of {len(runs[0]):,} samples.")
    return found, warnings


def repeated(dosages: Dosages) -> set[str]:
    """The outbred samples that seem to be duplicates or clones of an earlier one."""
    common = dosages.common
    if len(common.samples) < FEWEST_PEOPLE or len(common.blocks) < 2:
        return set()
    pairs = (pair for run in _runs(len(common.samples)) for pair in _similar(common, run))
    return {common.samples[x.second] for x in pairs if x.match_in_both_genomes}


def _runs(people: int) -> list[IntArray]:
    return np.array_split(np.arange(people), -(-people // MOST_COMPARED))


def _similar(common: Dosages, run: IntArray) -> Iterator[Pair]:
    """The pairs among these consecutive samples that look like duplicates or first-degree kin."""
    distances = _kernels.pair_distances(np.ascontiguousarray(common.calls[:, run[0] : run[-1] + 1]))
    calls, mixed = (np.hstack([x[k].sum(axis=0) for x in common.block_sums])[run] for k in (0, 1))
    heterozygosity = mixed / calls.clip(1)
    # The distance between unrelated samples is the lower quartile of a sample's distances, which
    # allows for structure. If those are all to kin, its own heterozygosity is larger, and is used.
    strangers = mixed / len(common)
    for start, stop in spans_of(common.starts.searchsorted(run, "right")):
        own = np.sort(distances[start:stop, start:stop], axis=1)
        nearer = own[:, max((stop - start) // 4, 1)] if stop - start > 2 else 0
        strangers[start:stop] = np.fmax(strangers[start:stop], nearer)
    first, second = np.nonzero(np.triu(distances < (1 - _FIRST_DEGREE) * strangers[:, None]))
    d, d0 = distances[first, second], np.minimum(strangers[first], strangers[second])
    within = (heterozygosity[first] + heterozygosity[second]) / 2
    # Two from one small deme are alike too, but no more so than the two genomes in each of them.
    is_alike = d < (1 - _FIRST_DEGREE) * d0
    is_kin = is_alike & (d < (1 - _SECOND_DEGREE) * within)
    is_identical = 2 * d - within < _IDENTICAL * (2 * d0 - within)
    rivals = int((is_alike & ~is_kin).sum())
    rivals *= rivals > int(is_kin.sum())
    for k in np.flatnonzero(is_kin | is_identical):
        kinship = float(1 - d[k] / d0[k])
        yield Pair(run[first[k]], run[second[k]], kinship, bool(is_identical[k]), rivals)


def _share_genomes(common: Dosages, pair: Pair) -> bool:
    """Whether two samples are more alike than the two genomes within each (KING's test), allowing
    for the number of unrelated pairs that are as alike.
    """
    if pair.is_identical or not pair.rivals:
        return True
    x, y = common.calls[:, [pair.first, pair.second]].T
    excess = ((x == 1) & (y == 1)) - 2.0 * ((x == 0) & (y == 2) | (x == 2) & (y == 0))
    return is_clear(common.by_block(excess), pair.rivals)


def _sharing(common: Dosages, pairs: IntArray, spans: IntArray) -> FloatArray:
    """[pair, span]: how much less a pair differs than two members of the first one's population."""
    found = np.empty((len(pairs), len(spans)))
    usual = between_people(*common.counts.astype(float).transpose(1, 0, 2))
    by_sample = common.calls.T.copy()
    for row, (i, j) in zip(found, pairs):
        x, y, a = by_sample[i], by_sample[j], common.starts.searchsorted(i, "right") - 1
        is_called = (x != MISSING) & (y != MISSING)
        closer = (usual[a] - (x + y - x * y) / 2) * is_called
        row[:] = np.add.reduceat(closer, spans[:, 0])
    return found


def _beyond_chance(common: Dosages, pairs: Sequence[Pair]) -> BoolArray:
    """Whether each pair shares too much on too many chromosomes.

    On one chromosome, distant cousins can share as much as siblings do, and far more often than a
    normal curve allows. So the null takes each chromosome's sharing from another random pair of
    the population, and Chernoff's bound gives the tail of the sum.
    """
    log_bounds, units = np.zeros(len(pairs)), common.unlinked
    if not pairs or len(units) < 2:
        return log_bounds < 0
    tested, people = np.array([pair[:2] for pair in pairs]), len(common.samples)
    for _, _, own in common.populations(fewest=1):
        if not (is_here := (tested[:, 0] >= own.start) & (tested[:, 0] < own.stop)).any():
            continue
        null = _sharing(common, _some_pairs(own), units)
        seen = _sharing(common, tested[is_here], units)
        if len(null) < 2:
            continue
        log_bound = np.zeros(len(seen))
        for tilt in np.geomspace(0.5, 200, 24) / max(np.abs(null).max(), np.abs(seen).max(), 1):
            # A pair is one of the null's too, which keeps the bound from reaching past the data.
            moments = (np.exp(tilt * null).sum(axis=0) + np.exp(tilt * seen)) / (len(null) + 1)
            log_bound = np.minimum(log_bound, (np.log(moments) - tilt * seen).sum(axis=1))
        log_bounds[is_here] = log_bound
    return log_bounds < np.log(FALSE_ALARMS / (people * (people - 1) / 2))


def _some_pairs(own: slice) -> IntArray:
    if (people := own.stop - own.start) ** 2 < 4 * _NULL_PAIRS:
        return own.start + np.transpose(np.triu_indices(people, 1))
    first, step = np.random.default_rng(0).integers([0, 1], people, (_NULL_PAIRS, 2)).T
    return own.start + np.c_[first, (first + step) % people]


def _identical_beyond_chance(common: Dosages, pairs: Sequence[Pair]) -> BoolArray:
    """Duplicates of an outbred sample show even on one chromosome, for both genomes must match.

    If a share s of all pairs match in one genome by chance, about s^2 / 8 match in both.
    """
    people, found = len(common.samples), np.zeros(len(pairs), bool)
    both = [k for k, x in enumerate(pairs) if x.match_in_both_genomes]
    in_one = sum(not x.is_identical for x in pairs)
    if both and in_one * (in_one - 1) / (4 * people * (people - 1)) < FALSE_ALARMS:
        sharing = _sharing(common, np.array([pairs[k][:2] for k in both]), common.blocks)
        found[both] = [is_clear(x, people * (people - 1) // 2) for x in sharing]
    return found


def _fewest_to_leave_out(pairs: Sequence[Pair], dosages: Dosages) -> dict[str, str]:
    """Keep the sample with the fewest relatives, leave those out, and repeat. Among equals, keep
    the one with the most calls.
    """
    kin, found = defaultdict[int, dict[int, Pair]](dict), {}
    for pair in pairs:
        kin[pair.first][pair.second] = kin[pair.second][pair.first] = pair
    calls = np.hstack([x.calls.sum(axis=0) for x in dosages.block_sums])
    while kin:
        kept = min(kin, key=lambda i: (len(kin[i]), -calls[i], dosages.samples[i]))
        for i, pair in kin.pop(kept).items():
            reason = f"{pair.relation} of {dosages.samples[kept]}: kinship {pair.kinship:.2f}"
            found[dosages.samples[i]] = reason
            for other in kin.pop(i).keys() & kin.keys():
                del kin[other][i]
    return found


def _too_little_genome(common: Dosages, pairs: Sequence[Pair], gone: dict[str, str]) -> list[str]:
    names = common.samples
    pairs = [x for x in pairs if names[x.first] not in gone and names[x.second] not in gone]
    first, last = common.positions[spans_of(common.chromosomes) - np.arange(2)].T
    if (last - first).sum() < _TELLING_BP:
        pairs = [x for x in pairs if x.match_in_both_genomes]
    if not pairs:
        return []
    pairs = sorted(pairs, key=lambda x: -x.kinship)[:_NULL_PAIRS]
    sharing = _sharing(common, np.array([x[:2] for x in pairs]), common.blocks)
    told = [
        f"{names[x.first]} with {names[x.second]} ({x.relation})"
        for x, by_block in zip(pairs, sharing)
        if is_clear(by_block, len(names) * (len(names) - 1) // 2) and _share_genomes(common, x)
    ]
    warning = (
        f"Some samples seem related: {listing(told, 5)}. They are kept, because on so few "
        "chromosomes distant cousins can look the same. Run `coalscope check` on the whole genome."
    )
    return [warning] if told else []
