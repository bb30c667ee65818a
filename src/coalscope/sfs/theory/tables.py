"""The theory as tidy tables, for the command line. A finite population stands for its limit."""

import logging
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.frames import Columns, by_column
from coalscope.sfs.models import moran
from coalscope.sfs.models.populations import Population
from coalscope.sfs.theory import covariances, expectations

log = logging.getLogger(__name__)


def _limit(model: Any) -> Any:
    if not isinstance(model, Population):
        return model
    log.info("This is the theory of the coalescent that the population tends to.")
    return model.limit


def spectrum(model: Any, n: int, **options: Any) -> Columns:
    lengths = expectations.expected(_limit(model), sample_size=n, **options)
    return {
        "class": range(1, len(lengths) + 1),
        "expected": lengths,
        "share": lengths / lengths.sum(),
    }


def covariance(model: Any, n: int, **options: Any) -> Columns:
    return _square("covariance", covariances.covariance(_limit(model), sample_size=n, **options))


def pairs(model: Any, n: int, **options: Any) -> Columns:
    return _square("share", covariances.expected_pairs(_limit(model), sample_size=n, **options))


def _square(name: str, matrix: FloatArray) -> Columns:
    i, j = np.indices(matrix.shape).reshape(2, -1) + 1
    return {"class_i": i, "class_j": j, name: matrix.ravel()}


def ancestors(model: Any, n: int) -> Columns:
    times = expectations.green_function(model := _limit(model), sample_size=n)
    return {
        "ancestors": range(1, n + 1),
        "expected_time": [None, *times],
        "rate_from_sample": [*model.block_rates(n), None],
    }


def totals(model: Any, n: int, sites: float | None = None, **clock: Any) -> Columns:
    lengths = expectations.expected(limit := _limit(model), sample_size=n)
    found = {"tree_height": moran.height_of(lengths), "tree_length": float(lengths.sum())}
    rows = [(name, x, "coalescent time units") for name, x in found.items()]
    if isinstance(model, Population):
        rows.append(("pair_coalescence", model.pair_coalescence, "per step"))
    if sites is not None:
        real = expectations.real_time(limit, sample_size=n, sites=sites, **clock)
        rows += [(name, *quantity) for name, quantity in real.items()]
    elif clock:
        raise InputError("real time needs --sites, the number of variable sites.")
    return by_column(("quantity", "value", "unit"), rows)


def replicates(spectra: FloatArray) -> Columns:
    """A row for each replicate, or for each of its loci."""
    which = np.indices(spectra.shape[:-1]).reshape(spectra.ndim - 1, -1) + 1
    rows = spectra.reshape(-1, spectra.shape[-1])
    labels = dict(zip(("replicate", "locus"), which)) if spectra.ndim > 2 else {}
    return labels | {f"class_{i}": column for i, column in enumerate(rows.T, 1)}
