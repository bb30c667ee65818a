"""Growth or sweepstakes reproduction from the frequency spectrum (Birkner & Blath 2021)."""

from coalscope.io.spectra import write_dadi as write_spectrum
from coalscope.sfs.comparing import compare
from coalscope.sfs.datasets import simulate_files
from coalscope.sfs.fitting import fit
from coalscope.sfs.models import (
    Beta,
    BolthausenSznitman,
    Dirac,
    EldonWakeley,
    Kingman,
    Lambda,
    Star,
    ThreeEpoch,
    TwoEpoch,
)
from coalscope.sfs.moments import covariance, expected_pairs
from coalscope.sfs.planning import power
from coalscope.sfs.populations import (
    DiploidMoran,
    DiploidSweepstakes,
    EldonWakeleyMoran,
    Huillet,
    Moran,
    Schweinsberg,
)
from coalscope.sfs.results import Comparison, Power, Result, Results
from coalscope.sfs.scaling import generations_per_unit
from coalscope.sfs.simulation import simulate
from coalscope.sfs.statsfile import Stats
from coalscope.sfs.summaries import stats
from coalscope.sfs.theory import (
    expected,
    expected_height,
    expected_length,
    green_function,
    real_time,
    watterson,
)
from coalscope.sfs.trees import simulate_trees
from coalscope.sfs.xi import (
    FourFold,
    PoissonDirichlet,
    SubordinatedKingman,
    Sweeps,
    Xi,
    XiBeta,
    XiDirac,
)
from coalscope.spectrum import Spectrum

__all__ = [
    "Beta",
    "BolthausenSznitman",
    "Comparison",
    "DiploidMoran",
    "DiploidSweepstakes",
    "Dirac",
    "EldonWakeley",
    "EldonWakeleyMoran",
    "FourFold",
    "Huillet",
    "Kingman",
    "Lambda",
    "Moran",
    "PoissonDirichlet",
    "Power",
    "Result",
    "Results",
    "Schweinsberg",
    "Spectrum",
    "Star",
    "Stats",
    "SubordinatedKingman",
    "Sweeps",
    "ThreeEpoch",
    "TwoEpoch",
    "Xi",
    "XiBeta",
    "XiDirac",
    "compare",
    "covariance",
    "expected",
    "expected_height",
    "expected_length",
    "expected_pairs",
    "fit",
    "generations_per_unit",
    "green_function",
    "power",
    "real_time",
    "simulate",
    "simulate_files",
    "simulate_trees",
    "stats",
    "watterson",
    "write_spectrum",
]
