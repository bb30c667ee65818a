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
    """Deme sizes that are typically 1.5 times too high or too low, in patches of this radius.

    Coalescence goes as 1 / density, so the truth is the harmonic mean, which is kept at DEME.
    """
    if not patch_cells:
        return np.full((WIDTH, WIDTH), DEME)
    field = gaussian_filter(rng.normal(size=(WIDTH, WIDTH)), patch_cells, mode="wrap")
    relative = np.exp(0.4 * field / field.std())
    return np.round(DEME * relative * np.mean(1 / relative)).astype(int)


def replicate(cells, patch_cells, seed):
    rng = np.random.default_rng([seed, patch_cells])
    demes = sizes(patch_cells, rng)
    samples, segments = landscapes.simulate(
        cells, demes, sigma=SIGMA, cell_km=CELL_KM, chromosomes_cm=CHROMOSOMES.values(), rng=rng
    )
    return ibd.fit(ibd.stats(segments, samples=samples, chromosomes=CHROMOSOMES), model="constant")


def run(replicates=300):
    for design, cells in DESIGNS.items():
        for patch_cells, landscape in enumerate(("even", "patchy")):
            fits = [replicate(cells, patch_cells, seed) for seed in range(replicates)]
            for name, truth in (("sigma", SIGMA), ("density", DEME / CELL_KM**2)):
                covered = [covers(fit, name, truth) for fit in fits]
                yield coverage(f"{name}, {design}, {landscape}", covered, 0.92, 0.98)
