"""Sizes, splits, migration and admixture from two-locus statistics (Ragsdale & Gravel 2019)."""

from coalscope.ld.builder import Builder
from coalscope.ld.fitting import fit
from coalscope.ld.results import Result
from coalscope.ld.simulation import simulate
from coalscope.ld.statsfile import Stats
from coalscope.ld.summaries import stats
from coalscope.ld.theory import expected

__all__ = ["Builder", "Result", "Stats", "expected", "fit", "simulate", "stats"]
