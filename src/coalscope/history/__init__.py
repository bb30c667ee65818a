"""One population's size through time, from every signal that its data hold."""

from coalscope.history.curves import Curve
from coalscope.history.fitting.fit import fit
from coalscope.history.long_range import Stats, stats
from coalscope.history.results import Result, Together

__all__ = ["Curve", "Result", "Stats", "Together", "fit", "stats"]
