"""Do the default intervals hold the truth, on an even landscape and on a patchy one?"""

import numpy as np
from scipy.ndimage import gaussian_filter

from coalscope import ibd
from verification import coverage, covers, landscapes

SIGMA, CELL_KM, WIDTH, DEME = 10.0, 10.0, 160, 20
CHROMOSOMES = {str(i): cm for i, cm in enumerate([180, 160, 150, 140, 120, 100], 1)}
DESIGNS = {
    "144 samples on a grid": landscapes.grid(12, 2),
    "12 places of 12 samples": np.repeat(np.random.default_rng(1).integers(0, 24, (12, 2)), 12, 0),
}


def sizes(patch_cells, rng):
    """Deme sizes that are typically 1.5 times too high or too low, in patches of this radius."""
    if not patch_cells:
        return np.full((WIDTH, WIDTH), DEME)
    field = gaussian_filter(rng.normal(size=(WIDTH, WIDTH)), patch_cells, mode="wrap")
    relative = np.exp(0.4 * field / field.std())
    return np.round(DEME * relative * np.mean(1 / relative)).astype(int)


def replicate(cells, patch_cells, seed):
    """A fit, and the true density: a harmonic mean, since coalescence goes as 1 / density.

    Where patches are broader than the places, that is the mean over the sampled area.
    """
    rng = np.random.default_rng([seed, patch_cells])
    demes = sizes(patch_cells, rng)
    samples, segments = landscapes.simulate(
        cells, demes, sigma=SIGMA, cell_km=CELL_KM, chromosomes_cm=CHROMOSOMES.values(), rng=rng
    )
    fit = ibd.fit(ibd.stats(segments, samples=samples, chromosomes=CHROMOSOMES), model="constant")
    sampled = np.zeros(demes.shape)
    np.add.at(sampled, tuple(cells.T), 1)
    weights = gaussian_filter(sampled, 3, mode="wrap") ** 2 if patch_cells > 1 else None
    return fit, 1 / np.average(1 / demes, weights=weights) / CELL_KM**2


def run(replicates=300):
    for design, cells in DESIGNS.items():
        for patch_cells, landscape in enumerate(("even", "small patches", "broad patches")):
            fits = [replicate(cells, patch_cells, seed) for seed in range(replicates)]
            label, high = f"{design}, {landscape}", 1 if patch_cells > 1 else 0.98
            yield coverage(
                f"sigma, {label}", [covers(f, "sigma", SIGMA) for f, _ in fits], 0.92, 0.98
            )
            yield coverage(
                f"density, {label}", [covers(f, "density", d) for f, d in fits], 0.92, high
            )
