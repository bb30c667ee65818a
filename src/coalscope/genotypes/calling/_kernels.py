"""Kernels that change calls, and that count the heterozygotes at pairs of sites."""

import numpy as np
from numba import uint64

from coalscope.core._hashing import mixed
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.compiling import kernel

ERROR_READS = 10  # an allele with fewer than one read in so many is a sequencing error
_SALT = 0x9E3779B97F4A7C15  # makes these draws independent of those in `sfs stats`


@kernel
def call_again(
    alleles: IntArray, unphased: BoolArray, reads: IntArray, depth: IntArray, fewest: int
) -> int:
    """In place, show each allele of a diploid call only if it has the `fewest` reads.

    A call is made missing, and counted, if it is so shallow that neither allele might have them.
    """
    dropped = 0
    for s in range(len(alleles)):
        for i in range(depth.shape[1]):
            first, second = alleles[s, 2 * i], alleles[s, 2 * i + 1]
            zeros, ones = np.int64(reads[s, i, 0]), np.int64(reads[s, i, 1])
            is_known = zeros >= 0 and ones >= 0
            total = zeros + ones if is_known else np.int64(depth[s, i])
            if first < 0 or second < 0 or total < 0:
                continue
            if total < 2 * fewest - 1:
                alleles[s, 2 * i] = alleles[s, 2 * i + 1] = -1
                dropped += 1
            elif is_known:
                needed = max(int(fewest), int(-(-total // ERROR_READS)))
                low, high = np.int8(zeros < needed), np.int8(ones >= needed)
                if low + high != first + second:
                    alleles[s, 2 * i], alleles[s, 2 * i + 1] = low, high
                    unphased[s] |= low != high
    return dropped


@kernel
def thin(alleles: IntArray, shares: FloatArray, seeds: IntArray) -> int:
    """In place, drop and count a share of each sample's heterozygotes; if negative, homozygotes."""
    dropped = 0
    for s in range(len(alleles)):
        seed = mixed(seeds[s] ^ uint64(_SALT))
        for i in range(len(shares)):
            first, second = alleles[s, 2 * i], alleles[s, 2 * i + 1]
            chance = shares[i] if first != second else -shares[i]
            if (
                chance > 0
                and min(first, second) >= 0
                and mixed(seed + uint64(i)) < chance * 2.0**64
            ):
                alleles[s, 2 * i] = alleles[s, 2 * i + 1] = -1
                dropped += 1
    return dropped


@kernel
def add_pairs(calls: IntArray, left: IntArray, right: IntArray, out: FloatArray) -> None:
    """Add to out[person] the terms of `homozygosity.Terms`, at pairs where that person is called.

    With u and v for 1 less the dosage at the two sites, m_pq is the sum of u^p v^q over people. The
    means a, b and c are those of u_i v_i u_j v_j, u_i v_i u_j v_k and u_i u_j v_k v_l.
    """
    for pair in range(len(left)):
        one, other = calls[left[pair]], calls[right[pair]]
        n = m10 = m01 = m20 = m02 = m11 = m21 = m12 = m22 = 0.0
        for i in range(len(one)):
            if one[i] <= 2 and other[i] <= 2:
                u, v = 1.0 - one[i], 1.0 - other[i]
                n, m10, m01, m20, m02 = n + 1, m10 + u, m01 + v, m20 + u * u, m02 + v * v
                m11, m21 = m11 + u * v, m21 + u * u * v
                m12, m22 = m12 + u * v * v, m22 + u * u * v * v
        if n < 4:
            continue
        twos, uu, vv, a = n * (n - 1), m10**2 - m20, m01**2 - m02, m11**2 - m22
        b = m11 * m10 * m01 - m21 * m01 - m12 * m10 - m11**2 + 2 * m22
        c = (uu * vv - 4 * b - 2 * a) / (twos * (n - 2) * (n - 3))
        uu, vv, a, b = uu / twos, vv / twos, a / twos, b / (twos * (n - 2))
        for i in range(len(one)):
            if one[i] <= 2 and other[i] <= 2:
                x, y = 1.0 * (one[i] == 1), 1.0 * (other[i] == 1)
                out[i, 0] += (x + y) / 2
                out[i, 1] += (2 - uu - vv) / 4
                out[i, 2] += x * y
                out[i, 3] += (1 - uu - vv + c) / 4
                out[i, 4] += (b - c) / 2
                out[i, 5] += (a - 2 * b + c) / 4
