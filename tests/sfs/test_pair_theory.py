import itertools as it

import msprime
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coalscope import sfs
from coalscope.sfs.pairs import cones, contrasts, shapes, theory
from tests.reference import pairs as slow

SIZE = 1e4
HISTORIES = st.builds(
    sfs.ThreeEpoch,
    time=st.floats(0.005, 1),
    middle_size=st.floats(-4, 3).map(np.exp),
    middle_drift=st.floats(0.01, 2),
    ancient_size=st.floats(-4, 3).map(np.exp),
)


@pytest.mark.parametrize("rho", [0, 0.3, 3, 20])
def test_a_constant_size_gives_ohta_and_kimuras_disequilibrium(rho):
    counts = theory.expected(sfs.Kingman(), rho)
    for genomes in range(shapes.GENOMES, 4, -1):
        counts = theory.dropping_one(genomes) @ counts
    squares = products = 0  # D^2 and p (1 - p) q (1 - q), from four genomes in every order
    for count, held in zip(counts, shapes.haplotypes(4)):
        for a, b, c, d in it.permutations(np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], held, 0)):
            squares += count * (a - b).prod() * (c - d).prod() / 4
            products += count * a[0] * (1 - b[0]) * c[1] * (1 - d[1])
    found = squares / products
    assert found == pytest.approx((10 + rho) / (22 + 13 * rho + rho**2), rel=2e-3)


@pytest.mark.parametrize(
    ("model", "theirs", "ploidy", "rho"),
    [
        (sfs.Kingman(growth=10), None, 1, 8),
        (contrasts.RIVAL, msprime.BetaCoalescent(alpha=contrasts.RIVAL.alpha), 2, 1),
    ],
)
def test_the_shapes_are_those_of_msprimes_trees(model, theirs, ploidy, rho):
    unit = sfs.generations_per_unit(model, SIZE)
    history = msprime.Demography.isolated_model([SIZE], growth_rate=[model.growth / unit])
    sequences = msprime.sim_ancestry(
        6 // ploidy,
        ploidy=ploidy,
        demography=history,
        model=theirs,
        sequence_length=2,
        recombination_rate=rho / 2 / unit,
        num_replicates=2000,
        random_seed=1,
        record_provenance=False,
    )
    found = np.array([slow.branch_products(x.at(0), x.at(1)) for x in sequences]) / unit**2
    errors = found.std(axis=0) / len(found) ** 0.5
    assert np.abs((found.mean(axis=0) - theory.expected(model, rho, 6)) / errors).max() < 4


@pytest.fixture(scope="module")
def contrast():
    """For 100,000 pairs with independent noise, against sweepstakes at a low rho."""
    total = theory.expected(contrasts.RIVAL, 0.2)
    total *= 1e5 / total.sum()
    white = np.diag((30 * total + 1) ** -0.5)
    return contrasts.between(*contrasts.both_cones("outbred", folded=False), total, white).weights


def mark(weights, counts):
    return weights @ counts / counts.sum()


@settings(max_examples=25, deadline=None)
@given(HISTORIES, st.floats(0, 3), st.floats(0, 0.1))
def test_no_history_of_sizes_leaves_the_mark_of_multiple_mergers(contrast, model, rho, error):
    pair_time = sfs.expected_length(model, sample_size=2) / 2
    counts = shapes.misoriented(error) @ theory.expected(model, rho / pair_time)
    assert mark(contrast, counts) < 0.05


def test_a_boom_between_two_bottlenecks_with_some_misorientation_lies_in_the_cone():
    """Distances are in squared standard errors, for a million pairs."""
    boom = sfs.ThreeEpoch(time=0.33, middle_size=500, middle_drift=0.03, ancient_size=1)
    total = shapes.misoriented(0.03) @ theory.expected(boom, 0.02)
    total *= 1e6 / total.sum()
    white = np.diag((30 * total + 1) ** -0.5)
    filled = cones.around(sfs.Kingman(), "outbred", total, white, folded=False)
    scattered = contrasts.both_cones("outbred", folded=False)[0]
    near, far = (
        np.sum((white @ (total - x.nearest(white, total))) ** 2) for x in (filled, scattered)
    )
    assert near < far / 2 < 2


def test_the_mark_is_1_under_the_rival_and_grows_with_the_skew(contrast):
    marks = [mark(contrast, theory.expected(sfs.XiBeta(alpha=x), 0.2)) for x in (1.9, 1.7, 1.5)]
    assert 0 < marks[0] < marks[1] < marks[2]
    assert marks[1] == pytest.approx(1, abs=0.1)


def test_the_working_set_finds_the_nearest_point_of_the_whole_cone():
    rng = np.random.default_rng(2)
    generators = rng.dirichlet(np.full(12, 20), 500)
    cone = cones.Cone(generators)
    for point in 1e4 * rng.dirichlet(np.ones(12), 3):
        white = np.diag(rng.uniform(0.1, 1, 12))
        assert cone.nearest(white, point) == pytest.approx(slow.nearest(generators, white, point))
