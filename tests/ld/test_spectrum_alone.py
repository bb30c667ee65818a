"""A fit to a joint spectrum without two-locus statistics."""

import numpy as np
import pytest

from coalscope import InputError, api, ld, sfs
from coalscope.demo import TRUTH
from tests.helpers import DEMO

QUICK = {"model": "split-mig", "replicates": 40, "starts": 1, "jobs": 1}


@pytest.fixture(scope="module")
def counted():
    return sfs.stats(DEMO / "genotypes.vcf.gz", samples=DEMO / "pops.tsv", joint=True, jobs=1)


def test_a_mutation_rate_gives_the_scale_and_the_intervals_hold_the_truth(counted, tmp_path):
    counted.write_dadi(tmp_path / "joint.fs")
    found = ld.fit(tmp_path / "joint.fs", mutation_rate=5e-9, callable_length=3e7, **QUICK)
    assert found.populations == ["north", "south"]
    for name, truth in TRUTH["ld"].items():
        assert found.parameters[name].lower < truth < found.parameters[name].upper
    assert found.parameters["Na"].upper < 2 * found.parameters["Na"].lower
    assert any("as fast as mutation" in x for x in found.doubts())
    assert (
        "projected to 8 by 8"
        in api.report(found, output=tmp_path / "x.html").summary()["results"][0]["methods"]
    )


def test_without_a_scale_the_fit_is_refused(counted, tmp_path):
    with pytest.raises(InputError, match="only the ratios"):
        ld.fit(counted.joint(), **QUICK)
    with pytest.raises(InputError, match="no statistics, bins"):
        ld.fit(counted.joint(), **QUICK, bins_to=1e-4)
    with pytest.raises(InputError, match="too few sites"):
        ld.fit(np.ones((5, 5)), **QUICK, fix={"Na": 1e4})
    counted.save(tmp_path / "sfs.npz")
    with pytest.raises(InputError, match="sfs export"):
        ld.fit(tmp_path / "sfs.npz", **QUICK)
