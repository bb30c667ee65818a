"""Do the intervals of theta, times and sizes hold the truth, in the fits that give one?

Each spans two ranges, so it errs on the wide side, and its pass mark has no upper end.
"""

from coalscope import sfs
from coalscope.sfs.models import catalogue
from verification import coverage
from verification.sfs_coverage import BOTTLENECK, on

CLOCK = {"mutation_rate": 1e-8, "callable_length": 1e4}
STEP = {"time": 0.05, "ancient_size": 0.1}
FITS = 200
CASES = [  # model, truth, genomes, expected sites, loci, misorientation or None if folded
    ("kingman", {}, 20, 30, 1, None),
    ("kingman", {"growth": 20}, 60, 300, 1, 0.03),
    ("beta", {"alpha": 1.5}, 60, 300, 1, 0.03),
    ("beta", {"alpha": 1.5, "growth": 5}, 40, 500, 1, None),
    ("dirac", {"psi": 0.2}, 60, 300, 1, None),
    ("two-epoch", STEP, 40, 500, 1, None),
    ("xi-beta", {"alpha": 1.5}, 30, 2000, 10, None),
    ("two-epoch", STEP, 30, 2000, 10, None),
    ("three-epoch", BOTTLENECK, 20, 5000, 10, None),
]


def run():
    for name, values, n, sites, loci, error in CASES:
        model = catalogue.build(name, values)
        truths = sfs.real_time(model, sample_size=n, sites=sites, **CLOCK)
        design = {"sample_size": n, "loci": loci, "theta": truths["theta"][0] / loci}
        spectra = sfs.simulate(model, replicates=FITS, misorientation=error or 0, seed=1, **design)
        options = {"model": name, "growth": "growth" in values, "folded": error is None, **CLOCK}
        options["sample_size"] = n
        fits = [
            sfs.fit(x, seed=i, replicates=200, **options) for i, x in enumerate(spectra) if x.any()
        ]
        for quantity in (x for x in truths if x != "time_unit"):  # which is theta rescaled
            found = [x.derived.get(quantity) for x in fits]
            truth, found = truths[quantity][0], [x for x in found if x and x.identified]
            if len(found) >= 30:
                covered = [x.lower <= truth <= x.upper for x in found]
                yield coverage(f"{fits[0].label}, {on(loci)}: {quantity}", covered, high=1)
