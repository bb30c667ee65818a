"""Dispersal and density from long shared segments (Ringbauer, Coop & Barton 2017)."""

from coalscope.ibd.calling.call import call
from coalscope.ibd.calling.calls import Called
from coalscope.ibd.data.measured_errors import errors
from coalscope.ibd.data.stats import stats
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.fit import fit
from coalscope.ibd.mapping.map import map
from coalscope.ibd.mapping.results import Map
from coalscope.ibd.models.histories import Epochs, Exponential, PowerLaw, PowerSum
from coalscope.ibd.models.theory import expected
from coalscope.ibd.results import Result
from coalscope.ibd.simulation.simulate import simulate

__all__ = [
    "Called",
    "Epochs",
    "Exponential",
    "Map",
    "PowerLaw",
    "PowerSum",
    "Result",
    "Stats",
    "call",
    "errors",
    "expected",
    "fit",
    "map",
    "simulate",
    "stats",
]
