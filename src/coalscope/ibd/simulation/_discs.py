"""Pieces of sampled genomes, traced back through the events of a disc process.

A piece is a row (sampled genome, start, end), in cM along all the chromosomes laid end to end.
Pieces shorter than the shortest segment of interest are forgotten, so the tracing ends by itself.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel

Found = list[tuple[float, float, float, float]]  # two sampled genomes, start, end

_MOST_CELLS = 256  # along a side


@inlined
def _meiosis(
    bounds: FloatArray, low: float, high: float, rng: np.random.Generator, cuts: FloatArray
) -> int:
    """Fill `cuts` with where the parental strand switches between low and high, and last high."""
    count = 0
    for c in range(len(bounds) - 1):
        x, end = max(bounds[c], low), min(bounds[c + 1], high)
        if x < end and rng.random() < 0.5:
            x += 100 * rng.standard_exponential()
        while x < end and count < len(cuts) - 1:
            cuts[count] = x
            count += 1
            x += 100 * rng.standard_exponential()
    cuts[count] = high
    return count + 1


@kernel
def _note_overlap(pieces: FloatArray, i: int, j: int, shortest: float, found: Found) -> None:
    start, end = max(pieces[i, 1], pieces[j, 1]), min(pieces[i, 2], pieces[j, 2])
    if end - start >= shortest:
        found.append((pieces[i, 0], pieces[j, 0], start, end))


@kernel
def _move(
    at: FloatArray, i: int, axis: int, centre: float, step: float, width: float, wraps: bool
) -> None:
    x = (centre + step) % (width if wraps else 2 * width)
    at[i, axis] = min(x, 2 * width - x)


@kernel
def _cell(at: FloatArray, i: int, side: int, width: float) -> int:
    east, north = int(at[i, 0] / width * side), int(at[i, 1] / width * side)
    return min(east, side - 1) * side + min(north, side - 1)


@inlined
def _hit(
    chosen: int,
    centre: FloatArray,
    impact: float,
    square: tuple[int, float, bool, float],
    at: FloatArray,
    members: IntArray,
    crowds: IntArray,
    rng: np.random.Generator,
    hit: IntArray,
) -> int:
    """Fill `hit` with the `chosen` lineage and the others that its event hits, and count them."""
    side, width, wraps, radius = square
    hit[0], hits, home = chosen, 1, _cell(centre, 0, side, width)
    # Few of the lineages nearby are hit, so go straight from one of those to the next.
    gap = -1 / np.log1p(-impact)
    skip = np.floor(gap * rng.standard_exponential())
    for near in range(9):
        cell = (home // side + near // 3 - 1) % side * side + (home + near % 3 - 1) % side
        while skip < crowds[cell]:
            i = members[cell, int(skip)]
            dx, dy = abs(at[i, 0] - centre[0, 0]), abs(at[i, 1] - centre[0, 1])
            if wraps:
                dx, dy = min(dx, width - dx), min(dy, width - dy)
            if i != chosen and dx * dx + dy * dy < radius**2:
                hit[hits] = i
                hits += 1
            skip += 1 + np.floor(gap * rng.standard_exponential())
        skip -= crowds[cell]
    return hits


@inlined
def _inherit(
    i: int,
    parents: tuple[int, int],
    lists: tuple[FloatArray, IntArray, IntArray],
    spare: int,
    bounds: FloatArray,
    shortest: float,
    rng: np.random.Generator,
    cuts: FloatArray,
    found: Found,
) -> int:
    """Share lineage i's pieces between the parents, and note where they meet earlier ones.

    `spare` is the first of the unused pieces, and the new first one is returned.
    """
    pieces, next_piece, first_piece = lists
    low, high, p = np.inf, 0.0, first_piece[i]
    while p >= 0:
        low, high, p = min(low, pieces[p, 1]), max(high, pieces[p, 2]), next_piece[p]
    last = _meiosis(bounds, low, high, rng, cuts)
    earlier = first_piece[parents[0]], first_piece[parents[1]]
    while first_piece[i] >= 0:
        p = first_piece[i]
        genome, start, end = pieces[p, 0], pieces[p, 1], pieces[p, 2]
        first_piece[i], next_piece[p], spare = next_piece[p], spare, p
        for k in range(last):
            stop = min(cuts[k], end)
            if stop - start >= shortest:
                new, spare, parent = spare, next_piece[spare], parents[k % 2]
                pieces[new, 0], pieces[new, 1], pieces[new, 2] = genome, start, stop
                next_piece[new], first_piece[parent] = first_piece[parent], new
                other = earlier[k % 2]
                while other >= 0:
                    _note_overlap(pieces, new, other, shortest, found)
                    other = next_piece[other]
            start = max(start, stop)
    return spare


@kernel
def fleming_viot(
    homes: FloatArray,
    bounds: FloatArray,
    width: float,
    wraps: bool,
    radius: float,
    impacts: FloatArray,
    shortest: float,
    room: int,
    rng: np.random.Generator,
) -> Found:
    """The disc process with two parents, for len(impacts) generations. Each of the sampled genomes
    at `homes` is hit by an event once a generation, and there are never over `room` pieces.

    An event is centred near a random lineage, and kept with chance 1 / (lineages hit), since any
    of those could have proposed it. Each lineage's pieces are a linked list.
    """
    found, cuts = [(0.0, 0.0, 0.0, 0.0)][:0], np.empty(int(bounds[-1] / 50) + len(bounds) + 60)
    side = min(max(int(width / radius), 3), _MOST_CELLS)
    pieces, next_piece = np.empty((room, 3)), np.arange(1, room + 1)
    at, first_piece = np.empty((room + 2, 2)), np.full(room + 2, -1)
    crowds, members = np.zeros(side * side, np.int64), np.empty((side * side, 8), np.int32)
    seat = np.empty(room + 2, np.int64)  # of each lineage, among its cell's members
    alive, place = np.arange(room + 2), np.arange(room + 2)  # the first `count` are in use
    hit, centre = np.empty(room, np.int64), np.empty((1, 2))
    square, lists = (side, width, wraps, radius), (pieces, next_piece, first_piece)
    count, spare = len(homes), 0
    for i in range(count):
        at[i, 0], at[i, 1] = homes[i, 0], homes[i, 1]
        members = _seated(members, crowds, seat, _cell(at, i, side, width), i)
        for c in range(len(bounds) - 1):
            pieces[spare, 0], pieces[spare, 1], pieces[spare, 2] = i, bounds[c], bounds[c + 1]
            next_piece[spare], first_piece[i] = first_piece[i], spare
            spare += 1
    t = rng.standard_exponential() / count
    while t < len(impacts):
        chosen = alive[int(rng.random() * count)]
        reach, angle = radius * np.sqrt(rng.random()), 2 * np.pi * rng.random()
        _move(centre, 0, 0, at[chosen, 0], reach * np.cos(angle), width, wraps)
        _move(centre, 0, 1, at[chosen, 1], reach * np.sin(angle), width, wraps)
        hits = _hit(chosen, centre, impacts[int(t)], square, at, members, crowds, rng, hit)
        if rng.random() * hits < 1:
            parents = alive[count], alive[count + 1]
            count += 2
            for i in hit[:hits]:
                spare = _inherit(i, parents, lists, spare, bounds, shortest, rng, cuts, found)
                cell = _cell(at, i, side, width)
                crowds[cell] -= 1
                members[cell, seat[i]] = moved = members[cell, crowds[cell]]
                seat[moved] = seat[i]
                count = _retire(alive, place, count, i)
            for i in parents:
                if first_piece[i] < 0:
                    count = _retire(alive, place, count, i)
                    continue
                reach, angle = radius * np.sqrt(rng.random()), 2 * np.pi * rng.random()
                _move(at, i, 0, centre[0, 0], reach * np.cos(angle), width, wraps)
                _move(at, i, 1, centre[0, 1], reach * np.sin(angle), width, wraps)
                members = _seated(members, crowds, seat, _cell(at, i, side, width), i)
        t += rng.standard_exponential() / count if count else np.inf
    return found


@kernel
def _seated(members: IntArray, crowds: IntArray, seat: IntArray, cell: int, i: int) -> IntArray:
    """`members[cell, seat]` with lineage i added, and more seats if it had none left."""
    if crowds[cell] == members.shape[1]:
        old, members = members, np.empty((len(members), 2 * members.shape[1]), np.int32)
        for other in range(len(old)):
            for k in range(crowds[other]):
                members[other, k] = old[other, k]
    members[cell, crowds[cell]], seat[i] = i, crowds[cell]
    crowds[cell] += 1
    return members


@kernel
def _retire(alive: IntArray, place: IntArray, count: int, i: int) -> int:
    """Swap lineage i out of the first `count` of `alive`, and return their new number."""
    last = alive[count - 1]
    alive[place[i]], alive[count - 1] = last, i
    place[last], place[i] = place[i], count - 1
    return count - 1
