"""Do default fits to a caller's output give what its true segments give? The mark is sigma within
5%, density at the median age within 12%, and beta within 0.15, with 90% of intervals covering.

Real output of hap-ibd and IBIS comes from one data set. So true segments of other landscapes are
also broken and lost here, by each caller's published rules rather than by the model that is fitted.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from coalscope import ibd
from verification import OUTSIDE, Check, coverage

REAL = OUTSIDE.parent / "troubles" / "ibd" / "callers"
MARKS = {"sigma": 0.05, "density": 0.12, "beta": 0.15}
HISTORIES = {
    "constant": ibd.PowerLaw(sigma=5, density=0.15),
    "growing": ibd.PowerLaw(sigma=5, density=0.8, beta=0.6),
    "shrinking": ibd.PowerLaw(sigma=5, density=0.04, beta=-0.5),
}
LENGTHS_CM = [160, 140, 120, 110, 100, 90, 80, 60]
_SHORTEST_CM = 2  # hap-ibd's shortest seed, and shortest call


def landscape(history, seed, **options):
    made = ibd.simulate(
        history, chromosomes_cm=LENGTHS_CM, shortest_cm=_SHORTEST_CM, seed=seed, **options
    )
    return {name.removesuffix(".tsv"): pd.DataFrame(x.columns) for name, x in made.tables().items()}


def _stretches(true, per_cm, rng):
    """The row, start and end of each stretch between events. An event belongs to one sample."""
    numbers = pd.factorize(pd.concat([true.id1, true.id2]))[0].reshape(2, -1)
    room = max(LENGTHS_CM) + 1
    origins = room * (numbers * (len(LENGTHS_CM) + 1) + true.chrom.to_numpy(int))
    line = origins.max() + room
    events = np.sort(rng.uniform(0, line, rng.poisson(per_cm / 2 * line)))
    start, end = (true.start.to_numpy() - 1) / 1e6, true.end.to_numpy() / 1e6
    rows, points = [np.arange(len(true))] * 2, [start, end]
    for origin in origins:
        first, last = events.searchsorted([origin + start, origin + end])
        row = np.arange(len(true)).repeat(last - first)
        points.append(
            events[np.arange(len(row)) + (last - np.cumsum(last - first))[row]] - origin[row]
        )
        rows.append(row)
    rows, points = np.concatenate(rows), np.concatenate(points)
    rows, points = (x[np.lexsort((points, rows))] for x in (rows, points))
    inside = rows[1:] == rows[:-1]
    return rows[1:][inside], points[:-1][inside], points[1:][inside]


def _calls(true, rows, start, end):
    bases = {"start": (1e6 * start).astype(int) + 1, "end": np.ceil(1e6 * end).astype(int)}
    calls = true.iloc[rows].assign(**bases, length_cm=end - start)
    return calls[calls.length_cm >= _SHORTEST_CM].reset_index(drop=True)


def mistyped(true, rng, per_cm):
    """hap-ibd extends a seed of 2 cM over each mismatch that 1 cM without any follows."""
    rows, start, end = _stretches(true, per_cm, rng)
    rows, start, end = (x[end - start >= 1] for x in (rows, start, end))
    firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]) | (start[1:] != end[:-1])))
    seeded = np.maximum.reduceat(end - start, firsts) >= _SHORTEST_CM
    runs = (
        rows[firsts],
        start[firsts],
        np.maximum.reduceat(end + 1e3 * rows, firsts) - 1e3 * rows[firsts],
    )
    return _calls(true, *(x[seeded] for x in runs))


def switched(true, rng, per_cm):
    return _calls(true, *_stretches(true, per_cm, rng))


def merged(calls):
    """Browning's merge-ibd-segments joins any two calls of a pair that are within 0.6 cM."""
    keys = ["id1", "id2", "chrom"]
    calls = calls.sort_values([*keys, "start"])
    reached = calls.assign(end=calls.groupby(keys).end.cummax()).groupby(keys).end.shift()
    runs = calls.groupby((~(calls.start - reached <= 6e5)).cumsum())
    joined = runs.agg(dict.fromkeys([*keys, "start"], "first") | {"end": "max"})
    return joined.assign(length_cm=(joined.end - joined.start + 1) / 1e6)


def sparse(true, rng, per_cm):
    """hap-ibd wants 100 markers. Their density varies from one cM to the next."""
    room = max(LENGTHS_CM) + 1
    counts = rng.negative_binomial(5, 5 / (5 + per_cm), room * (len(LENGTHS_CM) + 1))
    markers = np.sort(np.arange(len(counts)).repeat(counts) + rng.random(counts.sum()))
    first, last = (
        markers.searchsorted(room * true.chrom.to_numpy(int) + x / 1e6)
        for x in (true.start, true.end)
    )
    return true[last - first >= 100]


CALLERS = {
    "true segments": lambda true, rng: true,
    "0.2 mismatches per cM": lambda true, rng: mistyped(true, rng, 0.2),
    "0.7 mismatches per cM": lambda true, rng: mistyped(true, rng, 0.7),
    "0.05 switches per cM": lambda true, rng: switched(true, rng, 0.05),
    "0.2 switches per cM": lambda true, rng: switched(true, rng, 0.2),
    "0.2 switches per cM, merged": lambda true, rng: merged(switched(true, rng, 0.2)),
    "switches and mismatches": lambda true, rng: switched(mistyped(true, rng, 0.4), rng, 0.1),
    "20 markers per cM": lambda true, rng: sparse(true, rng, 20),
}


def stats_of(segments, tables, **options):
    """A data frame is first written as hap-ibd would write it."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(frame := segments, pd.DataFrame):
            columns = ["id1", "haplotype", "id2", "haplotype", "chrom", "start", "end", "length_cm"]
            segments = Path(folder, "calls.ibd")
            frame.assign(haplotype=1)[columns].to_csv(segments, sep="\t", header=False, index=False)
        return ibd.stats(
            segments,
            samples=tables["samples"],
            chromosomes=tables["chromosomes"],
            jobs=1,
            **options,
        )


def fit(segments, tables, **options):
    return ibd.fit(stats_of(segments, tables), jobs=1, **options)


def departures(found, wanted):
    """In the order of `MARKS`. Densities are compared at the median age of the fitted segments."""
    age = found.diagnosis.ages["50"]
    a, b = (x.values["density"] * age ** -x.values["beta"] for x in (found, wanted))
    sigma = found.values["sigma"] / wanted.values["sigma"] - 1
    return np.array([sigma, a / b - 1, found.values["beta"] - wanted.values["beta"]])


def covered(found, wanted):
    return [x.lower <= wanted.values[name] <= x.upper for name, x in found.parameters.items()]


def real_tables():
    return {x: REAL / f"{x}.tsv" for x in ("samples", "chromosomes")}


def real():
    wanted = fit(REAL / "true.ibd.gz", real_tables())
    for path in sorted(REAL.glob("*_*.gz")):
        for (name, mark), x in zip(MARKS.items(), departures(fit(path, real_tables()), wanted)):
            yield Check(f"{path.name.partition('.')[0]}, {name}", x, -mark, mark)


def run(replicates=6):
    if REAL.is_dir():
        yield from real()
    errors, covers = {x: [] for x in CALLERS}, {x: [] for x in CALLERS}
    for history in HISTORIES.values():
        for seed in range(21, 21 + replicates):
            tables, rng = landscape(history, seed), np.random.default_rng(seed)
            wanted = fit(tables["segments"], tables, errors="none")
            for title, caller in CALLERS.items():
                found = fit(caller(tables["segments"], rng), tables)
                errors[title].append(departures(found, wanted))
                covers[title] += covered(found, wanted)
    false_alarms = np.any(errors.pop("true segments"), axis=1).mean()
    yield Check("true segments, share of fits that change", false_alarms, 0, 0)
    for title, rows in errors.items():
        by_history = np.reshape(rows, (len(HISTORIES), -1, len(MARKS))).mean(axis=1)
        for (name, mark), means, each in zip(MARKS.items(), by_history.T, np.transpose(rows)):
            yield Check(f"{title}, {name}, worst history's mean", max(means, key=abs), -mark, mark)
            yield Check(f"{title}, {name}, worst fit", max(each, key=abs), -2 * mark, 2 * mark)
        yield coverage(f"{title}, intervals", covers[title], 0.9, 1)
