import itertools as it
import math

import mpmath
import numpy as np
from scipy.integrate import quad


def longer_than(length_cm, r, sigma, density, beta, chromosome_cm):
    """Ringbauer et al.'s closed form, with edge effects, for r > 0."""
    length, genome = mpmath.mpf(length_cm) / 100, mpmath.mpf(chromosome_cm) / 100
    if length > genome:
        return 0

    def integral(nu):
        bessel = mpmath.besselk(nu, mpmath.sqrt(2 * length) * r / sigma)
        return 2 * (r / (sigma * mpmath.sqrt(8 * length))) ** nu * bessel

    total = 2 * (genome - length) * integral(1 + beta) + integral(beta)
    return total / (8 * mpmath.pi * density * sigma**2)


def called_density(y, x):
    """Ralph & Coop's chance, per cM, that a segment of x cM is called as y cM."""
    power = 1 - 1 / (1 + 0.0772355 * x**2 * math.exp(0.5423082 * x))
    u = max(x - 1, 0)
    short = 0.3419458 * (1 - 1 / (1 + 0.5066205 * u * math.exp(0.6761991 * u)))
    if y < x:
        d = min(12, 0.4009342 + 1 / (0.1816122 * x))
        return power * short * d * math.exp(-d * (x - y)) / (1 - math.exp(-d * (x - 1)))
    return power * (1 - short) * 1.399283 * math.exp(-1.399283 * (y - max(x, 1)))


def called_in_bin(t, low, high, chromosome_cm, shortest):
    """Segments of age t that fastIBD calls within a bin, by nested quadrature."""

    def chance(x):
        return quad(called_density, low, high, (x,), points=[x] if low < x < high else None)[0]

    def true(x):
        return (4 * t + 4 * (chromosome_cm - x) / 100 * t**2) * math.exp(-2 * x / 100 * t) / 100

    inner = quad(lambda x: true(x) * chance(x), shortest, chromosome_cm, points=[1, low, high])[0]
    return inner + math.exp(-2 * chromosome_cm / 100 * t) * chance(chromosome_cm)


def distance(a, b, geographic):
    if not geographic:
        return math.dist(a, b)
    (lat1, lon1), (lat2, lon2) = np.radians([a, b])
    h = math.sin((lat2 - lat1) / 2) ** 2
    h += math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0088 * math.asin(math.sqrt(h))


def all_distances(coordinates, geographic):
    return [distance(a, b, geographic) for a, b in it.combinations(coordinates, 2)]


def by_ages(history, r, low, high, chromosome_cm, ends=2):
    """Segments in a length bin, by nested quadrature over age and length, for any history."""

    def at_age(t):
        variance, density = (f(np.array([t]))[0] for f in (history.variance_at, history.density_at))
        chance = math.exp(-(r**2) / 4 / variance) / (8 * math.pi * variance * density)
        genome, top = chromosome_cm / 100, min(high, chromosome_cm) / 100
        segments = quad(
            lambda x: (2 * ends * t + 4 * (genome - x) * t * t) * math.exp(-2 * x * t),
            low / 100,
            top,
        )[0]
        return chance * (
            segments + (ends == 2 and high > chromosome_cm) * math.exp(-2 * genome * t)
        )

    return quad(at_age, 1e-3, 2000, points=[1, 10, 100, *history.breaks], limit=200, epsabs=0)[0]


def reflected(a, b, size, variance):
    """The density of two lineages' meeting in a rectangle, by its cosine series."""
    k = np.arange(1, 400)[:, None] * np.pi / size
    return np.prod(
        (1 + 2 * (np.exp(-(k**2) * variance) * np.cos(k * a) * np.cos(k * b)).sum(axis=0)) / size
    )


def one_generation(chromosome_cm, size, rng):
    """Lengths shared by two genomes with parents among `size` diploids, marker by marker."""
    markers = int(10 * chromosome_cm)
    sources = [
        2 * rng.integers(size) + (rng.integers(2) + np.cumsum(rng.random(markers) < 1e-3)) % 2
        for _ in range(2)
    ]
    runs = it.groupby(zip(*sources))
    return [len(list(run)) / 10 for (a, b), run in runs if a == b]


def noise_of_cells(ends, cell, observed, expected):
    """The covariance of cells' totals from every two pairs that share a sample, and the variance
    from each pair alone. Each pair lies in one cell.
    """
    seen, due = np.bincount(cell, observed), np.bincount(cell, expected)
    shares = expected / due[cell]
    terms = observed - shares * seen[cell]
    products, overlap = np.zeros((2, len(due), len(due)))
    for p, q in it.product(range(len(ends)), repeat=2):
        if set(ends[p]) & set(ends[q]):
            products[cell[p], cell[q]] += terms[p] * terms[q]
            overlap[cell[p], cell[q]] += shares[p] * shares[q]
    return products / (1 - overlap), np.bincount(cell, terms**2)


def runs_without_opposite_homozygotes(copies, cm, fewest, shortest_cm):
    """Rows (sample, later sample, from cM, to cM), from copies[site, sample] or -1 if missing."""
    found = []
    for a in range(copies.shape[1]):
        for b in range(a + 1, copies.shape[1]):
            sites = [i for i, x in enumerate(copies[:, [a, b]].tolist()) if sorted(x) == [0, 2]]
            words = [i // 64 for i in sites]
            stops = [i for i in sites if words.count(i // 64) >= fewest]
            for i, j in zip([None, *stops], [*stops, None]):
                start, end = cm[0 if i is None else i], cm[-1 if j is None else j]
                if end - start >= shortest_cm:
                    found.append((a, b, start - cm[0], end - cm[0]))
    return np.reshape(found, (-1, 4))


def surely_shared_words(a, b, rate, least):
    """Rows (evidence, sites, mismatches) of 64 sites each, from two samples' copies or -1."""
    sites = [((x >= 0) & (y >= 0)).sum() for x, y in zip(a.reshape(-1, 64), b.reshape(-1, 64))]
    mismatches = ((a + b == 2) & (a != 1) & (b >= 0) & (a >= 0)).reshape(-1, 64).sum(axis=1)
    short, found = rate * np.array(sites) - mismatches, []
    for i in range(len(short)):
        left = max(short[j:i].sum() for j in range(i + 1))
        right = max(short[i + 1 : j + 1].sum() for j in range(i, len(short)))
        if min(left, right) >= least:
            found.append((min(left, right), sites[i], mismatches[i]))
    return np.array(found)
