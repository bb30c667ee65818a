"""The calls of a VCF that holds nothing but diploid genotypes, as phasing and simulation write it.

Such calls are four bytes each, and so are read many times faster than by htslib's general parser.
"""

import numpy as np
from numba import uint64

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import kernel

_TAB, _NEWLINE, _G, _T, _DOT, _SLASH, _BAR, _ZERO = b"\t\nGT./|0"


@kernel
def _are_plain(calls: IntArray) -> bool:
    """Whether each is a tab, a digit or a dot, a slash or a bar, and a digit or a dot."""
    are_plain = True
    for i in range(len(calls) // 4):
        x, between, y = calls[4 * i + 1], calls[4 * i + 2], calls[4 * i + 3]
        are_plain &= (calls[4 * i] == _TAB) & ((between == _SLASH) | (between == _BAR))
        are_plain &= (x == _DOT) | (np.uint8(x - _ZERO) < 10)
        are_plain &= (y == _DOT) | (np.uint8(y - _ZERO) < 10)
    return are_plain


@kernel
def split(text: IntArray, samples: int, chosen: IntArray, sites: IntArray, codes: IntArray) -> int:
    """Copy each line's first eight columns to `sites`, and fill codes[line, chosen sample] as
    htslib would. Returns the bytes copied; or 0 if any line is of another form.
    """
    at = copied = line = 0
    while at < len(text):
        tabs = 0
        while tabs < 8 and at < len(text) and text[at] not in (0, _NEWLINE):
            sites[copied], tabs = text[at], tabs + (text[at] == _TAB)
            at, copied = at + 1, copied + 1
        end = at + 2 + 4 * samples
        if end >= len(text) or (text[at], text[at + 1], text[end]) != (_G, _T, _NEWLINE):
            return 0
        calls = text[at + 2 : end]
        if not _are_plain(calls):
            return 0
        for i in range(len(chosen)):
            call = uint64(4 * chosen[i])
            x, between, y = (
                calls[call + uint64(1)],
                calls[call + uint64(2)],
                calls[call + uint64(3)],
            )
            codes[line, i, 0] = max(x + 1 - _ZERO, 0) << 1
            codes[line, i, 1] = max(y + 1 - _ZERO, 0) << 1 | (between == _BAR)
        sites[copied - 1], at, line = _NEWLINE, end + 1, line + 1
    return copied
