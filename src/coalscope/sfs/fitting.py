"""`sfs fit`: a coalescent from a frequency spectrum."""

from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from coalscope import plotting, provenance
from coalscope.arrays import FloatArray
from coalscope.errors import InputError, choose
from coalscope.inference import calibration, results
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.io.spectra import read_spectrum
from coalscope.sfs import models, theory
from coalscope.sfs.likelihood import SpectrumProblem
from coalscope.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(results.Result, frozen=True, kw_only=True):
    method: ClassVar[str] = "sfs"

    sample_size: int
    folded: bool
    sites: float

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The spectrum, with neighbouring rare classes averaged."""
        return plotting.data_and_fit(
            axes,
            self.series,
            xlabel=f"copies of the {'minor' if self.folded else 'derived'} allele",
            ylabel="sites in a class",
            xscale="log",
            yscale="log",
        )


def fit(
    spectrum: Any,
    *,
    model: str,
    growth: bool = False,
    folded: bool | None = None,
    sample_size: int | None = None,
    format: str = "auto",
    rows: str | None = None,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit "kingman", "beta" or "dirac" to a spectrum: a file, or the counts in classes 1..n-1.

    `growth` fits exponential growth too. `folded` folds the spectrum first; otherwise, on an
    unfolded spectrum, the share of sites with the wrong ancestral allele is fitted as well.
    """
    settings = Settings(**{"starts": 1, **options})  # type: ignore[arg-type]
    model = choose("model", model, models.MODELS)
    data = read_spectrum(spectrum, format=format, sample_size=sample_size, folded=folded, rows=rows)
    if data.sites < 1 or (~data.masked).sum() < 2:
        raise InputError("a fit needs variable sites, and two classes or more to compare.")
    named = {*settings.fix, *settings.start, *settings.bounds}
    growth = growth or "growth" in named
    theory.check_sample_size(data.sample_size, growing=growth)
    space = settings.apply(
        models.parameters(
            model,
            data.sample_size,
            growth=growth,
            misorientation=not data.folded or "misorientation" in settings.fix,
        )
    )
    problem = SpectrumProblem(model, data)
    scanned = calibration.scan(problem, space).starting_at(settings.start)
    optimum = settings.optimise(problem, scanned)
    chosen = {"growth": growth, "folded": folded, "rows": rows, **options}
    return Result(
        model=model,
        **conclude(problem, space, optimum, settings),
        data=f"the {data.describe()}",
        data_hash=provenance.data_hash(data.counts, data.masked),
        series=[_series(model, data, problem.shares(space.values(optimum.point)))],
        sample_size=data.sample_size,
        folded=data.folded,
        sites=data.sites,
        provenance=provenance.record("sfs.fit", [spectrum], chosen, settings.seed),
    )


def _series(model: str, data: Spectrum, shares: FloatArray) -> results.Series:
    """Classes are averaged in groups that widen toward the middle of the spectrum."""
    classes = np.flatnonzero(~data.masked) + 1
    logits = np.log(classes / (data.sample_size - classes))
    group = np.unique(np.floor(logits / 0.3), return_inverse=True)[1]
    x, observed, fitted = (
        (np.bincount(group, values) / np.bincount(group)).tolist()
        for values in (classes, data.counts[~data.masked], data.sites * shares)
    )
    return results.Series(label=model, x=x, observed=observed, fitted=fitted)
