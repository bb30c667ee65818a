"""Dispersal and density from long shared segments (Ringbauer, Coop & Barton 2017)."""

from coalscope.ibd.benchmarking import errors
from coalscope.ibd.fitting import fit
from coalscope.ibd.models import Epochs, Exponential, PowerLaw, PowerSum
from coalscope.ibd.results import Result
from coalscope.ibd.simulation import simulate
from coalscope.ibd.statsfile import Stats
from coalscope.ibd.summaries import stats
from coalscope.ibd.theory import expected

__all__ = [
    "Epochs",
    "Exponential",
    "PowerLaw",
    "PowerSum",
    "Result",
    "Stats",
    "errors",
    "expected",
    "fit",
    "simulate",
    "stats",
]
