"""Do the default intervals hold on designs, densities, patches and seeds that played no part in
choosing their form or their constants? Each row is the worst of five parameters: those of the
constant model and of the power law. Width is the median interval's, over the width that the
estimates' real scatter needs, for the parameter where that is largest. The fits are the default
ones, but the transect's are told that it crosses a plane.
"""

import numpy as np

from coalscope import ibd
from verification import Check, coverage, covers, ibd_designs


def excess_width(fits, name, truth):
    found = [fit.parameters[name] for fit in fits]
    rows = np.array([(x.estimate, x.lower, x.upper, truth) for x in found])
    estimate, lower, upper, true = (rows if name == "beta" else np.log(rows)).T
    return np.median(upper - lower) / (2 * 1.96 * np.sqrt(np.mean((estimate - true) ** 2)))


def run(replicates=200):
    for title, design in ibd_designs.DESIGNS.items():
        for kind, landscape in ibd_designs.LANDSCAPES.items():
            data = [ibd_designs.simulated(design, landscape, 1000 + i) for i in range(replicates)]
            checks, widths = [], []
            for model in ("constant", "power"):
                fits = [
                    ibd.fit(stats, model=model, habitat=design.habitat, jobs=1) for stats in data
                ]
                for name in fits[0].free:
                    covered = [covers(fit, name, design.truth[name]) for fit in fits]
                    checks.append(coverage(f"{title}, {kind}: {name}, {model}", covered, 0.93, 1))
                    widths.append(excess_width(fits, name, design.truth[name]))
            yield min(checks, key=lambda check: check.value)
            yield Check(f"{title}, {kind}: width", max(widths), 0, 2)
