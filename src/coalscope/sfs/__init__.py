"""Growth or sweepstakes reproduction from the frequency spectrum (Birkner & Blath 2021)."""

from coalscope.sfs.fitting import Result, fit
from coalscope.sfs.models import Beta, Dirac, Kingman
from coalscope.sfs.simulation import simulate
from coalscope.sfs.summaries import Stats, stats
from coalscope.sfs.theory import expected
from coalscope.spectrum import Spectrum

__all__ = [
    "Beta",
    "Dirac",
    "Kingman",
    "Result",
    "Spectrum",
    "Stats",
    "expected",
    "fit",
    "simulate",
    "stats",
]
