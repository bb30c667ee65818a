"""Numbers that carry their derivatives, so that one pass over a model gives all of them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space


@functools.total_ordering
class Sloped:
    """A value, with its derivative along each of some directions. It stands in for a float.

    Two are equal only if their slopes are too, since otherwise they part as the parameters move.
    """

    __slots__ = ("slopes", "value")
    __array_ufunc__ = None  # so that numpy's scalars leave the arithmetic to this class

    def __init__(self, value: float, slopes: FloatArray) -> None:
        self.value, self.slopes = value, slopes

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return self.value != 0

    def __eq__(self, other: object) -> bool:
        if type(other) is Sloped:
            return self is other or (self.value == other.value and not (self - other).slopes.any())
        return self.value == other and not self.slopes.any()

    def __lt__(self, other: Any) -> bool:
        return self.value < float(other)

    def __gt__(self, other: Any) -> bool:
        return self.value > float(other)

    def __add__(self, other: Any) -> "Sloped":
        if type(other) is Sloped:
            return Sloped(self.value + other.value, self.slopes + other.slopes)
        return Sloped(self.value + other, self.slopes)

    def __sub__(self, other: Any) -> "Sloped":
        if type(other) is Sloped:
            return Sloped(self.value - other.value, self.slopes - other.slopes)
        return Sloped(self.value - other, self.slopes)

    def __rsub__(self, other: float) -> "Sloped":
        return Sloped(other - self.value, -self.slopes)

    def __mul__(self, other: Any) -> "Sloped":
        if type(other) is Sloped:
            slopes = self.slopes * other.value + other.slopes * self.value
            return Sloped(self.value * other.value, slopes)
        return self if other == 1 else Sloped(self.value * other, self.slopes * other)

    def __truediv__(self, other: Any) -> "Sloped":
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> "Sloped":
        return Sloped(other / self.value, self.slopes * (-other / self.value**2))

    def __pow__(self, other: Any) -> "Sloped":
        return _exp(log(self) * other)

    def __rpow__(self, other: float) -> "Sloped":
        return _exp(self * math.log(other))

    __radd__, __rmul__ = __add__, __mul__


def _exp(x: Sloped) -> Sloped:
    value = math.exp(x.value)
    return Sloped(value, x.slopes * value)


def log(x: Any) -> Any:
    return Sloped(math.log(x.value), x.slopes / x.value) if type(x) is Sloped else math.log(x)


def of_history(space: Space, point: FloatArray) -> dict[str, Any]:
    """Every parameter's value. Each free one, nuisance apart, is a direction: its coordinate."""
    values: dict[str, Any] = space.values(point)
    moving = [p for p in space.free if not p.is_nuisance]
    for p, slopes in zip(moving, np.diag([p.slope(values[p.name]) for p in moving])):
        values[p.name] = Sloped(values[p.name], slopes)
    return values


def stacked(numbers: Sequence[Any], directions: int) -> FloatArray:
    """[1 + direction, number]: the values, and then their slopes."""
    if not directions:
        return np.array([numbers], float)
    found = np.zeros((1 + directions, len(numbers)))
    found[0] = numbers
    for i, x in enumerate(numbers):
        if type(x) is Sloped:
            found[1:, i] = x.slopes
    return found
