"""The calls in a VCF's text, which are read here several times faster than by htslib.

Bare diploid genotypes, as phasing and simulation write them, are four bytes each, and faster still.
"""

from numba import uint64

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import inlined, kernel
from coalscope.genotypes.source import HAPLOID, LAST_ALLELE, POLYPLOID

_TAB, _NEWLINE, _RETURN, _SPACE, _COLON, _G, _T, _DOT, _SLASH, _BAR, _ZERO = b"\t\n\r :GT./|0"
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
def _calls(text: IntArray, at: int, samples: int, chosen: IntArray, codes: IntArray) -> int:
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
            done += 1
        while _byte(text, at) > _NEWLINE:
            at += 1
    return at


@kernel
def parse(
    text: IntArray,
    samples: int,
    chosen: IntArray,
    heads: IntArray,
    positions: IntArray,
    codes: IntArray,
) -> tuple[int, int, int]:
    """Copy each line's first nine columns to `heads`, and fill its position and its codes.

    Returns the records, their bytes in `heads`, and the bytes read: all, unless a line is faulty.
    """
    start = copied = line = 0
    while start < len(text):
        after = _line_end(text, start)
        if after != _FAULT:
            start = after
            continue
        at, tabs, format, positions[line] = start, 0, 0, -1
        while tabs < 9 and _byte(text, at) != _NEWLINE:
            heads[uint64(copied + at - start)] = _byte(text, at)
            at += 1
            if _byte(text, at - 1) == _TAB:
                tabs, format = tabs + 1, at if tabs == 7 else format
                if tabs == 1:
                    position, end = _number(text, at)
                    positions[line] = position if text[end] == _TAB else -1
        if tabs < 9 or positions[line] < 0:
            break
        row, end = codes[line], at - 1 + 4 * samples
        if (text[format], text[format + 1]) != (_G, _T):
            row[:], end = 0, _calls(text, at - 1, samples, chosen[:0], row)
        elif not (
            end < len(text)
            and text[end] == _NEWLINE
            and _bare_calls(text[at - 1 : end], chosen, row)
        ):
            end = _calls(text, at - 1, samples, chosen, row)
        after = _FAULT if end == _FAULT else _line_end(text, end)
        if after == _FAULT:
            break
        start, copied, line = after, copied + at - start, line + 1
    return line, copied, start
