"""The likelihood over sigma and density, with the other parameters at their best."""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.models.catalogue import TIME_UNIT
from coalscope.ibd.models.histories import STRETCHES
from coalscope.ibd.results.contents import Contents
from coalscope.ibd.results.pooled import LinearHistory, Pooled
from coalscope.inference.uncertainty import LEVEL, invert

_POINTS = 21  # along each side
_WIDEST = 3.0  # in the logarithm, on each side of the estimate


class Surface(NamedTuple):
    """Density is that at the segments' median age."""

    sigma: FloatArray  # [row, column]
    density: FloatArray
    fall: FloatArray  # of the log-likelihood, from its peak
    region: FloatArray | None  # [(sigma, density), point]: the edge of the 95% region


def exists(result: Contents) -> bool:
    """Whether sigma and density were both fitted, and both settled."""
    found = result.parameters["sigma"], result.derived["density_at_median_age"]
    return (
        result.converged
        and all(p.identified and not p.on_bound and not p.fixed for p in found)
        and bool(_axes(result)[1] @ _moving(result).T @ _moving(result) @ _axes(result)[1] > 0)
    )


def _moving(result: Contents) -> FloatArray:
    """[moving parameter, free parameter]: a change of one standard error, by Fisher.

    The pooled table cannot follow directions or times. They stay put, as does what is on a bound.
    """
    diagonal = np.diag(result.curvature.information)
    moves = [
        ((p := result.parameters[name]).identified or p.standard_error is not None)
        and not p.on_bound
        and p.unit != TIME_UNIT
        and name not in STRETCHES
        for name in result.free
    ] & (diagonal > 0)
    return np.eye(len(moves))[moves] / np.sqrt(diagonal[moves, None])


def _axes(result: Contents) -> FloatArray:
    """The slopes of log sigma and of log density in each free parameter."""
    sigma = [(name == "sigma") / result.values["sigma"] for name in result.free]
    age = np.array([result.diagnosis.ages["50"]])
    return np.array([sigma, result.history_at(age).log_density[1:, 0]])


def compute(result: Contents) -> Surface:
    curvature, axes, moving = result.curvature, _axes(result), _moving(result)
    centre = np.array([result.values["sigma"], result.derived["density_at_median_age"].estimate])
    fisher, slopes = invert(moving @ curvature.information @ moving.T), axes @ moving.T
    narrow = slopes @ fisher @ slopes.T
    reach, region = 4 * np.sqrt(np.diag(narrow)), None
    if curvature.covariance is not None:
        edge = _ellipse(axes @ curvature.covariance @ axes.T, curvature.degrees_of_freedom or 1e9)
        reach = np.maximum(reach, 1.25 * np.abs(edge).max(axis=1))
        region = centre[:, None] * np.exp(np.clip(edge, -50, 50))

    # Closer together near the peak, where the contours are.
    side = np.sinh(np.linspace(-2.5, 2.5, _POINTS)) / np.sinh(2.5)
    logs = np.array(np.meshgrid(*np.outer(np.minimum(reach, _WIDEST), side)))
    points = np.moveaxis(logs, 0, 2) @ np.linalg.solve(narrow, slopes @ fisher)
    history = result.history_at(np.array(result.pooled.times))
    model = LinearHistory(*(np.vstack([x[0], moving @ x[1:]]) for x in history))
    fall = _Likelihood(result.pooled, model).outward(points, np.linalg.svd(slopes)[2][2:].T)
    sigma, density = centre[:, None, None] * np.exp(logs)
    return Surface(sigma, density, np.maximum(fall, 0), region)


class _Likelihood:
    """Of the pooled table. A point is a step from the estimate, in the parameters of `model`."""

    def __init__(self, pooled: Pooled, model: LinearHistory) -> None:
        self._pooled, self._model, self._kernel = pooled, model, np.array(pooled.kernel)
        origin = np.zeros((1, len(model.log_density) - 1))
        (expected,), (slopes,) = self._expected(origin)
        # Pooling moves the peak a little. A slight reweighting of the counts moves it back.
        self._counts, relative = np.ravel(pooled.segments).astype(float), slopes / expected
        for _ in range(4):
            score = relative @ (self._counts - expected)
            tilt = invert(relative * self._counts @ relative.T) @ score @ relative
            self._counts *= np.exp(-np.clip(tilt, -1, 1))
        self._peak = self._quadratic(origin)[0]

    def _expected(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Segments [point, cell], and their slopes [point, parameter, cell]."""
        history = (x[0] + points @ x[1:] for x in self._model)
        (chance, widening), true = self._pooled.chance(*history), self._kernel[:-1]
        expected = chance @ true + np.outer(self._pooled.pairs, self._kernel[-1]) + 1e-200
        slopes = [
            widening @ (variance[:, None] * true) - chance @ (density[:, None] * true)
            for variance, density in zip(*(x[1:] for x in self._model))
        ]
        return expected.reshape(len(points), -1), np.stack(slopes, 1).reshape(*points.shape, -1)

    def _quadratic(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The log-likelihood, score and information at each point."""
        expected, slopes = self._expected(points)
        relative = slopes / expected[:, None]
        return (
            np.log(expected) @ self._counts - expected.sum(axis=1),
            np.einsum("pic,pc->pi", relative, self._counts - expected),
            relative @ slopes.transpose(0, 2, 1),
        )

    def _profile(self, points: FloatArray, others: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Where each point does best along the columns of `others`, and its fall from the peak."""
        active, best = np.arange(len(points)), np.full(len(points), -np.inf)
        steps, hopes = np.zeros(points.shape), np.zeros(len(points))  # the rise that each promises
        for _ in range(40):
            found, score, information = self._quadratic(tried := points[active] + steps[active])
            onward = np.einsum(
                "pjk,pk->pj", invert(others.T @ information @ others), score @ others
            )
            onward = onward @ others.T
            rose = found > best[active] + 0.3 * hopes[active]
            moved, held = active[rose], active[~rose]
            points[moved], best[moved] = tried[rose], found[rose]
            steps[moved], hopes[moved] = onward[rose], (onward * score).sum(axis=1)[rose]
            steps[held] /= 3
            hopes[held] /= 3
            if not len(active := np.flatnonzero(hopes > 1e-3 * (1 + self._peak - best))):
                break
        return points, self._peak - best

    def outward(self, points: FloatArray, others: FloatArray) -> FloatArray:
        """Profile a grid from its centre out, each point from where its inner neighbour ended."""
        middle, fall, ended = _POINTS // 2, np.zeros(points.shape[:2]), np.zeros(points.shape)
        cells = np.indices(fall.shape)
        for radius in range(1, middle + 1):
            ring = np.abs(cells - middle).max(axis=0) == radius
            inner = tuple(np.clip(cells[:, ring], middle - radius + 1, middle + radius - 1))
            starts = points[ring] + (ended[inner] - points[ring]) @ others @ others.T
            ended[ring], fall[ring] = self._profile(starts, others)
        return fall


def _ellipse(covariance: FloatArray, freedom: float) -> FloatArray:
    """Twice the F quantile on 2 and `freedom` degrees of freedom is its squared radius."""
    radius = np.sqrt(freedom * np.expm1(-2 * np.log(1 - LEVEL) / freedom))
    variances, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 120)
    return radius * directions * np.sqrt(np.abs(variances)) @ [np.cos(angles), np.sin(angles)]
