"""Does `ibd map` find barriers and steps, cover the truth, and leave an even landscape alone?

The landscapes are msprime's, on a tilted grid of hexagons. Each is sampled three ways: evenly, in
clumps, and with a gap 40 km wide. A side's error is that of its geometric mean, at 10 km or more
from the border. Cells within a cell's width of a step or a barrier are not counted in the coverage.
The landscape's average is the geometric mean over the samples.
"""

import itertools as it
import json
import tempfile
from pathlib import Path

import numpy as np
import shapely

from coalscope import ibd
from verification import OUTSIDE, Check, coverage, regions
from verification import uneven_landscapes as land

SEEDS, EVEN_SEEDS = range(41, 44), range(41, 51)  # the method was shaped on other seeds
FIELDS = "sigma", "density"
GIVEN = OUTSIDE.parent / "troubles" / "ibd" / "landscapes"
GIVEN_SIDES = {  # sigma and density in the west, and in the east
    "barrier": [(4.47, 0.2), (4.47, 0.2)],
    "dispersal": [(1.58, 0.2), (6.32, 0.2)],
    "density": [(4.47, 0.1), (4.47, 0.4)],
}


def samples_of(name, seeds):
    for seed in seeds:
        if not (path := regions.CACHE / f"landscape {name} {seed}.npz").exists():
            path.parent.mkdir(exist_ok=True)
            land.pool(name, seed).save(path)
        yield from (land.sampled(ibd.Stats.load(path), design) for design in land.DESIGNS)


def with_barrier(stats, line):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "barrier.geojson"
        path.write_text(json.dumps(shapely.LineString(line).__geo_interface__))
        return ibd.map(stats, barrier=path).barriers[0]


def table(found, field):
    """The cells' places [cell, 2], and [(estimate, lower, upper), cell]."""
    ends = [[getattr(x, field + end) for x in found.cells] for end in ("", "_lower", "_upper")]
    return np.array([(x.x, x.y) for x in found.cells]), np.array(ends)


def side_errors(found, field, side, truth):
    km, (values, *_) = table(found, field)
    ratios = np.log(values / truth(km))
    return [np.expm1(ratios[sign * side(km) >= 10].mean()) for sign in (-1, 1)]


def covered(found, field, name):
    km, (_, lower, upper) = table(found, field)
    true = getattr(land.LANDSCAPES[name], field)(km)
    is_counted = (np.abs(land.side(km)) > found.spacing_km) | (name in ("even", "hills"))
    return np.mean(((lower <= true) & (true <= upper))[is_counted])


def holds_average(stats, estimates, name):
    for field, own in zip(FIELDS, estimates):
        true = np.exp(np.log(getattr(land.LANDSCAPES[name], field)(stats.coordinates)).mean())
        yield own.lower <= true <= own.upper


def fresh(name):
    data = [*samples_of(name, EVEN_SEEDS if name == "even" else SEEDS)]
    maps, fits = [ibd.map(x) for x in data], [ibd.fit(x, jobs=1) for x in data]
    told = [any("landscape is uneven" in x for x in fit.doubts()) for fit in fits]
    low, high = (0, 0.07) if name == "even" else (0, 1) if name == "hills" else (0.8, 1)
    if name != "hills":
        rejected = np.mean([x.is_uneven for x in maps])
        yield Check(f"{name}: the map is uneven, in {len(maps)} samples", rejected, low, high)
        yield Check(f"{name}: `ibd fit` says that it is uneven", np.mean(told), low, high)
    for field in FIELDS:
        truth = getattr(land.LANDSCAPES[name], field)
        errors = np.abs([side_errors(x, field, land.side, truth) for x in maps])
        label = f"{name}: a side's {field}, worst error (mean {errors.mean():.2f})"
        yield Check(label, errors.max(), 0, 0.2)
        shares = [covered(x, field, name) for x in maps]
        label = f"{name}: cells' {field} covered (worst map {min(shares):.2f})"
        yield Check(label, np.mean(shares), 0.9, 1 if name == "even" else 0.995)
    if name in ("even", "barrier"):
        true = land.LANDSCAPES[name].barrier_km
        lines = [with_barrier(x, land.LINE).strength for x in data[: 6 * len(SEEDS)]]
        held = [x.lower <= true <= x.upper for x in lines]
        yield coverage(f"{name}: a drawn line's strength is covered", held, 0.95, 1)
    even = [(x.parameters["sigma"], x.derived["density_at_median_age"]) for x in fits]
    return [
        [*holds_average(stats, own, name), *holds_average(stats, found.averages.values(), name)]
        for stats, own, found in zip(data, even, maps)
    ]


def given(name):
    files = {x: GIVEN / name / f"{x}.tsv" for x in ("samples", "chromosomes")}
    found = ibd.map(stats := ibd.stats(GIVEN / name / "segments.ibd.gz", **files))
    yield Check(f"the square grid's {name}: p-value", found.uneven_p_value, 0, 0.05)
    for field, ends in zip(FIELDS, np.transpose(GIVEN_SIDES[name])):

        def truth(km, ends=ends):
            return ends[1 * (km[:, 0] > 100)]

        worst = max(side_errors(found, field, lambda km: km[:, 0] - 100, truth), key=abs)
        yield Check(f"the square grid's {name}: the worse side's {field}", worst, -0.2, 0.2)
    if name == "barrier":  # a step of 10 km at 1/50 of the rate is as hard as 490 km more
        own = with_barrier(stats, [(100, 0), (100, 200)]).strength
        yield Check("its strength in km, within the interval", 490, own.lower, own.upper)


def run():
    averages = []
    for name in land.LANDSCAPES:
        own = yield from fresh(name)
        averages += own * (name != "even")
    for (command, field), held in zip(it.product(("fit", "map"), FIELDS), np.transpose(averages)):
        yield coverage(
            f"`ibd {command}` covers an uneven landscape's average {field}", held, 0.9, 1
        )
    for name in GIVEN_SIDES if GIVEN.exists() else ():
        yield from given(name)
