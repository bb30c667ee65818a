"""Long simulations, each with a numeric pass mark: python -m verification [NAME ...]"""

import math
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    value: float
    low: float
    high: float

    @property
    def passed(self):
        return self.low <= self.value <= self.high


def coverage(name, covered, low=0.93, high=0.97):
    """The share of intervals that hold the truth. The band widens by two Monte Carlo errors."""
    noise = 2 * math.sqrt(0.95 * 0.05 / len(covered))
    return Check(
        f"{name} ({len(covered)} fits)",
        sum(covered) / len(covered),
        low - noise,
        min(high + noise, 1),
    )


def covers(result, name, truth):
    found = result.parameters[name]
    return found.lower is not None and found.lower <= truth <= found.upper
