"""The calls in a VCF's text, which are read here several times faster than by htslib.

Bare diploid genotypes, as phasing and simulation write them, are four bytes each, and faster still.
"""

import numpy as np
from numba import uint64

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.genotypes.source import (
    DEPTH,
    DETAILS,
    FAILED,
    HAPLOID,
    LAST_ALLELE,
    NO_READS,
    PHASE_SET,
    POLYPLOID,
    READS,
)

_TAB, _NEWLINE, _RETURN, _SPACE, _COLON, _G, _T, _DOT, _SLASH, _BAR, _ZERO = b"\t\n\r :GT./|0"
_COMMA, _PASS = ord(","), np.frombuffer(b"PASS", np.uint8)
_DP, _AD, _PL, _FT, _PS = (int.from_bytes(x) for x in (b"DP", b"AD", b"PL", b"FT", b"PS"))
_MOST_KEYS = 64  # in a FORMAT; later fields are passed over
_FAULT = -1  # in place of an offset


@kernel
def _byte(text: IntArray, at: int) -> int:
    return text[uint64(at)]  # an unsigned index is not checked for counting from the end


@kernel
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte < _ZERO + 10)


@kernel
def _is_separator(byte: int) -> bool:
    return (byte == _SLASH) | (byte == _BAR)


@inlined
def _number(text: IntArray, at: int) -> tuple[int, int]:
    """The digits here as a number, or -1 if there are none; and where they end."""
    number = -1
    while _is_digit(_byte(text, at)) and number < 10**17:
        number, at = 10 * max(number, 0) + _byte(text, at) - _ZERO, at + 1
    return number, at


@kernel
def _line_end(text: IntArray, at: int) -> int:
    """Where the next line begins, if the rest of this one is blank."""
    while _byte(text, at) in (_TAB, _SPACE, _RETURN):
        at += 1
    return at + 1 if _byte(text, at) == _NEWLINE else _FAULT


@kernel
def _bare_calls(calls: IntArray, chosen: IntArray, codes: IntArray) -> bool:
    """Read calls that are each a tab, a digit or a dot, a slash or a bar, and a digit or a dot."""
    are_bare = True
    for i in range(len(calls) // 4):
        x, y = calls[4 * i + 1], calls[4 * i + 3]
        are_bare &= (calls[4 * i] == _TAB) & _is_separator(calls[4 * i + 2])
        are_bare &= ((x == _DOT) | _is_digit(x)) & ((y == _DOT) | _is_digit(y))
    for i in range(len(chosen)):
        at = 4 * chosen[i]
        x, between, y = _byte(calls, at + 1), _byte(calls, at + 2), _byte(calls, at + 3)
        codes[2 * i] = max(x + 1 - _ZERO, 0) << 1
        codes[2 * i + 1] = max(y + 1 - _ZERO, 0) << 1 | (between == _BAR)
    return are_bare


@inlined
def _genotype(text: IntArray, at: int) -> tuple[int, int, int]:
    """A call's two codes, and where it ends. Since VCF 4.4 it may begin with a separator."""
    first, second, count = 0, HAPLOID, 0
    while count == 0 or _is_separator(_byte(text, at)):
        is_phased = _byte(text, at) == _BAR
        at += _is_separator(_byte(text, at))
        allele, end = _number(text, at)
        if allele < 0 and _byte(text, at) != _DOT:
            return 0, 0, _FAULT
        code = min(allele, LAST_ALLELE) + 1 << 1 | is_phased
        first, second = (code, second) if count == 0 else (first, code if count == 1 else POLYPLOID)
        at, count = max(end, at + 1), count + 1
    return first, second, at if _byte(text, at) <= _SPACE or _byte(text, at) == _COLON else _FAULT


@kernel
def _ends_field(byte: int) -> bool:
    return (byte == _COLON) | (byte <= _RETURN)


@kernel
def _keys(text: IntArray, at: int, keys: IntArray) -> None:
    """The two-letter keys of a FORMAT, each packed into a number. Other keys are 0."""
    keys.fill(0)
    for i in range(len(keys) - 1):
        start = at
        while not _ends_field(_byte(text, at)):
            at += 1
        keys[i] = _byte(text, start) << 8 | _byte(text, start + 1) if at == start + 2 else 0
        if _byte(text, at) != _COLON:
            return
        at += 1


@kernel
def _has_passed(text: IntArray, at: int) -> bool:
    """Whether an FT field is PASS, a dot or empty."""
    same = 0
    while same < len(_PASS) and _byte(text, at + same) == _PASS[same]:
        same += 1
    return _ends_field(_byte(text, at + (same if same == len(_PASS) else _byte(text, at) == _DOT)))


@inlined
def _fields(
    text: IntArray, at: int, keys: IntArray, details: IntArray, row: int
) -> tuple[int, int]:
    """Read the fields after a genotype, into details[row] if there is one.

    Returns the reason to doubt the call, if any, and where the fields end. A single AD or PL value
    is ignored, since VarScan's AD counts only the alternate allele.
    """
    doubt, i, is_kept = 0, 0, row < len(details)
    while _byte(text, at) == _COLON:
        i, at = min(i + 1, len(keys) - 1), at + 1
        key, known, most, slot = keys[uint64(i)], 0, 0, 0
        if key == _FT and not _has_passed(text, at):
            doubt = FAILED
        while key in (_DP, _AD, _PL, _PS):
            number, at = _number(text, at)
            known, most = known + (number >= 0), max(most, number)
            if is_kept and key != _PL and READS + slot < DETAILS:
                column = READS + slot if key == _AD else DEPTH if key == _DP else PHASE_SET
                details[row, column] = number & 0x7FFFFFFF if number >= 0 else -1
            at += _byte(text, at) == _DOT
            if _byte(text, at) != _COMMA:
                break
            at, slot = at + 1, slot + 1
        if most == 0 and key != _PS and known >= (1 if key == _DP else 2):
            doubt = max(doubt, NO_READS)
        while not _ends_field(_byte(text, at)):
            at += 1
    return doubt, at


@kernel
def _calls(
    text: IntArray,
    at: int,
    samples: int,
    chosen: IntArray,
    keys: IntArray,
    codes: IntArray,
    doubts: IntArray,
    details: IntArray,
) -> int:
    """Read a line's calls, from the tab before the first. Returns where the last one ends."""
    done = 0
    for sample in range(samples):
        if _byte(text, at) != _TAB:
            return _FAULT
        at += 1
        if done < len(chosen) and chosen[done] == sample:
            codes[2 * done], codes[2 * done + 1], at = _genotype(text, at)
            if at == _FAULT:
                return _FAULT
            if len(doubts):
                doubts[done], at = _fields(text, at, keys, details, done)
            done += 1
        while _byte(text, at) > _NEWLINE:
            at += 1
    return at


@kernel
def _head(text: IntArray, start: int, heads: IntArray) -> tuple[int, int, int]:
    """Copy a line's first nine columns. Returns its position, or -1; and its FORMAT's two ends."""
    at, tabs, position, format = start, 0, -1, 0
    while tabs < 9 and _byte(text, at) != _NEWLINE:
        heads[uint64(at - start)] = _byte(text, at)
        at += 1
        if _byte(text, at - 1) == _TAB:
            tabs, format = tabs + 1, at if tabs == 7 else format
            if tabs == 1:
                position, end = _number(text, at)
                position = position if text[end] == _TAB else -1
    return position if tabs == 9 else -1, format, at - 1


@kernel
def parse(
    text: IntArray,
    samples: int,
    chosen: IntArray,
    heads: IntArray,
    positions: IntArray,
    codes: IntArray,
    doubts: IntArray,
    details: IntArray,
) -> tuple[int, int, int]:
    """Copy each line's first nine columns to `heads`, and fill its row of the other arrays.

    `doubts` and `details` have no samples if they are not wanted. Returns the records, their bytes
    in `heads`, and the bytes read: all, unless a line is faulty.
    """
    start = copied = line = 0
    keys = np.zeros(_MOST_KEYS, np.int64)
    while start < len(text):
        after = _line_end(text, start)
        if after != _FAULT:
            start = after
            continue
        positions[line], format, at = _head(text, start, heads[copied:])
        if positions[line] < 0:
            break
        _keys(text, format, keys)
        row, end, has_calls = codes[line], at + 4 * samples, keys[0] == _G << 8 | _T
        row.fill(0)
        doubts[line].fill(0)
        details[line].fill(-1)
        is_bare = has_calls and end < len(text) and text[end] == _NEWLINE
        if not (is_bare and _bare_calls(text[at:end], chosen, row)):
            read = chosen if has_calls else chosen[:0]
            end = _calls(text, at, samples, read, keys, row, doubts[line], details[line])
        after = _FAULT if end == _FAULT else _line_end(text, end)
        if after == _FAULT:
            break
        start, copied, line = after, copied + at + 1 - start, line + 1
    return line, copied, start
