"""The paper's data by pair of countries, and its bootstrap redone without coalscope's fit."""

import numpy as np
from scipy.optimize import fmin

from coalscope import ibd
from coalscope.ibd.calling import error_model
from coalscope.ibd.fitting import geography
from verification import OUTSIDE


def stats():
    files = [OUTSIDE / "popres" / x for x in ("segments.tsv.gz", "samples.tsv", "chromosomes.tsv")]
    return ibd.stats(files[0], samples=files[1], chromosomes=files[2])


def by_countries(stats):
    """For each pair of countries: its distance, pairs of samples, and segments by length."""
    places, edges = geography.pairs_of(stats.coordinates, True), stats.length_edges_cm
    links, link = np.arange(len(places.links) + 1), places.locate(stats.ends)[0]
    counts = np.histogram2d(link, stats.length_cm, [links, edges])[0]
    apart = places.links[:, 0] != places.links[:, 1]
    distances = places.distances_km[places.pairs.argmax(axis=1)]
    return distances[apart, None], places.pairs.sum(axis=1)[apart, None], counts[apart]


def bootstrap(stats, replicates, rng):
    """The power law's refits as the authors' code makes them: true lengths at the middles of
    0.1 cM bins, pairs of countries drawn anew, and Nelder-Mead from the estimate.
    """
    (r, pairs, counts), edges = by_countries(stats), stats.length_edges_cm
    caller, true_cm, genome = (
        error_model.FastIbd(0),
        np.arange(0.05, 30.1, 0.1),
        stats.lengths_cm / 100,
    )
    t, length = np.exp(np.arange(-3, 10.5, 0.25)), true_cm[:, None] / 100
    per_morgan = 4 * t * (len(genome) + (genome.sum() - len(genome) * length) * t)
    true = 0.001 * per_morgan * np.exp(-2 * length * t) * 0.25 * t
    called = true.T @ -np.diff(caller.longer_than(true_cm[:, None], edges))
    false = 3587 * caller.false_positives(edges)

    def cost(x, times):
        density, sigma, beta = x
        if min(density, sigma) <= 0:
            return np.inf
        chance = np.exp(-(r**2) / (4 * t * sigma**2)) / (8 * np.pi * t * sigma**2 * density)
        rates = 4 * (chance * t**beta @ called + false)
        return times @ (pairs * rates - counts * np.log(rates)).sum(axis=1) / len(r)

    estimate = fmin(cost, [1, 60, 1], (np.ones(len(r)),), disp=False)
    draws = rng.multinomial(len(r), np.full(len(r), 1 / len(r)), replicates)
    refits = [fmin(cost, estimate, (times,), maxfun=5000, disp=False) for times in draws]
    return dict(zip(("density", "sigma", "beta"), np.transpose(refits)))
