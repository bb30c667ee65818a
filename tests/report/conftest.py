import pandas as pd
import pytest

from coalscope import ibd, ld, sfs
from tests.helpers import DEMO
from tests.report.pages import AWKWARD

NARROW = {
    "null": "kingman",
    "alternative": ["xi-beta"],
    "fix": {"misorientation": 0},
    "replicates": 60,
}


@pytest.fixture(scope="session")
def ibd_stats():
    """The demo's segments, in populations with awkward names."""
    table = pd.read_csv(DEMO / "locations.tsv", sep="\t", comment="#")
    column, row = (pd.qcut(table[axis], 3, labels=False) for axis in "xy")
    names = [*AWKWARD, *"CDEFGHI"]
    table["population"] = [names[i] for i in 3 * column + row]
    return ibd.stats(DEMO / "segments.tsv.gz", samples=table, chromosomes=DEMO / "chromosomes.tsv")


@pytest.fixture(scope="session")
def ibd_result(ibd_stats):
    return ibd.fit(ibd_stats)


@pytest.fixture(scope="session")
def ld_stats():
    table = pd.read_csv(DEMO / "pops.tsv", sep="\t", header=0, names=["id", "population"])
    table["population"] = table["population"].map(dict(zip(["north", "south"], AWKWARD)))
    return ld.stats(DEMO / "genotypes.vcf.gz", samples=table, rate=1e-8)


@pytest.fixture(scope="session")
def ld_result(ld_stats):
    return ld.fit(ld_stats, model="split-mig", starts=1)


@pytest.fixture(scope="session")
def comparison(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loci")
    truth = "--model xi-beta --set alpha=1.1 --sample-size 40 --loci 12 --theta 20 --seed 1"
    cli.run("sfs", "simulate", *truth.split(), "--genotypes", folder)
    sfs.stats(folder / "genotypes.vcf").save(folder / "sfs.npz")
    return sfs.compare(folder / "sfs.npz", **NARROW, mask_classes=[])


@pytest.fixture(scope="session")
def power():
    return sfs.power(sample_size=20, sites=300, loci=4, values={"alpha": [1.9, 1.1]}, **NARROW)
