"""Each model beyond the paper, fitted to its own simulations: the mean of six fits must come near
the truth, within 10% of a size or a time, and 0.1 of an exponent or a stretch.
"""

import tempfile
from pathlib import Path

import numpy as np

from coalscope import ibd
from verification import Check


def hump(t, density=0.5, rise=2.0):
    return density * (1 + rise * np.exp(-t / 20))


# name: the model, the options of its fit, and the truth beside sigma = 5
CASES = {
    "exponential": ("exponential", {}, {"density": 3, "growth": 0.05, "growth_start": 35}),
    "epochs": (
        "epochs",
        {"fix": {"time_1": 15, "time_2": 40}},
        {"density": 2, "time_1": 15, "density_1": 0.5, "time_2": 40, "density_2": 1},
    ),
    "power-sum": (
        "power-sum",
        {"fix": {"beta": 0, "beta_2": 2}},
        {"density": 1.5, "beta": 0, "density_2": 1500, "beta_2": 2},
    ),
    "a function": (hump, {}, {"density": 0.5, "rise": 3}),
    "directional": (
        "constant",
        {"dispersal": "directional"},
        {"density": 1, "stretch_ew": 0.5, "stretch_ne": -0.3},
    ),
    "changing": (
        "constant",
        {"dispersal": "changing"},
        {"density": 1, "sigma_past": 2.5, "sigma_change": 20},
    ),
    "fastibd errors": ("constant", {"errors": "fastibd"}, {"density": 1}),
}
DESIGN = {"samples": 625, "extent": 150, "chromosomes_cm": [150] * 6}


def checks(label, fits, truth):
    for name, value in truth.items():
        if not fits[0].parameters[name].fixed:
            mean = np.mean([fit.parameters[name].estimate for fit in fits])
            reach = 0.1 if name.startswith(("stretch", "beta")) else 0.1 * value
            yield Check(f"{label}: {name}", mean, value - reach, value + reach)


def run():
    for label, (model, options, own) in CASES.items():
        truth, errors = {"sigma": 5} | own, options.get("errors", "none")
        made = [
            ibd.simulate(model, values=truth, errors=errors, seed=seed, **DESIGN)
            for seed in range(6)
        ]
        yield from checks(label, [ibd.fit(x.stats(), model=model, **options) for x in made], truth)
    with tempfile.TemporaryDirectory() as name:
        made[0].save(folder := Path(name))
        tables = {key: folder / f"{key}.tsv" for key in ("samples", "chromosomes")}
        measured = ibd.errors(
            folder / "true_segments.tsv", called=folder / "segments.tsv", **tables
        )
    fits = [ibd.fit(x.stats(), model=model, errors=measured) for x in made[1:]]
    yield from checks("errors measured on another data set", fits, truth)
