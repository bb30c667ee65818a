"""Tests between nested models, by a likelihood ratio that allows for the composite likelihood.

Near the null, twice the ratio is the fall in squared distance, in the metric of the information,
from the estimate to the smaller model and to the larger. The estimate varies by its robust
covariance, not Fisher's, so the ratio's distribution is simulated from that.
"""

import itertools as it
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.text import aligned
from coalscope.inference.results import Result

DRAWS = 20_000


class Test(msgspec.Struct, frozen=True, kw_only=True):
    null: str
    alternative: str
    extra_parameters: int
    likelihood_ratio: float  # twice the difference in log-likelihood
    p_value: float
    on_boundary: list[str]  # the parameters whose null value is an end of their range


@dataclass(frozen=True)
class Comparison(Tabular):
    """Each model against the one with the next fewest parameters."""

    tests: list[Test]

    @property
    def p_value(self) -> float:
        """That of the last test."""
        return self.tests[-1].p_value

    def columns(self) -> Columns:
        rows = [(*msgspec.structs.astuple(x)[:-1], ", ".join(x.on_boundary)) for x in self.tests]
        return by_column(Test.__struct_fields__, rows)

    def caption(self) -> str:
        return "Tests of nested models, allowing for the composite likelihood"

    def summary(self) -> dict[str, Any]:
        tests = msgspec.to_builtins(self.tests)
        return {**tests[-1], "tests": tests}

    def __str__(self) -> str:
        header = (
            "null",
            "alternative",
            "extra parameters",
            "2 log ratio",
            "p",
            "null on a boundary of",
        )
        return aligned([header, *zip(*self.columns().values())])


def compare(results: Sequence[tuple[str, Result]]) -> Comparison:
    """Test each named result against the one with the next fewest parameters."""
    if len(results) < 2:
        raise InputError("a comparison needs two results or more.")
    ordered = sorted(results, key=lambda named: len(named[1].free))
    return Comparison([_test(*null, *larger) for null, larger in it.pairwise(ordered)])


def _test(null_name: str, null: Result, name: str, larger: Result) -> Test:
    large = larger.curvature
    if (null.method, null.data_hash) != (larger.method, larger.data_hash):
        remedy = (
            "Fit both to one stats file, with the same choice of data, weights, habitat and "
            "directions. To nest a model, --fix parameters of the larger one."
        )
        raise InputError(f"{null_name} and {name} are fits to different data.", remedy)
    if len(null.free) == len(larger.free):
        raise InputError(f"{null_name} and {name} have equally many parameters, so are not nested.")
    if large.scores is None or large.covariance is None or larger.interval_method == "fisher":
        remedy = "Fit it with the default intervals. Spectra cannot be compared this way."
        raise InputError(
            "the result holds no covariance that allows for linkage.", remedy, file=name
        )
    ratio = 2 * (larger.log_likelihood - null.log_likelihood)
    if ratio < -0.02:
        remedy = "The models are not nested, or that fit missed its optimum: try more --starts."
        raise InputError(f"{name} fits worse than {null_name}, which is smaller.", remedy)

    information = np.array(large.information)
    scale = 1 / np.sqrt(np.maximum(np.diag(information), 1e-300))
    root = _root(information * np.outer(scale, scale))
    rng, freedom = np.random.default_rng(1), large.degrees_of_freedom or 1e9
    spread = _root(large.covariance / np.outer(scale, scale))
    errors = rng.standard_normal((DRAWS, len(scale))) @ spread
    errors = errors * np.sqrt(freedom / rng.chisquare(freedom, (DRAWS, 1))) + large.bias / scale
    points = errors @ root.T  # where distance is Euclidean

    # By the chain rule, the null's scores are the larger model's times the null's directions.
    null_scores = np.reshape(null.curvature.scores or [], (len(large.scores), -1))
    null_scores = null_scores / np.maximum(np.linalg.norm(null_scores, axis=0), 1e-300)
    directions = np.linalg.lstsq(large.scores * scale, null_scores, rcond=1e-6)[0]
    sides = _boundaries(null, larger)
    signs = np.array(list(sides.values()))
    to_larger = _squares_outside_cone(points, root * np.where(signs, signs, 1), signs != 0)
    simulated = _squares_outside(points, root @ directions) - to_larger
    if _searches(null, larger):
        # The fit chose the best of many directions, and may have ended where one has no effect.
        rank = np.linalg.matrix_rank(root, rtol=1e-4)
        simulated += rng.chisquare(1 + len(scale) - rank, DRAWS) * points.var(axis=0).sum() / rank
    beyond = int(np.count_nonzero(simulated >= ratio)) if ratio > 1e-4 else DRAWS
    return Test(
        null=null_name,
        alternative=name,
        extra_parameters=len(larger.free) - len(null.free),
        likelihood_ratio=max(ratio, 0.0),
        p_value=(1 + beyond) / (1 + DRAWS),
        on_boundary=[key for key, side in sides.items() if side],
    )


def _searches(null: Result, larger: Result) -> bool:
    """Whether a parameter may have no effect under the null, like the time of no change."""
    extra = len(larger.free) - len(null.free)
    is_other_model = bool(larger.parameters.keys() - null.parameters.keys())
    return (is_other_model and extra > 1) or not all(p.identified for p in null.parameters.values())


def _boundaries(null: Result, larger: Result) -> dict[str, int]:
    """For each free parameter: 1 if it can only rise from its null value, -1 if only fall."""
    sides = dict.fromkeys(larger.free, 0)
    for name, (low, high) in zip(larger.free, larger.curvature.bounds):
        if (held := null.parameters.get(name)) is None:
            sides[name] = int(name in larger.curvature.can_vanish)
        elif held.fixed:
            sides[name] = (held.estimate <= low) - (held.estimate >= high)
    return sides


def _root(matrix: FloatArray) -> FloatArray:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(eigenvalues, 0))).T


def _outside(points: FloatArray, directions: FloatArray) -> FloatArray:
    """What is left of each row, once its part along the columns of `directions` is gone."""
    return points - points @ np.linalg.pinv(directions, rtol=1e-6).T @ directions.T


def _squares_outside(points: FloatArray, directions: FloatArray) -> FloatArray:
    return (_outside(points, directions) ** 2).sum(axis=1)


def _squares_outside_cone(points: FloatArray, directions: FloatArray, one_way: Any) -> FloatArray:
    """Squared distances to the cone in which the `one_way` directions have no negative part."""
    from scipy.optimize import nnls

    rest = _outside(points, directions[:, ~one_way])
    if not one_way.any():
        return (rest**2).sum(axis=1)
    edges = _outside(directions[:, one_way].T, directions[:, ~one_way]).T
    return np.array([nnls(edges, point)[1] for point in rest]) ** 2
