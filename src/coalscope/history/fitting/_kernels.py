"""A Markov chain over histories that are a level and a few changes; see `changes.py`.

The chain moves among the changes' times and shapes. Their amounts are integrated out by Laplace's
method, and each kept history draws its own by refitting data and priors with fresh noise.
"""

import math

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.compiling import kernel

MOST = 12  # changes
STEP, EXPONENTIAL, POWER, PULSE = 0.36, 0.56, 0.68, 0.8  # cumulative chances of being proposed
# The rest are admixture. It is proposed more often than its prior has it, so that chains find it.
ADMIXTURE = 0.05
OLDEST_MIXING = 500  # generations, which long-range LD reaches; before that, those are steps too
MIXED, MIXED_DEVIATION = 0.6, 0.18  # the prior of the log of two sources' size over that of one
OFFSET = 2.0  # changes are uniform in log(generations + OFFSET)
AMOUNT, LEVEL = 1.5, 4.0  # prior deviations of a change in log size, and of the log size
NORMALS = MOST + 1


@kernel
def _half(change: FloatArray) -> float:
    """The ratio of a pulse's middle to its start, or that of a hump from admixture."""
    return math.exp(0.1 + 0.9 * change[2] if change[1] < PULSE else 0.25 + 1.5 * change[2])


@kernel
def _is_admixture(change: FloatArray) -> bool:
    start = (math.exp(change[0]) - OFFSET) / _half(change)
    return bool(change[1] >= PULSE and start < OLDEST_MIXING)


@kernel
def _log_prior(changes: FloatArray, k: int, odds: float) -> float:
    """Of so many changes, and of their kinds over the chances that they are proposed with."""
    total = 0.0
    for j in range(k):
        weight = (1 - ADMIXTURE) / PULSE if changes[j, 1] < PULSE else ADMIXTURE / (1 - PULSE)
        total += math.log(odds * weight)
    return total


@kernel
def _centre(changes: FloatArray, k: int, centres: FloatArray) -> None:
    """Of the amounts' priors. An admixture's shape is scaled so that its deviation is AMOUNT."""
    for j in range(k):
        centres[j + 1] = MIXED * AMOUNT / MIXED_DEVIATION if _is_admixture(changes[j]) else 0.0


@kernel
def shape(change: FloatArray, cells: FloatArray, found: FloatArray) -> None:
    """The share of a change (place, kind, breadth) that each cell (middle, width, place) has."""
    place, kind, breadth = change[0], change[1], change[2]
    time, end, span, scale = math.exp(place) - OFFSET, np.inf, 0.0, 1.0
    if STEP <= kind < EXPONENTIAL:
        span = 2 * time * min(1.5 * breadth, 1.0)
    elif POWER <= kind < PULSE or _is_admixture(change):
        time, end = time / _half(change), time * _half(change)
        scale = 1.0 if kind < PULSE else MIXED_DEVIATION / AMOUNT
    for c in range(len(found)):
        middle, width = cells[0, c], cells[1, c]
        if EXPONENTIAL <= kind < POWER:
            share = (cells[2, c] - place) / (0.5 + 4.5 * breadth)
        else:
            share = (middle - time) / max(span, width)
        ended = min(max((middle - end) / width, -0.5), 0.5)
        found[c] = scale * (min(max(share, -0.5), 0.5) - ended)


@kernel
def _misfit(
    rows: FloatArray,
    target: FloatArray,
    hazards: FloatArray,
    shapes: FloatArray,
    amounts: FloatArray,
    centres: FloatArray,
    work: FloatArray,
) -> float:
    """Minus the log posterior. `work` gets the log sizes, hazards, survival and residuals."""
    (cells, m), total = rows.shape, 0.0
    for c in range(cells):
        work[0, c] = 0
    for j in range(len(amounts)):
        amount = amounts[j]
        total += ((amount - centres[j]) / (AMOUNT if j else LEVEL)) ** 2
        for c in range(cells):
            work[0, c] += amount * shapes[j, c]
    for i in range(m):
        work[3, i] = target[i]
    survival = rate = 1.0
    for c in range(cells):
        if c == 0 or work[0, c] != work[0, c - 1]:
            rate = math.exp(-work[0, c])
        work[1, c] = hazard = hazards[c] * rate
        survival *= math.exp(-hazard)
        work[2, c] = coordinate = survival if c < cells - 1 else work[0, c]
        for i in range(m):
            work[3, i] -= rows[c, i] * coordinate
    for i in range(m):
        total += work[3, i] ** 2
    return total / 2


@kernel
def _slopes(rows: FloatArray, shapes: FloatArray, work: FloatArray, found: FloatArray) -> None:
    """Of the fitted values, [amount, row]."""
    cells, m = rows.shape
    for i in range(m):
        work[4, i] = 0
        for j in range(len(found)):
            found[j, i] = shapes[j, cells - 1] * rows[cells - 1, i]
    for c in range(cells - 2, -1, -1):
        survival = work[2, c]
        for i in range(m):
            work[4, i] += rows[c, i] * survival
        for j in range(len(found)):
            weight = shapes[j, c] * work[1, c]
            if weight != 0:
                for i in range(m):
                    found[j, i] += weight * work[4, i]


@kernel
def _newton(
    slopes: FloatArray, residuals: FloatArray, step: FloatArray, root: FloatArray
) -> tuple[float, float]:
    """Turn the prior's score `step` into the Gauss-Newton step, by Cholesky's method.

    Returns the gain that it promises, and half the log determinant of the information over the
    prior's.
    """
    (k, m), gain, volume = slopes.shape, 0.0, 0.0
    for a in range(k):
        deviation = AMOUNT if a else LEVEL
        for b in range(a + 1):
            total = deviation**-2 if a == b else 0.0
            for i in range(m):
                total += slopes[a, i] * slopes[b, i]
            for i in range(b):
                total -= root[a, i] * root[b, i]
            root[a, b] = math.sqrt(max(total, 1e-9)) if a == b else total / root[b, b]
        for i in range(m):
            step[a] += slopes[a, i] * residuals[i]
        for i in range(a):
            step[a] -= root[a, i] * step[i]
        step[a] /= root[a, a]
        gain += step[a] ** 2 / 2
        volume += math.log(root[a, a] * deviation)
    for a in range(k - 1, -1, -1):
        for i in range(a + 1, k):
            step[a] -= root[i, a] * step[i]
        step[a] /= root[a, a]
    return gain, volume


@kernel
def cost(
    rows: FloatArray,
    target: FloatArray,
    hazards: FloatArray,
    shapes: FloatArray,
    amounts: FloatArray,
    centres: FloatArray,
    work: FloatArray,
    hopeless: float,
) -> float:
    """Minus the log evidence for these shapes. `amounts` move to their best values."""
    k = len(amounts)
    slopes, root, step = np.empty((k, rows.shape[1])), np.empty((k, k)), np.empty(k)
    misfit, volume = _misfit(rows, target, hazards, shapes, amounts, centres, work), 0.0
    for _ in range(15):
        _slopes(rows, shapes, work, slopes)
        longest = 1.5
        for j in range(k):
            step[j] = (centres[j] - amounts[j]) / (AMOUNT if j else LEVEL) ** 2
        gain, volume = _newton(slopes, work[3], step, root)
        if gain < 0.03 or misfit - gain + volume > hopeless:
            break
        for j in range(k):
            longest = max(longest, abs(step[j]))
        length, taken, last = 1.5 / longest, 0.0, misfit
        while not (misfit < last or length < 1e-3):
            for j in range(k):
                amounts[j] += (length - taken) * step[j]
            misfit = _misfit(rows, target, hazards, shapes, amounts, centres, work)
            length, taken = length / 3, length
        if not misfit < last - 0.01:
            break
    return misfit + volume


@kernel
def _propose(
    changes: FloatArray, amounts: FloatArray, k: int, u: FloatArray, last: float
) -> tuple[int, int, int]:
    """A symmetric move. Returns the number of changes, or -1, and the range of those it altered."""
    first, j = math.log(OFFSET + 1), int(u[1] * k)
    jump = (2 * u[2] - 1) * 0.05 * 20 ** u[6]
    if u[0] < 0.2:  # a birth
        if k == MOST:
            return -1, 0, 0
        j, k = k, k + 1
        amounts[k] = 0
    elif k == 0:
        return -1, 0, 0
    elif u[0] < 0.4:  # a death
        for i in range(3):
            changes[j, i] = changes[k - 1, i]
        amounts[j + 1] = amounts[k]
        return k - 1, j, j + 1
    if u[0] < 0.45:
        changes[j, 0] = first + u[2] * (last - first)
    if u[0] < 0.6:
        amounts[j + 1] *= MIXED_DEVIATION / AMOUNT if _is_admixture(changes[j]) else 1.0
        changes[j, 1], changes[j, 2] = u[3], u[4]
        amounts[j + 1] /= MIXED_DEVIATION / AMOUNT if _is_admixture(changes[j]) else 1.0
    elif u[0] < 0.7:
        changes[j, 2] = (changes[j, 2] + jump / 2) % 1
    low, high = (0, k) if u[0] > 0.92 else (j, j + 1)
    for i in range(low, high):
        if u[0] > 0.45:
            changes[i, 0] += jump / (1 + (u[0] < 0.7) + (u[0] > 0.92))
        if not first <= changes[i, 0] <= last:
            return -1, 0, 0
    return k, low, high


@kernel
def run(
    rows: FloatArray,
    target: FloatArray,
    hazards: FloatArray,
    cells: FloatArray,
    odds: float,
    changes: FloatArray,
    amounts: FloatArray,
    k: int,
    uniforms: FloatArray,
    normals: FloatArray,
    draws: FloatArray,
) -> int:
    """Advance the chain (`changes`, `amounts`, `k`), and fill `draws` on the way.

    They are [draw, 2, cell]: the log sizes, and the part of them that is due to admixture.
    One more change is `odds` times as likely. `uniforms` are [draw, move, 7], and `normals`
    [draw, NORMALS + row].
    """
    count, m = rows.shape
    shapes, work = np.ones((MOST + 1, count)), np.empty((5, max(count, m)))
    centres, noisy = np.zeros(MOST + 1), np.empty(m)
    for j in range(k):
        shape(changes[j], cells, shapes[j + 1])
    _centre(changes, k, centres)
    now = cost(rows, target, hazards, shapes, amounts[: k + 1], centres, work, np.inf)
    for d in range(len(draws)):
        for move in range(uniforms.shape[1]):
            u, tried, moved = uniforms[d, move], changes.copy(), amounts.copy()
            n, low, high = _propose(tried, moved, k, u, cells[2, count - 1])
            if n < 0:
                continue
            for j in range(low, high):
                shape(tried[j], cells, shapes[j + 1])
            _centre(tried, n, centres)
            most = now - math.log(u[5]) + _log_prior(tried, n, odds) - _log_prior(changes, k, odds)
            new = cost(rows, target, hazards, shapes, moved[: n + 1], centres, work, most + 2)
            if new < most:
                now, k, amounts[0] = new, n, moved[0]
                for j in range(k):
                    amounts[j + 1] = moved[j + 1]
                    for i in range(3):
                        changes[j, i] = tried[j, i]
            else:
                for j in range(low, high):
                    shape(changes[j], cells, shapes[j + 1])
        _centre(changes, k, centres)
        pulled, drawn = centres.copy(), amounts[: k + 1].copy()
        for j in range(k + 1):
            pulled[j] += normals[d, j] * (AMOUNT if j else LEVEL)
        for i in range(m):
            noisy[i] = target[i] + normals[d, NORMALS + i]
        cost(rows, noisy, hazards, shapes, drawn, pulled, work, np.inf)
        for c in range(count):
            draws[d, 0, c], draws[d, 1, c] = work[0, c], 0
            for j in range(1, k + 1):
                draws[d, 1, c] += drawn[j] * shapes[j, c] * (centres[j] > 0)
    return k
