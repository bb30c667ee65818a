"""Edges that the fit is not told of: do default intervals hold the truth, and at what width?

The pedigree simulator makes the data. Where there is no edge, the width is over that of
`--habitat plane`.
"""

import numpy as np
import pandas as pd

from coalscope import ibd
from verification import Check, coverage, covers
from verification.ibd_designs import DESIGNS, LANDSCAPES, simulated

TRUTH = {"sigma": 4.0, "density": 0.5, "beta": 0.0}
COS, SIN = np.cos(0.5), np.sin(0.5)


def walled(width, low, high, places=144, turned=False):
    """Samples at random between the corners `low` and `high` of a square; all in units of sigma."""

    def made(seed):
        rng, sigma = np.random.default_rng([seed, 3]), TRUTH["sigma"]
        positions = rng.uniform(low, high, (places, 2)).repeat(144 // places, axis=0)
        tables = ibd.simulate(
            values=TRUTH,
            samples=sigma * positions,
            width=sigma * width,
            spacing=sigma / 2,
            edges="reflecting",
            seed=seed,
        ).tables()
        ids, x, y = tables["samples.tsv"].columns.values()
        x, y = (COS * x - SIN * y, SIN * x + COS * y) if turned else (x, y)
        samples = pd.DataFrame({"id": ids, "x_km": x, "y_km": y})
        return ibd.stats(
            tables["segments.tsv"], samples=samples, chromosomes=tables["chromosomes.tsv"], jobs=1
        )

    return made


def open_land(design, landscape):
    return lambda seed: simulated(DESIGNS[design], LANDSCAPES[landscape], seed)


EDGED = {
    "10 sigma wide, up to the coast": walled(10, 0, 10),
    "10 sigma wide, inland": walled(10, 2.5, 7.5),
    "25 sigma wide, 12 places": walled(25, 0, 25, places=12),
    "one coast, running aslant": walled(120, (0, 50), (15, 70), turned=True),
    "a corner, 2 sigma away": walled(120, 2, 17),
}
WIDE = {
    "no edge, samples 24 sigma across": walled(120, 48, 72),
    "no edge, samples 8 sigma across": walled(120, 56, 64),
}
PATCHY = [
    ("200 scattered samples", "wide patches"),
    ("10 loose clumps of 10", "small strong patches"),
]


def width(fit, name):
    return np.log(fit.parameters[name].upper / fit.parameters[name].lower)


def checks(label, sets, truth, has_edge):
    fits = {x: [ibd.fit(stats, model=x, jobs=1) for stats in sets] for x in ("constant", "power")}
    covered = {
        f"{name} of {model}": [covers(fit, name, truth[name]) for fit in own]
        for model, own in fits.items()
        for name in own[0].free
    }
    worst = min(covered, key=lambda name: sum(covered[name]))
    yield coverage(f"{label}: worst parameter, {worst}", covered[worst], 0.92, 1)
    own = fits["constant"]
    plane = [ibd.fit(stats, model="constant", habitat="plane", jobs=1) for stats in sets]
    ratios = [np.median([x.values["density"] for x in y]) / truth["density"] for y in (own, plane)]
    yield Check(
        f"{label}: density over the truth ({ratios[1]:.2f} as a plane)", ratios[0], 0.85, 1.15
    )
    if not has_edge:
        found = np.mean([bool(fit.diagnosis.setting.edges) for fit in own])
        yield Check(f"{label}: share with a false edge", found, 0, 0.07)
        ratio = np.median([width(a, "density") / width(b, "density") for a, b in zip(own, plane)])
        yield Check(f"{label}: width of density's interval", ratio, 1, 1.25)


def run(replicates=40, first=2000):
    seeds = range(first, first + replicates)
    for label, made in (EDGED | WIDE).items():
        yield from checks(label, [*map(made, seeds)], TRUTH, label in EDGED)
    for design, landscape in PATCHY:
        sets = [*map(open_land(design, landscape), seeds)]
        yield from checks(f"no edge, {design}, {landscape}", sets, DESIGNS[design].truth, False)
