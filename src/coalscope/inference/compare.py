"""Tests between models, by likelihood ratios that allow for the composite likelihood.

`rivals` has the test for models that are not nested. For those that are: near the null, twice the
ratio is the fall in squared distance, in the metric of the information, from the estimate to the
smaller model and to the larger. The estimate varies by its robust covariance, not Fisher's, so the
ratio's distribution is simulated from that.
"""

import itertools as it
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.text import aligned, as_printed
from coalscope.inference import rivals
from coalscope.inference.results import Result
from coalscope.inference.rivals import Rival

DRAWS = 20_000
_ROUNDING = 0.01  # in log-likelihood

Named = tuple[str, Result]


class Test(msgspec.Struct, frozen=True, kw_only=True):
    null: str
    alternative: str
    extra_parameters: int
    likelihood_ratio: float  # twice the difference in log-likelihood
    p_value: float
    on_boundary: list[str]  # the parameters whose null value is an end of their range
    nested: bool = True  # if not, the null is that it is as near the truth as the alternative


class Rank(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    parameters: int
    effective_parameters: float
    held_out: float  # the log-likelihood of held-out data, less the best model's
    p_value: float  # against the best
    supported: bool


@dataclass(frozen=True)
class Comparison(Tabular):
    """Each model against the one with the next fewest parameters, and all of them in order.

    Attributes:
        tests: For each pair, its likelihood ratio, its p-value, and whether it is nested.
        ranking: The models by how well they predict held-out data, best first, each with its
            p-value against the best. Empty if a result is from a release that did not allow it.
    """

    tests: list[Test]
    ranking: list[Rank] = field(default_factory=list)

    @property
    def p_value(self) -> float:
        """That of the last test."""
        return self.tests[-1].p_value

    def columns(self) -> Columns:
        rows = [
            msgspec.structs.asdict(x) | {"on_boundary": ", ".join(x.on_boundary)}
            for x in self.tests
        ]
        return by_column(Test.__struct_fields__, ([*row.values()] for row in rows))

    def caption(self) -> str:
        return "Tests between models, allowing for the composite likelihood"

    def summary(self) -> dict[str, Any]:
        tests = msgspec.to_builtins(self.tests)
        return {**tests[-1], "tests": tests, "ranking": msgspec.to_builtins(self.ranking)}

    __repr__ = as_printed

    def __str__(self) -> str:
        header = "null", "alternative", "extra parameters", "2 log ratio", "p"
        rows = [
            (*x, on_boundary or "-", "yes" if nested else "no")
            for *x, on_boundary, nested in zip(*self.columns().values())
        ]
        tests = aligned([(*header, "tested one-sided", "nested"), *rows])
        names = "model", "parameters", "overfit", "held-out score", "p against the best"
        ranks = [
            (*msgspec.structs.astuple(x)[:-1], "supported" if x.supported else "rejected")
            for x in self.ranking
        ]
        return f"{tests}\n\n{aligned([(*names, ''), *ranks])}" if ranks else tests


def compare(results: Sequence[Named]) -> Comparison:
    """Test each result against the one with the next fewest parameters, and rank them all."""
    if len(results) < 2:
        raise InputError("a comparison needs two results or more.")
    ordered = sorted(results, key=lambda named: len(named[1].free))
    tests = [_test(null, larger) for null, larger in it.pairwise(ordered)]
    return Comparison(tests, _ranking(ordered) if all(_rival(x) for _, x in ordered) else [])


def _ranking(results: Sequence[Named]) -> list[Rank]:
    found = [(rival, named) for named in results if (rival := _rival(named[1]))]
    found.sort(key=lambda x: -x[0].held_out)
    (top, best), ranks = found[0], []
    for rival, named in found:
        is_nested = _is_nested(named[1], best[1])
        p = _test(named, best).p_value if is_nested else rivals.p_value(rival, top)
        rank = Rank(
            model=named[0],
            parameters=len(named[1].free),
            effective_parameters=rival.optimism,
            held_out=rival.held_out - top.held_out,
            p_value=p,
            supported=p >= rivals.LEVEL,
        )
        ranks.append(rank)
    return ranks


def _rival(result: Result) -> Rival | None:
    """Prepare a fit for ranking.

    Its units may be correlated, so scale their noise to its intervals.
    """
    found, count = result.curvature, len(result.free)
    if found.heights is None or result.interval_method == "fisher":
        return None
    if count and (found.scores is None or found.covariance is None):
        return None
    scores = np.reshape(found.scores or [], (len(found.heights), count))
    information = np.reshape(found.information, (count, count))
    rival = Rival.of(result.log_likelihood, np.array(found.heights), scores, information)
    if not rival.optimism:
        return rival
    factor = max(np.sum(information * found.covariance) / rival.optimism, 1)
    freedom = found.degrees_of_freedom or rival.degrees_of_freedom
    return rival._replace(inflation=float(factor), degrees_of_freedom=freedom)


def _is_nested(null: Result, larger: Result) -> bool:
    """Whether two models are clearly nested. The test for other models suits doubtful ones."""
    if len(null.free) >= len(larger.free):
        return False
    if (null.model, null.parameters.keys()) == (larger.model, larger.parameters.keys()):
        held = {name: x for name, x in larger.parameters.items() if x.fixed}
        return held.items() <= null.parameters.items()
    return larger.log_likelihood > null.log_likelihood - _ROUNDING and larger.holds(null)


def _test(first: Named, second: Named) -> Test:
    """Test `first` against `second`, which has at least as many parameters."""
    (null_name, null), (name, larger) = first, second
    large = larger.curvature
    if (null.method, null.data_hash) != (larger.method, larger.data_hash):
        remedy = (
            "Fit both to one stats file, with the same choice of data, weights, habitat and "
            "directions. To nest a model, --fix parameters of the larger one."
        )
        raise InputError(f"{null_name} and {name} are fits to different data.", remedy)
    if large.scores is None or large.covariance is None or larger.interval_method == "fisher":
        remedy = "Fit it with the default intervals. For `sfs` models, use `sfs compare`."
        raise InputError(
            "the result holds no covariance that allows for linkage.", remedy, file=name
        )
    return _nested_test(*first, *second) if _is_nested(null, larger) else _rival_test(first, second)


def _rival_test(*pair: Named) -> Test:
    found = [(rival, name, len(x.free)) for name, x in pair if (rival := _rival(x))]
    if len(found) < 2:
        cause = f"{pair[0][0]} and {pair[1][0]} are not nested, and one lacks what ranks such fits."
        raise InputError(cause, "Fit both again, with the default intervals.")
    (null, null_name, fewer), (better, name, count) = sorted(found, key=lambda x: x[0].held_out)
    return Test(
        null=null_name,
        alternative=name,
        extra_parameters=count - fewer,
        likelihood_ratio=2 * (better.log_likelihood - null.log_likelihood),
        p_value=rivals.p_value(null, better),
        on_boundary=[],
        nested=False,
    )


def _nested_test(null_name: str, null: Result, name: str, larger: Result) -> Test:
    large, ratio = larger.curvature, 2 * (larger.log_likelihood - null.log_likelihood)
    assert large.scores is not None and large.covariance is not None
    if ratio < -2 * _ROUNDING:
        remedy = "That fit missed its optimum: try more --starts."
        raise InputError(f"{name} fits worse than {null_name}, which it holds.", remedy)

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
    """Remove from each row its projection on the columns of `directions`."""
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
