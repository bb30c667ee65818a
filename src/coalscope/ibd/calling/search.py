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

import numpy as np
from scipy.special import pdtrc

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.calling import _kernels, searched
from coalscope.ibd.calling._kernels import WORD
from coalscope.ibd.calling.calls import Found
from coalscope.ibd.calling.homozygotes import Homozygotes
from coalscope.ibd.calling.searched import PIECE_CM, STEP_CM, Stretch

_TRIAL_SAMPLES = 400  # who stand for all, while errors and the shortest length are measured
_FEWEST_TRIED = 4
# Breaks per cM that are tolerated. The second limit is for sparse sites, where forgiving one more
# mismatch raises the shortest length, and so loses more calls than the breaks would.
_FEW_BREAKS, _MOST_BREAKS = 0.02, 0.06
_WORST_ERRORS, _USUAL_ERRORS = 0.5, 0.05  # mismatches in a word: about 4% and 0.4% of wrong calls
_LONG_CM, _LONG_WORDS = 8, 8  # a run over both is taken as shared, to measure errors in it
_LONGEST_RUNS = 40  # shorter ones are often two segments, whose junction passes for an error
_PRIOR_MISMATCHES = 0.25  # the weight of the usual rate of errors, beside the measured one
_FEWEST_MOSAICS, _MOST_MOSAICS, _MOSAICS_AT_ONCE = 4000, 100_000, 500
_OFFSETS = 4  # of the pieces' ends
_PLANTED = 4000
_LONGEST_STEPS = 600


def search(data: Homozygotes, least_cm: float, duplicates: IntArray) -> Found | None:
    """The calls of `least_cm` or more, or from where most are true. None if no length serves.

    The samples in `duplicates` are searched, but take no part in the measurements. They would
    have the longest runs, in which one wrong call makes no mismatch, and so would hide the errors.
    The random numbers follow from the stretch alone.
    """
    rng = np.random.default_rng([int(data.positions_bp[0]), len(data.positions_bp)])
    count = data.bits.shape[2]
    order = rng.permutation(count)
    distinct = order[~np.isin(order, duplicates)]
    chosen = np.sort((distinct if len(distinct) >= _FEWEST_TRIED else order)[:_TRIAL_SAMPLES])
    trial = replace(data, bits=data.bits.take(chosen, axis=2))
    errors = _errors_per_word(trial)
    mosaics = _Mosaics(trial, rng)
    pairs = int(np.clip(math.comb(count, 2) // 200, _FEWEST_MOSAICS, _MOST_MOSAICS))
    limits = _FEW_BREAKS, _MOST_BREAKS
    for fewest in dict.fromkeys(_fewest_mismatches(errors, trial.word_cm, x) for x in limits):
        chance = mosaics.runs(fewest, pairs)
        if (shortest_cm := _shortest(trial, fewest, chance, least_cm)) == least_cm:
            break
    if shortest_cm is None:
        return None
    power, overshoot_cm = mosaics.planted(fewest, errors, shortest_cm)
    stretch = Stretch(
        chromosome=data.chromosome,
        span_bp=(int(data.positions_bp[0]), int(data.positions_bp[-1])),
        length_cm=float(data.cm[-1]),
        sites=len(data.positions_bp),
        shortest_cm=shortest_cm,
        fewest_mismatches=fewest,
        errors_per_cm=errors / data.word_cm,
        breaks_per_cm=_breaks_per_cm(fewest, errors, data.word_cm),
        power=power,
        shift_cm=overshoot_cm - 2 * searched.mean_overshoot_cm(chance),
        chance_runs=[float(f"{x:.6g}") for x in chance[: np.flatnonzero(chance > 1e-12)[-1] + 1]],
    )
    runs = data.runs(fewest, shortest_cm)
    span_bp = np.pad(data.positions_bp, 1, "edge")[runs[:, 2:]]
    start_cm = data.cm[runs[:, 2]].round(4)
    return Found(stretch, runs[:, :2].copy(), span_bp, start_cm, data.lengths(runs))


def _breaks_per_cm(fewest: int, errors: float, word_cm: float) -> float:
    return float(pdtrc(fewest - 1, errors) / word_cm)


def _fewest_mismatches(errors: float, word_cm: float, most_breaks: float) -> int:
    """How many mismatches in a word end a run.

    A higher number would lengthen the overshoot, and a lower one would break more segments.
    """
    return next(k for k in range(1, WORD) if _breaks_per_cm(k, errors, word_cm) <= most_breaks)


def _errors_per_word(trial: Homozygotes) -> float:
    """Estimate the rate of errors from very long runs, which are called with a lax threshold.

    Words with one mismatch are that many times as common as those with none. The outer quarters of
    a run are not used, since they often hold the junction with a neighbouring segment.
    """
    fewest = max(_fewest_mismatches(_WORST_ERRORS, trial.word_cm, _FEW_BREAKS) - 1, 2)
    runs = trial.runs(fewest, max(_LONG_CM, _LONG_WORDS * trial.word_cm))
    runs = runs[np.argsort(-trial.lengths(runs), kind="stable")[:_LONGEST_RUNS]]
    inner_cm = trial.cm[runs[:, 2:]] + np.outer(trial.lengths(runs), [1, -1]) / 4
    words = trial.cm[1:-1:WORD].searchsorted(inner_cm) - [0, 1]
    clean, single = _kernels.clean_and_single_words(trial.bits, np.hstack([runs[:, :2], words]))
    return (single + _PRIOR_MISMATCHES) / (clean + _PRIOR_MISMATCHES / _USUAL_ERRORS)


def _shortest(trial: Homozygotes, fewest: int, chance: FloatArray, least_cm: float) -> float | None:
    """The shortest usable length here. It is lenient, since `stats` sets a stricter one later."""
    tried = searched.lengths_from(least_cm)
    tried = tried[tried <= trial.cm[-1] / 2]
    false = searched.false_calls(chance, tried) * math.comb(trial.bits.shape[2], 2)
    lengths = np.sort(trial.lengths(trial.runs(fewest, least_cm)))
    calls = len(lengths) - lengths.searchsorted(tried)
    is_usable = false <= 2 * searched.FALSE_SHARE * (calls + 2 * np.sqrt(calls) + 1)
    return float(tried[is_usable.argmax()]) if is_usable.any() else None


class _Mosaics:
    """Pairs who share no segment longer than a piece.

    Runs of homozygosity and of missing calls change the chance of a false call. So each half of a
    mosaic follows one real sample, and takes each piece from another with as many homozygous calls.
    """

    def __init__(self, data: Homozygotes, rng: np.random.Generator) -> None:
        self._by_sample = np.ascontiguousarray(data.bits.transpose(2, 0, 1))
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
