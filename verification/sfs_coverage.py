"""Do the default intervals hold the truth, when all the sites lie on one genealogy?"""

from coalscope import sfs
from coalscope.sfs import models
from verification import coverage, covers

CASES = [
    ("beta", {"alpha": 1.5, "misorientation": 0.05}, 100, 50),
    ("beta", {"alpha": 1.2, "misorientation": 0.02}, 100, 3000),
    ("beta", {"alpha": 1.7}, 40, 300),
    ("dirac", {"psi": 0.2, "misorientation": 0.05}, 60, 300),
    ("kingman", {"growth": 20, "misorientation": 0.05}, 100, 300),
    ("beta", {"alpha": 1.5, "growth": 5, "misorientation": 0.05}, 100, 1000),
]


def run(replicates=500):
    for model, truth, n, sites in CASES:
        own = {name: x for name, x in truth.items() if name != "misorientation"}
        folded = "misorientation" not in truth
        spectra = sfs.simulate(
            models.build(model, own),
            sample_size=n,
            replicates=replicates,
            sites=sites,
            misorientation=truth.get("misorientation", 0),
            folded=folded,
            seed=1,
        )
        fits = [
            sfs.fit(
                sfs.Spectrum.of(x, n, folded=folded), model=model, growth="growth" in own, seed=i
            )
            for i, x in enumerate(spectra)
        ]
        for name, value in truth.items():
            label = f"{model}, n = {n}, {sites} sites{', folded' * folded}: {name} = {value}"
            yield coverage(label, [covers(fit, name, value) for fit in fits])
