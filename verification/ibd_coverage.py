"""Do the default intervals hold the truth, on an even landscape and on a patchy one?"""

import numpy as np
from scipy.ndimage import gaussian_filter

from coalscope import ibd
from verification import coverage, covers

TRUTH, CELL_KM, SIDE = {"sigma": 10.0, "density": 0.2}, 10.0, 160
DESIGNS = {
    "144 samples on a grid": 2 * np.indices((12, 12)).reshape(2, -1).T,
    "12 places of 12 samples": np.repeat(np.random.default_rng(1).integers(0, 24, (12, 2)), 12, 0),
}


def patches(rng):
    """Density that is typically 1.5 times too high or too low, over distances of a few sigma.

    Coalescence goes as 1 / density, so the truth is the harmonic mean, which is kept at 1.
    """
    field = gaussian_filter(rng.normal(size=(SIDE, SIDE)), 1, mode="wrap")
    relative = np.exp(0.4 * field / field.std())
    return relative * np.mean(1 / relative)


def replicate(cells, is_patchy, seed):
    made = ibd.simulate(
        ibd.PowerLaw(**TRUTH),
        samples=CELL_KM * (cells + 60.5),
        width=CELL_KM * SIDE,
        spacing=CELL_KM,
        patches=patches(np.random.default_rng([seed, 1])) if is_patchy else None,
        chromosomes_cm=[180, 160, 150, 140, 120, 100],
        seed=seed,
    )
    return ibd.fit(made.stats(), model="constant")


def run(replicates=300):
    for design, cells in DESIGNS.items():
        for is_patchy, landscape in enumerate(("even", "patchy")):
            fits = [replicate(cells, is_patchy, seed) for seed in range(replicates)]
            for name, truth in TRUTH.items():
                covered = [covers(fit, name, truth) for fit in fits]
                yield coverage(
                    f"{name}, {design}, {landscape}", covered, 0.92, 0.98 if is_patchy else 1
                )
