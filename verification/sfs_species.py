"""What the unfolded spectra of 45 species support. They were compiled by Freund et al. (2023).

The spectra do not say how their sites are linked. Each is tested as one locus, which is the most
cautious, and as 1,000 unlinked loci. The statistic is twice the log ratio of the best model of
multiple mergers to the best smooth history of sizes; where it is not positive, p is 1. Alpha is
that of a Beta coalescent without growth, and assumes that model.
"""

import json

from coalscope import sfs
from verification import OUTSIDE

COLUMNS = (
    "Species",
    "Genomes",
    "Sites",
    "Alpha",
    "Statistic",
    "p, 1 locus",
    "p, 1,000 loci",
    "Result",
)


def run():
    for own in json.loads((OUTSIDE / "spectra" / "freund2023.json").read_text()):
        spectrum = sfs.Spectrum.of(own["counts"], own["sample_size"])
        found = [sfs.compare(spectrum, loci=1, replicates=199, jobs=1)]
        if found[0].test.shown > 0:
            found.append(sfs.compare(spectrum, loci=1000, replicates=199, jobs=1))
        alpha = next(x for x in found[0].models if x.model == "beta").values["alpha"]
        yield (
            f"{own['species']} ({own['id']})",
            *(f"{x:,.0f}" for x in (spectrum.sample_size, spectrum.sites)),
            *(f"{alpha:.2f}", f"{found[0].test.shown:,.1f}"),
            *(f"{found[i].p_value:.2g}" for i in (0, -1)),
            " or ".join(dict.fromkeys(x.conclusion for x in found)),
        )
