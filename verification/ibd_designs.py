"""Sampling designs and landscapes that played no part in choosing the intervals' constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from coalscope import ibd

SIGMA, SIDE, MARGIN = 4.0, 140, 50  # demes are sigma apart, and the last two count them


class Design(NamedTuple):
    positions: Callable  # in units of sigma, drawn anew for each data set
    neighbourhood: float
    chromosomes_cm: list
    habitat: str | None = None  # a fit refuses samples along a line until it is told

    @property
    def truth(self):
        return {"sigma": SIGMA, "density": self.neighbourhood / (4 * np.pi * SIGMA**2), "beta": 0}


def places(count, each, extent, scatter=0):
    def positions(rng):
        centres = rng.uniform(0, extent, (count, 2)).repeat(each, axis=0)
        return centres + rng.normal(0, scatter, centres.shape)

    return positions


def transect(rng):
    return np.column_stack([3 * np.arange(9), rng.uniform(0, 2, 9)]).repeat(10, axis=0)


DESIGNS = {
    "200 scattered samples": Design(places(200, 1, 40), 500, [100] * 12),
    "10 loose clumps of 10": Design(places(10, 10, 25, scatter=1), 100, [120] * 8),
    "6 places of 25": Design(places(6, 25, 20), 150, [60] * 20),
    "40 places of 4": Design(places(40, 4, 30), 1000, [200] * 5),
    "a transect of 9 places of 10": Design(transect, 250, [90] * 15, "plane"),
}
# The patches' width, in units of sigma, and the standard deviation of log density.
LANDSCAPES = {"even": None, "small strong patches": (0.5, 0.7), "wide patches": (2.5, 0.3)}


def patches(rng, width, strength, side=SIDE):
    """Coalescence goes as 1 / density, so the truth is the harmonic mean, which is kept at 1."""
    field = gaussian_filter(rng.normal(size=(side, side)), width, mode="wrap")
    relative = np.exp(strength * field / field.std())
    return relative * np.mean(1 / relative)


def simulated(design, landscape, seed, beta=0):
    rng = np.random.default_rng([seed, 2])
    return _on(design, design.positions(rng), landscape and patches(rng, *landscape), seed, beta)


def two_densities(design, seed):
    """The eastern half of the samples lives at twice the density of the western."""
    positions, relative = design.positions(np.random.default_rng([seed, 2])), np.ones((SIDE, SIDE))
    relative[round(np.median(positions[:, 0])) + MARGIN :] = 2
    return _on(design, positions, relative, seed, 0)


def _on(design, positions, relative, seed, beta):
    """With growth, the design's density is that of 25 generations ago."""
    return ibd.simulate(
        ibd.PowerLaw(sigma=SIGMA, density=design.truth["density"] * 25**beta, beta=beta),
        samples=SIGMA * (positions + MARGIN),
        width=SIGMA * SIDE,
        spacing=SIGMA,
        patches=relative,
        chromosomes_cm=design.chromosomes_cm,
        seed=seed,
    ).stats(jobs=1)
