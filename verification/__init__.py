"""Long simulations, each with a numeric pass mark: python -m verification [NAME ...] [--write]"""

import math
from pathlib import Path
from typing import NamedTuple

OUTSIDE = Path(__file__).parents[2] / "shared" / "data"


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
    below, above = (2 * math.sqrt(x * (1 - x) / len(covered)) for x in (low, high))
    share = sum(covered) / len(covered)
    return Check(f"{name} ({len(covered)} fits)", share, low - below, high + above)


def covers(result, name, truth):
    found = result.parameters[name]
    return found.lower is not None and found.lower <= truth <= found.upper


def coverages(label, found, truth, low=0.93, high=0.97):
    """All the parameters together, and then the one whose intervals miss most often."""
    covered = {key: [covers(fit, key, x) for fit in found] for key, x in truth.items()}
    yield coverage(label, [sum(x) / len(x) for x in zip(*covered.values())], low, high)
    worst = min(covered, key=lambda key: sum(covered[key]))
    yield coverage(f"{label}, worst parameter ({worst})", covered[worst], low, high)
