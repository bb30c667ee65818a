"""Pieces of sampled genomes, traced back through a pedigree on a grid of demes.

The pedigree is never stored. A genome's parent and crossovers are a hash of its name and its
generation, so any part of any chromosome can be traced alone, or again, and all agree.

A position x Morgans along a chromosome is held as exp(-x), which falls from 1. Crossovers are
then a running product of uniform numbers, and need no logarithm.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core._hashing import mixed
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel

Found = list[tuple[float, float, float, float]]  # two sampled genomes, start, end

GAUSSIAN, LAPLACE, UNIFORM, STEPPING_STONE, GRAPH = range(5)
# A genome's name holds its deme's east and north, its diploid there, and a bit for its strand.
EAST, NORTH = 46, 29
_MOST_DIPLOIDS = 2 ** (NORTH - 1)
ANCIENT = 2 ** (NORTH - 1)  # keeps an old sample's name apart from those of ancestors of its time


class Moves(NamedTuple):
    """A walk on a graph, whose demes are numbered by their east alone."""

    rates: FloatArray  # [deme]: of leaving it, per generation
    thresholds: FloatArray  # [step]: its deme, plus the chance of this step or an earlier one
    targets: IntArray  # [step]


NO_MOVES = Moves(np.empty(0), np.empty(0), np.empty(0, np.int64))


class Pedigree(NamedTuple):
    kernel: int
    side: int
    wraps: bool
    shape: FloatArray  # turns two independent steps into (east, north)
    patches: FloatArray  # [east, north]: what multiplies the size; may be empty
    sizes: FloatArray  # [generation]: diploids in a deme
    scales: FloatArray  # [generation]: of a step, in demes
    seeds: IntArray  # [generation]
    selfing: float
    moves: Moves = NO_MOVES


class Generation(NamedTuple):
    """Each genome that carries pieces has a linked list of them, which ends at -1."""

    genomes: IntArray  # [genome, (name, first piece)]
    pieces: IntArray  # [piece, (sampled genome, next piece, next piece from another child)]
    spans: FloatArray  # [piece, (start, end)]


@kernel
def _hashed(number: int) -> int:
    """One step of SplitMix64."""
    z = np.uint64(number) + np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed(z))  # type: ignore[return-value]


@kernel
def _uniform(number: int) -> float:
    """Within (0, 1), by the hash of a number."""
    return ((_hashed(number) >> 12) + 0.5) * 2.0**-52 + 0.5


@kernel
def _step(kind: int, scale: float, seed: int) -> tuple[float, float]:
    a, b = 2 * _uniform(seed) - 1, 2 * _uniform(seed + 1) - 1
    if kind == GAUSSIAN:  # Marsaglia's polar method
        while a * a + b * b >= 1:
            seed += 2
            a, b = 2 * _uniform(seed) - 1, 2 * _uniform(seed + 1) - 1
        scale *= np.sqrt(-2 * np.log(a * a + b * b) / (a * a + b * b))
    elif kind == LAPLACE:
        a, b = np.copysign(np.log(abs(a)), a), np.copysign(np.log(abs(b)), b)
    elif kind == STEPPING_STONE:
        way = np.sign(b) * (abs(b) < 2 * scale**2)
        return (way, 0.0) if a > 0 else (0.0, way)
    return scale * a, scale * b


@kernel
def _walked(moves: Moves, deme: int, seed: int) -> int:
    """Where a walk in continuous time stands after one generation."""
    rates, thresholds, targets = moves
    left, wait = 1.0, -np.log(_uniform(seed))
    while wait < left * rates[deme]:
        left -= wait / rates[deme]
        step = int(np.searchsorted(thresholds, deme + _uniform(seed + 1)))
        deme, seed = targets[min(step, len(targets) - 1)], seed + 2
        wait = -np.log(_uniform(seed))
    return deme


@kernel
def _with_fraction(size: float) -> float:
    """Whole diploids and a fraction of one, of which two draws agree with chance 1 / `size`."""
    whole = max(np.floor(size), 1.0)
    rest = max(size - whole, 0.0)
    return whole + rest / (1 + np.sqrt(1 - (size - 1) * rest / whole))


@kernel
def _inside(deme: int, side: int, wraps: bool) -> int:
    if 0 <= deme < side:
        return deme
    deme %= side if wraps else 2 * side
    return min(deme, 2 * side - 1 - deme)


@kernel
def _parents(pedigree: Pedigree, t: int, genomes: IntArray) -> IntArray:
    """For each genome, the name of its parent's first, and the seed of its own meiosis."""
    kind, side, wraps, shape, patches, sizes, scales, seeds, selfing, moves = pedigree
    found = np.empty((len(genomes), 2), np.int64)
    for i in range(len(genomes)):
        name = genomes[i, 0]
        seed = own = _hashed(name ^ seeds[t])
        if selfing > 0:
            both = _hashed(name & -2 ^ seeds[t])  # a selfed diploid's two genomes have one parent
            seed = both if _uniform(both - 2) < selfing else own
        east, north = name >> EAST, name >> NORTH & 2 ** (EAST - NORTH) - 1
        if kind == GRAPH:
            east = _walked(moves, east, seed + 1)
        else:
            a, b = _step(kind, scales[t], seed + 1)
            east = _inside(east + round(a * shape[0, 0] + b * shape[1, 0]), side, wraps)
            north = _inside(north + round(a * shape[0, 1] + b * shape[1, 1]), side, wraps)
        size = sizes[t] * (patches[east, north] if patches.size else 1.0)
        diploid = int(_uniform(seed) * min(_with_fraction(size), _MOST_DIPLOIDS))
        found[i, 0], found[i, 1] = east << EAST | north << NORTH | diploid << 1, own - 1
    return found


@kernel
def _inherit(
    children: Generation, parents: IntArray, chromosome: int, shortest: float, out: Generation
) -> tuple[int, int]:
    """Share each child's pieces between its parent's genomes. Returns the numbers of those genomes
    and of their pieces, or -1 for want of room.
    """
    (genomes, pieces, spans), made, filled = out, 0, 0
    child_genomes, child_pieces, child_spans = children
    mask = 2 ** int(np.log2(len(parents)) + 3) - 1
    table = np.full(mask + 1, -1, np.int32)  # finds a genome by the hash of its name
    for child in range(len(parents)):
        piece = child_genomes[child, 1]
        own = filled
        meiosis = _hashed(parents[child, 1] - chromosome)
        while piece >= 0:
            start, end, draw, cut = child_spans[piece, 0], child_spans[piece, 1], meiosis, 1.0
            while cut >= end:
                start, draw = min(start, cut), draw + 1
                cut *= _uniform(draw)
                stop = max(cut, end)
                if cut >= start or stop > start * shortest:
                    continue
                if filled == len(pieces):
                    return -1, -1
                name = parents[child, 0] | draw & 1  # the strand switches at each cut
                slot = _hashed(name) & mask
                while table[slot] >= 0 and genomes[table[slot], 0] != name:
                    slot = slot + 1 & mask
                if table[slot] < 0:
                    table[slot], genomes[made, 0], genomes[made, 1] = made, name, -1
                    made += 1
                after, genomes[table[slot], 1] = genomes[table[slot], 1], filled
                pieces[filled, 0], pieces[filled, 1] = child_pieces[piece, 0], after
                pieces[filled, 2] = pieces[after, 2] if after >= own else after
                spans[filled, 0], spans[filled, 1] = start, stop
                filled += 1
            piece = child_pieces[piece, 1]
    return made, filled


@kernel
def _note_overlaps(pieces: IntArray, spans: FloatArray, shortest: float, found: Found) -> None:
    """Where pieces from different children meet in a genome, they make a segment."""
    for i in range(len(pieces)):
        j = pieces[i, 2]
        while j >= 0:
            start, end = min(spans[i, 0], spans[j, 0]), max(spans[i, 1], spans[j, 1])
            if end <= start * shortest:
                found.append((float(pieces[i, 0]), float(pieces[j, 0]), start, end))
            j = pieces[j, 1]


@kernel
def _rejoin(genomes: IntArray, pieces: IntArray, spans: FloatArray) -> None:
    """Under selfing, most pieces soon meet their neighbours again. As one, they cost less."""
    for i in genomes[:, 1]:
        while i >= 0:
            before, j = i, pieces[i, 1]
            while j >= 0:
                touches = spans[i, 1] == spans[j, 0] or spans[i, 0] == spans[j, 1]
                if touches and pieces[i, 0] == pieces[j, 0]:
                    spans[i] = max(spans[i, 0], spans[j, 0]), min(spans[i, 1], spans[j, 1])
                    pieces[before, 1] = pieces[j, 1]
                else:
                    before = j
                j = pieces[j, 1]
            i = pieces[i, 1]


@kernel
def empty(room: int) -> Generation:
    return Generation(
        np.empty((room, 2), np.int64), np.empty((room, 3), np.int32), np.empty((room, 2))
    )


@kernel
def trace(
    pedigree: Pedigree, chromosome: int, shortest: float, children: Generation, times: IntArray
) -> tuple[FloatArray, Generation]:
    """Segments [segment, (genome, genome, start, end)] from the ancestors at `times`, and the last
    of those ancestors.

    A piece is forgotten once its end over its start exceeds `shortest`.
    """
    count, filled = len(children.genomes), len(children.pieces)
    found, out = [(0.0, 0.0, 0.0, 0.0)], empty(filled)
    for t in times:
        if not count:
            break
        parents = _parents(pedigree, t, children.genomes[:count])
        count, filled = _inherit(children, parents, chromosome, shortest, out)
        while count < 0:
            out = empty(2 * max(len(out.pieces), len(children.pieces)))
            count, filled = _inherit(children, parents, chromosome, shortest, out)
        _note_overlaps(out.pieces[:filled], out.spans, shortest, found)
        if pedigree.selfing > 0:
            _rejoin(out.genomes[:count], out.pieces, out.spans)
        # The first children may have less room for genomes than for pieces.
        children, out = out, children if t > times[0] else empty(len(out.pieces))
    last = Generation(children.genomes[:count], children.pieces[:filled], children.spans[:filled])
    return np.array(found)[1:], last  # the first gave the list its type and the array its shape


def joined(
    ancestors: Generation, names: IntArray, genomes: IntArray, spans: FloatArray
) -> Generation:
    """`ancestors`, and some sampled genomes of one piece each."""
    none, firsts = np.full(len(names), -1), len(ancestors.pieces) + np.arange(len(names))
    return Generation(
        genomes=np.vstack([ancestors.genomes, np.column_stack([names, firsts])]),
        pieces=np.vstack(
            [ancestors.pieces, np.column_stack([genomes, none, none])], dtype=np.int32
        ),
        spans=np.vstack([ancestors.spans, spans]),
    )
