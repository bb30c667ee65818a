"""Dispersal and density from long shared segments (Ringbauer, Coop & Barton 2017)."""

from coalscope.ibd.fitting import Result, fit
from coalscope.ibd.models import PowerLaw
from coalscope.ibd.summaries import Stats, stats
from coalscope.ibd.theory import expected

__all__ = ["PowerLaw", "Result", "Stats", "expected", "fit", "stats"]
