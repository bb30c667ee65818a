"""Runs without opposite homozygotes, 64 sites to a word.

bits[word, kind, sample] marks the sites at which a sample is homozygous for allele 0, those for
allele 1, and those at which it is called. Two samples mismatch where they are opposite homozygotes.
A word with `fewest` mismatches or more is blocked, and a run reaches from the last mismatch of one
blocked word to the first of the next.
A run's ends are indices into `cm`: site i is at i + 1, between copies of the first and last sites.
"""

from typing import Any

import numpy as np
from numba import boolean, int64, uint64
from numba.extending import intrinsic

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount

WORD = 64
_ROWS, _COLUMNS = 16, 256  # the pairs whose state stays in the processor's fastest cache
_GRADES, _IN_OCTAVE = 128, 16  # of evidence


def _lowest(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return int64(x), emit


def _leading(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], context.get_constant(boolean, False))

    return int64(x), emit


lowest_bit, leading_zeros = intrinsic(_lowest), intrinsic(_leading)


@kernel
def pack(alleles: IntArray, least: float, first: int, bits: IntArray, is_kept: BoolArray) -> None:
    """Write into `bits`, from site `first` on, the sites at which at least the share `least` of
    pairs mismatch, and mark them in `is_kept`. A haploid counts as a homozygote.
    """
    count = alleles.shape[1] // 2
    zero, two = np.empty(count, np.uint8), np.empty(count, np.uint8)
    called = np.empty(count, np.uint8)
    for site in range(len(alleles)):
        row, zeros, twos = alleles[site], 0, 0
        for i in range(count):
            one, other = row[2 * i], row[2 * i + 1]
            is_homozygous = (one == other) | (other == -2)
            zero[i], two[i] = is_homozygous & (one == 0), is_homozygous & (one == 1)
            called[i] = (one >= 0) & (other != -1)
        for i in range(count):
            zeros += zero[i]
            twos += two[i]
        is_kept[site] = 2 * zeros * twos >= least * count**2
        if is_kept[site]:
            word, shift = first // WORD, uint64(first % WORD)
            first += 1
            for flags, out in (
                (zero, bits[word, 0]),
                (two, bits[word, 1]),
                (called, bits[word, 2]),
            ):
                for i in range(count):
                    out[i] |= uint64(flags[i]) << shift


@inlined
def _mismatches(bits: IntArray, word: int, a: int, b: int) -> Any:
    return bits[word, 0, a] & bits[word, 1, b] | bits[word, 1, a] & bits[word, 0, b]


@inlined
def _first_of(word: int, mismatches: Any) -> int:
    return WORD * word + 1 + lowest_bit(mismatches)


@inlined
def _last_of(word: int, mismatches: Any) -> int:
    return WORD * word + WORD - leading_zeros(mismatches)


@kernel
def _advance(
    zero: IntArray,
    two: IntArray,
    own: tuple[Any, Any],
    fewest: int,
    word: int,
    reach: int,
    last: IntArray,
    ended: IntArray,
) -> bool:
    """One word of a sample against many. `last` has each pair's last blocked word. A run that ends
    here and began by the word `reach` may be long enough, so `ended` gets its start: a word, or -1
    for the stretch's own. It gets -2 for the other pairs. Returns whether any such run ended.
    """
    found = np.int32(-2)
    for b in range(len(last)):
        is_blocked = int64(popcount(own[0] & two[b] | own[1] & zero[b])) >= fewest
        before = last[b]
        mark = before if is_blocked & (before <= reach) else np.int32(-2)
        ended[b] = mark
        last[b] = np.int32(word) if is_blocked else before
        found = max(found, mark)
    return bool(found > -2)


@kernel
def long_runs(
    bits: IntArray, cm: FloatArray, fewest: int, shortest_cm: float, first: int, stop: int
) -> IntArray:
    """Rows (sample, later sample, start, end), for the later samples from `first` up to `stop`."""
    words, end = len(bits), len(cm) - 1
    ends = np.minimum(WORD * np.arange(1, words + 2), end)
    reach = np.searchsorted(cm[1:end:WORD], cm[ends] - shortest_cm, side="right") - 1
    last, ended = np.empty((_ROWS, _COLUMNS), np.int32), np.empty(_COLUMNS, np.int32)
    found = []
    for low in range(first, stop, _COLUMNS):
        high = min(low + _COLUMNS, stop)
        for top in range(0, high - 1, _ROWS):
            last[:] = -1
            for word in range(words + 1):
                at = min(word, words - 1)  # the stretch's end blocks every pair
                zero, two = bits[at, 0, low:high], bits[at, 1, low:high]
                least = fewest if word < words else 0
                for a in range(top, min(top + _ROWS, high - 1)):
                    own, state = (bits[at, 0, a], bits[at, 1, a]), last[a - top, : high - low]
                    if not _advance(zero, two, own, least, word, reach[word], state, ended):
                        continue
                    for b in range(max(low, a + 1), high):
                        before = ended[b - low]
                        if before == -2:
                            continue
                        i = _last_of(before, _mismatches(bits, before, a, b)) if before >= 0 else 0
                        j = _first_of(word, _mismatches(bits, word, a, b)) if word < words else end
                        if cm[j] - cm[i] >= shortest_cm:
                            found.append((np.int32(a), np.int32(b), np.int32(i), np.int32(j)))
    runs = np.empty((len(found), 4), np.int32)
    for row in range(len(found)):
        runs[row, 0], runs[row, 1], runs[row, 2], runs[row, 3] = found[row]
    return runs


@kernel
def words_by_evidence(bits: IntArray, spans: IntArray, rate: float, least: float) -> FloatArray:
    """Tally the words of rows (sample, sample, first word, last) by the evidence of sharing.

    A side's evidence is the most by which its mismatches fall short of `rate` for each site that
    both samples have, up to any point of the span. A word's is that of its weaker side. Rows are
    grades of that, from `least` up. Columns are the words, the sites of those without a mismatch,
    and the words with one.
    """
    found, before = np.zeros((_GRADES, 3)), np.empty(len(bits))
    sites, counts = np.empty(len(bits), np.int64), np.empty(len(bits), np.int64)
    for row in range(len(spans)):
        a, b, first, last = spans[row]
        side = 0.0
        for word in range(first, last + 1):
            sites[word] = popcount(bits[word, 2, a] & bits[word, 2, b])
            counts[word] = popcount(_mismatches(bits, word, a, b))
            before[word], side = side, max(side + rate * sites[word] - counts[word], 0.0)
        side = 0.0
        for word in range(last, first - 1, -1):
            weaker = min(side, before[word])
            if weaker >= least:
                grade = min(int(_IN_OCTAVE * np.log2(weaker / least)), _GRADES - 1)
                found[grade, 0] += sites[word] > 0
                found[grade, 1] += sites[word] * (counts[word] == 0)
                found[grade, 2] += counts[word] == 1
            side = max(side + rate * sites[word] - counts[word], 0.0)
    return found


@inlined
def _sites_in(word: int, first: int, stop: int) -> Any:
    """The bits of a word for the sites from `first` up to `stop`, some of which it holds."""
    every = ~uint64(0)
    low, high = max(first - WORD * word, 0), max(WORD * word + WORD - stop, 0)
    return every << uint64(low) & every >> uint64(high)


@inlined
def _reflected(sample: int, count: int) -> int:
    return min(max(sample, -1 - sample), 2 * count - 1 - sample)


@kernel
def homozygous_calls(by_sample: IntArray, cuts: IntArray) -> IntArray:
    """[piece, sample], between the `cuts`. `by_sample` is the bits as [sample, word, allele]."""
    found = np.zeros((len(cuts) - 1, len(by_sample)), np.int64)
    for a in range(len(by_sample)):
        for piece in range(len(cuts) - 1):
            first, stop = cuts[piece], cuts[piece + 1]
            for word in range(first // WORD, (stop - 1) // WORD + 1 if stop > first else 0):
                either = by_sample[a, word, 0] | by_sample[a, word, 1]
                found[piece, a] += int64(popcount(either & _sites_in(word, first, stop)))
    return found


@kernel
def mosaics(by_sample: IntArray, cuts: IntArray, order: IntArray, ranks: IntArray) -> IntArray:
    """Mismatches [mosaic, word], each piece from the two samples with ranks[mosaic, 2, piece].

    order[piece, rank] names them. A rank beyond either end is reflected.
    """
    count, found = len(by_sample), np.zeros((len(ranks), by_sample.shape[1]), np.uint64)
    for i in range(len(ranks)):
        for piece in range(len(cuts) - 1):
            first, stop = cuts[piece], cuts[piece + 1]
            a, b = _reflected(ranks[i, 0, piece], count), _reflected(ranks[i, 1, piece], count)
            a, b = order[piece, a], order[piece, b if a != b else (b + 1) % count]
            for word in range(first // WORD, (stop - 1) // WORD + 1 if stop > first else 0):
                one = by_sample[a, word, 0] & by_sample[b, word, 1]
                other = by_sample[a, word, 1] & by_sample[b, word, 0]
                found[i, word] |= (one | other) & _sites_in(word, first, stop)
    return found


@inlined
def _count(counts: FloatArray, steps: float) -> None:
    """A length is shared between the two nearest whole numbers of steps."""
    steps = min(steps, len(counts) - 1.0)
    below = min(int(steps), len(counts) - 2)
    counts[below] += below + 1 - steps
    counts[below + 1] += steps - below


@kernel
def count_runs(mismatches: IntArray, steps: FloatArray, fewest: int, counts: FloatArray) -> None:
    """Add to counts[length] all the gaps between the mismatches of blocked words.

    `steps` is `cm` in the unit of length. The first gap and the last are joined, as on a circle.
    """
    for row in mismatches:
        start, lead = steps[0], -1.0
        for word in range(len(row)):
            left = row[word]
            if int64(popcount(left)) < fewest:
                continue
            here, last = steps[_first_of(word, left)], steps[_last_of(word, left)]
            if lead < 0:
                lead = here - start
            else:
                _count(counts, here - start)
            while last - here > 1:  # what is left is in gaps under a step, whose sum suffices
                left &= left - uint64(1)
                start, here = here, steps[_first_of(word, left)]
                _count(counts, here - start)
            counts[1] += last - here
            start = last
        _count(counts, steps[-1] - start + max(lead, 0.0))


@kernel
def plant(
    mismatches: IntArray, cm: FloatArray, fewest: int, spans: IntArray, error: float, rng: Any
) -> FloatArray:
    """Plant a segment on the sites spans[mosaic], with `error` mismatches to a word; call it.

    Returns [mosaic, (the length if errors broke nothing, that of the longest run)] in cM.
    """
    found = np.zeros((len(spans), 2))
    for i in range(len(spans)):
        row, first, stop = mismatches[i].copy(), spans[i, 0], spans[i, 1]
        for word in range(first // WORD, (stop - 1) // WORD + 1):
            row[word] &= ~_sites_in(word, first, stop)
        for _ in range(rng.poisson(error * (stop - first) / WORD)):
            site = first + int(rng.random() * (stop - first))
            row[site // WORD] |= uint64(1) << uint64(site % WORD)
        start = begin = cm[0]
        end = cm[-1]
        for word in range(len(row)):
            if int64(popcount(row[word])) < fewest:
                continue
            low, high = _first_of(word, row[word]), _last_of(word, row[word])
            if high > stop:
                end = cm[low]
                break
            if low <= first:
                begin = cm[high]
            else:
                found[i, 1] = max(found[i, 1], cm[low] - start)
            start = cm[high]
        found[i, 0], found[i, 1] = end - begin, max(found[i, 1], end - start)
    return found
