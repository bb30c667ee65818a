"""Shared segments on a torus of demes, traced back through a pedigree. It uses no theory."""

import numba
import numpy as np
import pandas as pd


@numba.njit(cache=True)
def _trace(homes, sizes, spread, ends, shortest, rng):
    """A piece is part of one sampled genome, now in the ancestral genome `keys[piece]`."""
    width, most = len(sizes), sizes.max()
    room = 2 * len(homes) * (int(ends[-1] / shortest) + 1)
    keys, pieces, count = np.empty(room, np.int64), np.empty((room, 4)), 0
    for genome in range(2 * len(homes)):
        for c in range(len(ends) - 1):
            keys[count] = -1 - genome
            pieces[count] = float(genome), float(c), ends[c], ends[c + 1]
            count += 1
    found = [(0.0, 0.0, 0.0, 0.0, 0.0)][:0]
    order = np.arange(count)
    while count:
        new_keys, new, came_from = np.empty_like(keys), np.empty_like(pieces), np.empty_like(keys)
        count, last, parent, cuts = 0, np.int64(2**62), 0, np.empty(0)
        strands = np.empty(0, np.int64)
        for i in order:
            if keys[i] != last:  # one meiosis made this genome
                last = keys[i]
                deme = homes[(-1 - last) // 2] if last < 0 else last // 2 // most
                x = (deme // width + round(rng.normal(0, spread))) % width
                y = (deme % width + round(rng.normal(0, spread))) % width
                parent = (x * width + y) * most + int(rng.random() * sizes[x, y])
                cuts = np.cumsum(rng.standard_exponential(int(ends[-1] / 50) + 30)) * 100
                strands = (rng.random(len(ends)) < 0.5).astype(np.int64)
            genome, c, start, end = pieces[i]
            k = np.searchsorted(cuts, start, side="right")
            while start < end:
                stop = min(cuts[k], end)
                if stop - start >= shortest:
                    new_keys[count] = 2 * parent + (strands[int(c)] + k) % 2
                    came_from[count] = last
                    new[count] = genome, c, start, stop
                    count += 1
                start, k = stop, k + 1
        keys, pieces, order = new_keys, new, np.argsort(new_keys[:count])
        for p in range(count):
            i, q = order[p], p + 1
            while q < count and keys[order[q]] == keys[i]:
                j, q = order[q], q + 1
                start, stop = max(pieces[i, 2], pieces[j, 2]), min(pieces[i, 3], pieces[j, 3])
                if came_from[i] != came_from[j] and stop - start >= shortest:
                    found.append((pieces[i, 0], pieces[j, 0], pieces[i, 1], start, stop))
    return found


def simulate(cells, sizes, *, sigma, cell_km, chromosomes_cm, rng):
    """Samples at `cells` [sample, 2] of a square torus with sizes[x, y] diploids in each deme.

    Returns the sample table, and the segments of 4 cM or more in hap-ibd's columns.
    """
    ends = np.cumsum([0.0, *chromosomes_cm])
    spread = np.sqrt((sigma / cell_km) ** 2 - 1 / 12)  # rounding to a deme adds the 1/12
    homes = cells[:, 0] * len(sizes) + cells[:, 1]
    first, second, chromosome, start, stop = np.array(
        _trace(homes, sizes, spread, ends, 4.0, rng)
    ).T
    first, second, chromosome = (x.astype(int) for x in (first, second, chromosome))
    ids = np.array([f"s{i:03}" for i in range(len(cells))])
    segments = {
        "id1": ids[first // 2],
        "hap1": first % 2 + 1,
        "id2": ids[second // 2],
        "hap2": second % 2 + 1,
        "chrom": chromosome + 1,
        "start": (1e6 * (start - ends[chromosome])).astype(int) + 1,
        "end": (1e6 * (stop - ends[chromosome])).astype(int),
        "length_cm": (stop - start).round(3),
    }
    samples = {"id": ids, "x": cell_km * cells[:, 0], "y": cell_km * cells[:, 1]}
    return pd.DataFrame(samples), pd.DataFrame(segments)


def grid(side, step):
    return step * np.indices((side, side)).reshape(2, -1).T
