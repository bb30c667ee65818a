import msprime
import numpy as np
import pytest

from coalscope import InputError, sfs
from coalscope.genome.spectrum_files import read_joint_spectrum, read_spectrum


@pytest.fixture(scope="module")
def stats():
    """Two populations on 40 blocks of 100 kb."""
    history = msprime.Demography.island_model([1e4, 1e4], 1e-4)
    options = {"sequence_length": 4e6, "recombination_rate": 2e-10, "random_seed": 1}
    trees = msprime.sim_ancestry({0: 3, 1: 2}, demography=history, **options)
    trees = msprime.sim_mutations(trees, 5e-9, discrete_genome=False, random_seed=1)
    return sfs.stats(trees, joint=True, screen=False, calls="outbred")


def test_replicates_vary_as_much_as_the_blocks_do(stats, tmp_path):
    made = sfs.export(stats, output=tmp_path, population="pop_0", bootstrap=300)
    assert read_spectrum(made.observed).summary() == stats.spectrum("pop_0").summary()
    drawn = np.array([read_spectrum(x).counts for x in tmp_path.glob("bootstrap???.fs")])
    blocks = stats.spectrum_by_block("pop_0")
    blocks = blocks[blocks.any(axis=1)]
    assert (len(drawn), made.blocks) == (300, len(blocks)) and len(blocks) >= 39
    assert drawn.mean(axis=0) == pytest.approx(blocks.sum(axis=0), rel=0.04)
    assert drawn.std(axis=0) == pytest.approx(blocks.std(axis=0) * len(blocks) ** 0.5, rel=0.15)


@pytest.mark.parametrize(("folded", "ending"), [(False, "_DSFS.obs"), (True, "_MSFS.obs")])
def test_both_formats_hold_the_same_joint_replicates(stats, tmp_path, folded, ending):
    options = {"output": tmp_path, "bootstrap": 3, "folded": folded, "callable_length": 4e6}
    for name in ("dadi", "fastsimcoal"):
        sfs.export(stats, format=name, **options)
    observed = read_joint_spectrum(tmp_path / "observed.fs")[0]
    assert observed == pytest.approx(stats.joint(folded=folded).data)
    dadi, other = (read_joint_spectrum(tmp_path / f"bootstrap2{x}")[0] for x in (".fs", ending))
    assert dadi.shape == (7, 5) and other.sum() == pytest.approx(4e6)
    assert other.ravel()[1:] == pytest.approx(dadi.ravel()[1:]) and (dadi != observed).any()


def test_the_command_writes_fastsimcoals_layout(cli, stats, tmp_path):
    stats.save(path := tmp_path / "x.npz")
    options = "--population", "pop_1", "--format", "fastsimcoal", "--folded"
    assert "removeZeroSFS" in cli.run("sfs", "export", path, *options, "-o", tmp_path / "f").stderr
    found = read_spectrum(tmp_path / "f" / "observed_MAFpop0.obs")
    assert found.summary() == stats.spectrum("pop_1", folded=True).summary()
    assert (
        "names a folder" in cli.run("sfs", "export", path, *options, "-o", "x.obs", status=2).stderr
    )


def test_one_locus_has_no_bootstrap(tmp_path):
    one = sfs.stats(sfs.simulate_trees(sfs.Kingman(), sample_size=8, sites=50, seed=1))
    with pytest.raises(InputError, match="needs 16 blocks, and these stats have 1"):
        sfs.export(one, output=tmp_path / "x", bootstrap=10)
    assert not (tmp_path / "x").exists()
