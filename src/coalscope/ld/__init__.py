"""Sizes, splits, migration and admixture from two-locus statistics (Ragsdale & Gravel 2019)."""

from coalscope.demography.builder import Builder
from coalscope.ld.data.stats import stats
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting.fit import fit
from coalscope.ld.models.theory import expected
from coalscope.ld.results import Result
from coalscope.ld.searching.results import Search
from coalscope.ld.searching.search import search
from coalscope.ld.simulation import simulate

__all__ = ["Builder", "Result", "Search", "Stats", "expected", "fit", "search", "simulate", "stats"]
