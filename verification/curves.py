"""How near a fitted history comes to the true one, and the rows of a study that say so."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coalscope import history
from verification import Check, pedigrees

RECENT = np.arange(1, 101)


class Score(NamedTuple):
    error: float  # the root mean square of log(estimate / truth)
    covered: float  # the share of all the curve's points at which the band holds the truth
    p_value: float
    has_conflict: bool
    has_admixture: bool


def error(estimates, true):
    return float(np.sqrt(np.mean(np.log(np.divide(estimates, true)) ** 2)))


def score(result, truth, times=RECENT):
    """`truth` gives the sizes at any times. Past a curve's ends, its last values count."""
    curve = result.history
    true = truth(np.array(curve.generations))
    return Score(
        error([curve.at(t).estimate for t in times], truth(times)),
        float(np.mean((curve.lower <= true) & (true <= curve.upper))),
        result.fit_p_value,
        any("signals conflict" in x for x in result.warnings),
        any("LD from admixture" in x.nuisance for x in result.signals.values()),
    )


def truth_of(name):
    return lambda times: pedigrees.sizes(pedigrees.HISTORIES[name], times)


def fitted(genomes, dosages=None, **options):
    """From a PLINK file that holds a uniform map."""
    with tempfile.TemporaryDirectory() as folder:
        bed = pedigrees.write_plink(genomes, Path(folder) / "calls", dosages)
        return history.fit(bed, jobs=1, **options)


def beside_oracle(label, scores, least):
    """`least` are the errors of `oracle` on the same data."""
    name = f"{label}: error, over the {np.mean(least):.2f} of a fit that is told the history's form"
    return Check(name, np.mean([x.error for x in scores]) / np.mean(least), 0, 1.5)


def errors(label, scores, most, worst):
    found = [x.error for x in scores]
    yield Check(f"{label}: error, mean of {len(found)} fits", np.mean(found), 0, most)
    yield Check(f"{label}: error, worst fit", max(found), 0, worst)


def bands(scores):
    shares, p_values = [x.covered for x in scores], [x.p_value or 0 for x in scores]
    yield Check(f"points covered, mean of {len(shares)} fits", np.mean(shares), 0.9, 0.98)
    yield Check("points covered, worst fit", min(shares), 0.5, 1)
    yield Check("share of fit_p_value under 0.05", np.mean(np.less(p_values, 0.05)), 0, 0.125)
