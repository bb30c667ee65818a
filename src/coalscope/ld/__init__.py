"""Sizes, splits, migration and admixture from two-locus statistics (Ragsdale & Gravel 2019)."""

from coalscope.ld.fitting import Result, fit
from coalscope.ld.summaries import Stats, stats
from coalscope.ld.theory import expected

__all__ = ["Result", "Stats", "expected", "fit", "stats"]
