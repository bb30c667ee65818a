"""Growth or sweepstakes reproduction from the frequency spectrum (Birkner & Blath 2021)."""

from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import write_dadi as write_spectrum
from coalscope.sfs.data.export import export
from coalscope.sfs.data.stats import stats
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.fitting.fit import fit
from coalscope.sfs.models.lambdas import (
    Beta,
    BolthausenSznitman,
    Dirac,
    DurrettSchweinsberg,
    EldonWakeley,
    Kingman,
    KingmanDirac,
    Lambda,
    Star,
    ThreeEpoch,
    TwoEpoch,
)
from coalscope.sfs.models.populations import (
    DiploidMoran,
    DiploidSweepstakes,
    EldonWakeleyMoran,
    Huillet,
    Moran,
    Schweinsberg,
)
from coalscope.sfs.models.scaling import generations_per_unit
from coalscope.sfs.models.xi import (
    FourFold,
    PoissonDirichlet,
    SubordinatedKingman,
    Sweeps,
    Xi,
    XiBeta,
    XiDirac,
    XiKingmanDirac,
)
from coalscope.sfs.results.comparisons import Comparison
from coalscope.sfs.results.fits import Result, Results
from coalscope.sfs.results.powers import Power
from coalscope.sfs.simulation.files import simulate_files
from coalscope.sfs.simulation.simulate import simulate
from coalscope.sfs.simulation.trees import simulate_trees
from coalscope.sfs.testing.compare import compare
from coalscope.sfs.testing.power import power
from coalscope.sfs.theory.covariances import covariance, expected_pairs
from coalscope.sfs.theory.expectations import (
    expected,
    expected_height,
    expected_length,
    green_function,
    real_time,
    watterson,
)

__all__ = [
    "Beta",
    "BolthausenSznitman",
    "Comparison",
    "DiploidMoran",
    "DiploidSweepstakes",
    "Dirac",
    "DurrettSchweinsberg",
    "EldonWakeley",
    "EldonWakeleyMoran",
    "FourFold",
    "Huillet",
    "Kingman",
    "KingmanDirac",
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
    "XiKingmanDirac",
    "compare",
    "covariance",
    "expected",
    "expected_height",
    "expected_length",
    "expected_pairs",
    "export",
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
