"""Call the segments on one stretch of chromosome, and measure the errors of those calls.

Two samples that share a haplotype are opposite homozygotes there only by error. Chance runs are
measured on mosaic pairs, which take each short piece from another real pair. They keep the data's
frequencies, LD, errors and missing calls, and share no long segment. Importing this module loads
numba.
"""

import itertools as it
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.calling import _kernels, searched
from coalscope.ibd.calling.calls import Found
from coalscope.ibd.calling.genotype_errors import GenotypeErrors
from coalscope.ibd.calling.homozygotes import Homozygotes
from coalscope.ibd.calling.searched import PIECE_CM, STEP_CM, Stretch

_TRIAL_SAMPLES = 400  # who stand for all, while errors and the shortest length are measured
_FEWEST_TRIED = 4
_FEWEST_MOSAICS, _MOST_MOSAICS, _MOSAICS_AT_ONCE = 4000, 100_000, 500
_OFFSETS = 4  # of the pieces' ends
_PLANTED = 4000
_LONGEST_STEPS = 600


class _Rule(NamedTuple):
    """A way to call, and what comes of it among the trial samples."""

    fewest: int  # mismatches in a word that end a run
    chance: FloatArray  # the runs of a mosaic pair
    shortest_cm: float
    true_calls: float


def search(data: Homozygotes, least_cm: float, duplicates: IntArray) -> Found | None:
    """The calls of `least_cm` or more, or from where most are true. None if no length serves.

    The samples in `duplicates` are searched, but take no part in the measurements. They would
    have the longest runs, in which one wrong call makes no mismatch, and so would hide the errors.
    The random numbers follow from the stretch alone.
    """
    rng = np.random.default_rng([int(data.positions_bp[0]), len(data.positions_bp)])
    data, count = data.levelled(rng.spawn(1)[0]), data.bits.shape[2]
    order = rng.permutation(count)
    distinct = order[~np.isin(order, duplicates)]
    chosen = np.sort((distinct if len(distinct) >= _FEWEST_TRIED else order)[:_TRIAL_SAMPLES])
    trial = replace(data, bits=data.bits.take(chosen, axis=2))
    errors = GenotypeErrors.of(trial, rng.spawn(1)[0])
    mosaics = _Mosaics(trial, rng)
    pairs = int(np.clip(math.comb(count, 2) // 200, _FEWEST_MOSAICS, _MOST_MOSAICS))
    if (rule := _best_rule(trial, mosaics, pairs, errors.fewest, least_cm)) is None:
        return None
    fewest, chance, shortest_cm, _ = rule
    power, overshoot_cm = mosaics.planted(fewest, errors.per_word, shortest_cm)
    stretch = Stretch(
        chromosome=data.chromosome,
        span_bp=(int(data.positions_bp[0]), int(data.positions_bp[-1])),
        length_cm=float(data.cm[-1]),
        sites=len(data.positions_bp),
        shortest_cm=shortest_cm,
        fewest_mismatches=fewest,
        errors_per_cm=errors.per_word / data.word_cm,
        breaks_per_cm=errors.breaks_per_cm(fewest),
        power=power,
        shift_cm=overshoot_cm - 2 * searched.mean_overshoot_cm(chance),
        chance_runs=[float(f"{x:.6g}") for x in chance[: np.flatnonzero(chance > 1e-12)[-1] + 1]],
    )
    runs = data.runs(fewest, shortest_cm)
    span_bp = np.pad(data.positions_bp, 1, "edge")[runs[:, 2:]]
    start_cm = data.cm[runs[:, 2]].round(4)
    return Found(stretch, runs[:, :2].copy(), span_bp, start_cm, data.lengths(runs))


def _best_rule(
    trial: Homozygotes, mosaics: "_Mosaics", pairs: int, fewest: int, least_cm: float
) -> _Rule | None:
    """`fewest` makes few breaks. But where sites are sparse it can raise the shortest length so far
    that more true calls are left if one mismatch less is forgiven.
    """
    lenient = _rule(trial, fewest, mosaics.runs(fewest, pairs), least_cm)
    if fewest == 1 or (lenient and lenient.shortest_cm == least_cm):
        return lenient
    strict = _rule(trial, fewest - 1, mosaics.runs(fewest - 1, pairs), least_cm)
    return max(filter(None, (lenient, strict)), key=lambda x: x.true_calls, default=None)


def _rule(trial: Homozygotes, fewest: int, chance: FloatArray, least_cm: float) -> _Rule | None:
    """With the shortest usable length here. `stats` sets a stricter one later."""
    tried = searched.lengths_from(least_cm)
    tried = tried[tried <= trial.cm[-1] / 2]
    false = searched.false_calls(chance, tried) * math.comb(trial.bits.shape[2], 2)
    lengths = np.sort(trial.lengths(trial.runs(fewest, least_cm)))
    calls = len(lengths) - lengths.searchsorted(tried)
    is_usable = false <= 2 * searched.FALSE_SHARE * (calls + 2 * np.sqrt(calls) + 1)
    if not is_usable.any():
        return None
    first = is_usable.argmax()
    return _Rule(fewest, chance, float(tried[first]), float(calls[first] - false[first]))


class _Mosaics:
    """Pairs who share no segment longer than a piece.

    Runs of homozygosity and of missing calls change the chance of a false call. So each half of a
    mosaic follows one real sample, and takes each piece from another with as many homozygous calls.
    """

    def __init__(self, data: Homozygotes, rng: np.random.Generator) -> None:
        self._by_sample = np.ascontiguousarray(data.bits[:, :2].transpose(2, 0, 1))
        self._data, self._rng = data, rng
        self._pieces = [self._ranked(offset / _OFFSETS) for offset in range(_OFFSETS)]

    def _ranked(self, offset: float) -> tuple[IntArray, IntArray, IntArray]:
        """The pieces' cuts, the samples [piece, rank], and the ranks [sample, piece]."""
        cm = self._data.cm[1:-1]
        cuts = cm.searchsorted(PIECE_CM * np.arange(-offset, cm[-1] / PIECE_CM + 2))
        counts = _kernels.homozygous_calls(self._by_sample, cuts)
        order = np.argsort(counts + self._rng.random(counts.shape))
        return cuts, order, np.argsort(order).T.astype(np.int16, order="C")

    def _batches(self, count: int) -> Iterator[IntArray]:
        """Mismatches [mosaic, word]."""
        rng, samples = self._rng, len(self._by_sample)
        reach = min(max(samples // 50, 3), samples // 2)  # in rank
        sizes = parallel.batches(count, _MOSAICS_AT_ONCE)
        for size, (cuts, order, ranks) in zip(sizes, it.cycle(self._pieces)):
            first = rng.integers(samples, size=size)
            own = ranks[
                np.column_stack([first, (first + rng.integers(1, samples, size)) % samples])
            ]
            own += rng.integers(-reach, reach + 1, own.shape, np.int16)
            yield _kernels.mosaics(self._by_sample, cuts, order, own)

    def runs(self, fewest: int, count: int) -> FloatArray:
        """The chance runs expected for one pair, by their length in steps."""
        counts = np.zeros(_LONGEST_STEPS)
        for mismatches in self._batches(count):
            _kernels.count_runs(mismatches, self._data.cm / STEP_CM, fewest, counts)
        counts[0] = 0
        return searched.with_smooth_tail(counts) / count

    def planted(self, fewest: int, errors: float, shortest_cm: float) -> tuple[float, float]:
        """The power to call planted segments, and their mean overshoot in cM."""
        cm, rng, found = self._data.cm, self._rng, []
        for mismatches in self._batches(_PLANTED):
            true_cm = rng.uniform(shortest_cm, min(2 * shortest_cm, cm[-1] * 0.6), len(mismatches))
            margin = np.minimum(shortest_cm, cm[-1] - true_cm) / 2  # room for the overshoot
            starts = rng.uniform(margin, cm[-1] - true_cm - margin + 1e-9)
            spans = cm[1:-1].searchsorted(np.column_stack([starts, starts + true_cm]))
            whole, longest = _kernels.plant(mismatches, cm, fewest, spans, errors, rng).T
            found.append([longest >= np.maximum(shortest_cm, true_cm / 2), whole - true_cm])
        power, overshoot_cm = np.hstack(found).mean(axis=1)
        return float(power), float(overshoot_cm)
