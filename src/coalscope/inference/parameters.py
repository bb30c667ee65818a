"""Named parameters, and the coordinates in which the engine moves them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_parameters

Values = Mapping[str, float]

_ORDER_GAP = 1e-5  # ordered parameters stay this far apart, since equal times make no epoch


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """One number of a model.

    The engine works in log(value + log_offset), or in the value itself where `log_offset` is
    None. An offset lets a rate reach zero and still range over orders of magnitude.
    """

    name: str
    start: float
    lower: float
    upper: float
    unit: str = ""
    log_offset: float | None = 0.0
    fixed: bool = False
    domain: tuple[float, float] = (0.0, math.inf)  # where the model is defined; bounds lie within
    longest_step: float = 1.5  # of a search, in its coordinate
    is_often_zero: bool = False  # so that ending there is no reason for doubt
    is_nuisance: bool = False  # fitted with the rest, but reported apart and never doubted

    @classmethod
    def around(cls, name: str, start: float) -> Self:
        """A parameter of which only the starting value is known.

        If that is positive, it stays positive.
        """
        if start > 0:
            return cls(name=name, start=start, lower=start / 1e6, upper=start * 1e6)
        reach, anywhere = 10 * max(-start, 1), (-math.inf, math.inf)
        return cls(
            name=name, start=start, lower=-reach, upper=reach, log_offset=None, domain=anywhere
        )

    def to_coordinate(self, value: float) -> float:
        return value if self.log_offset is None else math.log(value + self.log_offset)

    def to_value(self, coordinate: float) -> float:
        """The value at a coordinate; at or past a bound, exactly that bound."""
        low, high = self.coordinate_bounds
        if coordinate <= low or coordinate >= high:
            return self.lower if coordinate <= low else self.upper
        return coordinate if self.log_offset is None else math.exp(coordinate) - self.log_offset

    def slope(self, value: float) -> float:
        """d value / d coordinate."""
        return 1.0 if self.log_offset is None else value + self.log_offset

    @cached_property
    def coordinate_bounds(self) -> tuple[float, float]:
        return self.to_coordinate(self.lower), self.to_coordinate(self.upper)

    def adjusted(
        self, fix: float | None, start: float | None, bounds: tuple[float, float] | None
    ) -> Self:
        """This parameter with a user's choices applied and checked."""
        for value in (fix, start, *(bounds or ())):
            if value is not None and not self.domain[0] <= value <= self.domain[1]:
                allowed = f"{self.domain[0]:g}..{self.domain[1]:g}"
                raise InputError(f"{self.name} = {value:g} is outside its range, {allowed}.")
        for value in (fix, start):
            if value is not None and not (math.isfinite(value) and self.slope(value) > 0):
                raise InputError(f"{self.name} must be a positive number, not {value:g}.")
        if fix is not None:
            return replace(self, start=float(fix), fixed=True)
        lower, upper = map(float, bounds or (self.lower, self.upper))
        if self.log_offset is None:  # starts scatter over the range, so it must have ends
            reach = 100 * max(
                1, abs(self.start), *(abs(x) for x in (lower, upper) if math.isfinite(x))
            )
            lower, upper = max(lower, -reach), min(upper, reach)
        # A logarithm cannot reach 0 or infinity, so those bounds stand for very wide ones.
        lower = lower if self.slope(lower) > 0 else 1e-9 * min(self.start or 1.0, upper) or 1e-300
        upper = upper if upper < math.inf else 1e9 * max(self.slope(self.start), lower)
        if not lower < upper:
            remedy = "Give the lower bound first; to hold it at one value, use --fix."
            raise InputError(f"the bounds of {self.name} leave it no room.", remedy)
        if start is not None and not lower <= start <= upper:
            cause = f"the start {self.name} = {start:g} is outside {lower:g}..{upper:g}."
            raise InputError(cause, "Move the start, or widen --bounds.")
        start = min(max(self.start, lower), upper) if start is None else float(start)
        return replace(self, start=start, lower=lower, upper=upper)


class Space:
    """A model's parameters. A point is the vector of coordinates of the free ones.

    `orders` holds (smaller, larger) pairs of names, each pair on one scale. With the bounds they
    make the linear constraints `normals @ point <= limits`.
    """

    def __init__(
        self, parameters: Iterable[Parameter], orders: Iterable[tuple[str, str]] = ()
    ) -> None:
        self.parameters = {p.name: p for p in parameters}
        self.orders = list(orders)
        self.free = [p for p in self.parameters.values() if not p.fixed]
        self.names = [p.name for p in self.free]
        self.start = np.array([p.to_coordinate(p.start) for p in self.free], float)
        self.low, self.high = np.reshape([p.coordinate_bounds for p in self.free], (-1, 2)).T
        self.longest_steps = np.array([p.longest_step for p in self.free])
        identity = np.eye(len(self.free))
        rows = [self._order_row(*pair) for pair in self.orders]
        self.normals = np.vstack([-identity, identity, *(normal for normal, _ in rows)])
        self.limits = np.concatenate([-self.low, self.high, [limit for _, limit in rows]])
        self._starts = {name: p.start for name, p in self.parameters.items()}

    def _order_row(self, smaller: str, larger: str) -> tuple[FloatArray, float]:
        normal, limit = np.zeros(len(self.free)), -_ORDER_GAP
        for name, sign in ((smaller, 1), (larger, -1)):
            parameter = self.parameters[name]
            if parameter.fixed:
                limit -= sign * parameter.to_coordinate(parameter.start)
            else:
                normal[self.names.index(name)] = sign
        return normal, limit

    def adjusted(
        self, fix: Values, start: Values, bounds: Mapping[str, tuple[float, float]]
    ) -> "Space":
        """This space with a user's fixed values, starts and bounds."""
        check_parameters([*fix, *start, *bounds], self.parameters)
        adjusted = {
            name: p.adjusted(fix.get(name), start.get(name), bounds.get(name))
            for name, p in self.parameters.items()
        }
        for smaller, larger in self.orders:
            if not adjusted[smaller].start < adjusted[larger].start:
                cause = (
                    f"{smaller} must be less than {larger}, which is {adjusted[larger].start:g}."
                )
                raise InputError(cause, "Give both their values.")
        return Space(adjusted.values(), self.orders)

    def starting_at(self, values: Values, **changes: Any) -> "Space":
        """This space with new starts, and other `changes`, for the parameters in `values`."""
        parameters = (
            replace(p, start=values[name], **changes) if name in values else p
            for name, p in self.parameters.items()
        )
        return Space(parameters, self.orders)

    def allows(self, point: FloatArray, slack: float = 0.0) -> bool:
        """Whether a point keeps every bound and order, to within `slack`."""
        return bool((self.normals @ point <= self.limits + slack).all())

    def values(self, point: FloatArray) -> dict[str, float]:
        """Every parameter's value, fixed ones included."""
        return self._starts | {p.name: p.to_value(x) for p, x in zip(self.free, point.tolist())}

    def slopes(self, values: Values) -> FloatArray:
        return np.array([p.slope(values[p.name]) for p in self.free])

    def scattered_start(self, rng: np.random.Generator) -> FloatArray:
        """A start up to about four times off on a log scale, or a quarter of a plain range off."""
        is_plain = [p.log_offset is None for p in self.free]
        reach = np.where(is_plain, (self.high - self.low) / 4, 1.4)
        for shrink in 0.9 ** np.arange(100):
            low, high = self.start - shrink * reach, self.start + shrink * reach
            point = rng.uniform(np.maximum(low, self.low), np.minimum(high, self.high))
            if self.allows(point):
                return point
        return self.start
