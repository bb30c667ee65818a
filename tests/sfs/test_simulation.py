import msprime
import numpy as np
import pytest
import tskit

from coalscope import InputError, sfs
from coalscope.sfs.models import moran
from coalscope.sfs.simulation import genealogies, trees
from tests.reference import sfs as slow


def assert_same_means(a, b):
    errors = np.sqrt(a.var(axis=0) / len(a) + b.var(axis=0) / len(b))
    assert (np.abs(a.mean(axis=0) - b.mean(axis=0)) < 4 * errors).all()


MODELS = [
    sfs.Kingman(growth=3),
    sfs.Beta(alpha=1.3),
    sfs.Beta(alpha=1.7, growth=8),
    sfs.Dirac(psi=0.4),
]
OTHERS = [
    sfs.XiBeta(alpha=1.2, growth=2),
    sfs.XiDirac(psi=0.9),
    sfs.EldonWakeley(psi=0.8),
    sfs.PoissonDirichlet(concentration=4, growth=1),
    sfs.ThreeEpoch(time=0.1, middle_size=0.1, middle_drift=0.5, ancient_size=2),
]


@pytest.mark.parametrize(
    ("replicates", "linkage"),
    [(50_000, {"loci": 1}), (10_000, {"loci": 5}), (1000, {"loci": 3, "recombination": [0.5, 2]})],
)
@pytest.mark.parametrize("model", MODELS + OTHERS)
def test_simulated_lengths_have_the_expected_mean(model, replicates, linkage):
    lengths = sfs.simulate(model, sample_size=20, replicates=replicates, seed=1, **linkage)
    assert_same_means(lengths.mean(axis=1), sfs.expected(model, sample_size=20)[None])


@pytest.mark.parametrize("model", MODELS)
def test_simulated_second_moments_match_the_plain_simulator(model):
    rng = np.random.default_rng(1)
    plain = np.array([slow.genealogy(model, 6, rng) for _ in range(3000)])
    fast = sfs.simulate(model, sample_size=6, replicates=50_000, seed=1)
    assert_same_means(*(np.sqrt(x[:, :, None] * x[:, None, :2]) for x in (plain, fast)))


def test_the_shape_of_beta_genealogies_matches_msprimes():
    options = {"ploidy": 1, "population_size": 1, "num_replicates": 3000, "random_seed": 1}
    trees = msprime.sim_ancestry(12, model=msprime.BetaCoalescent(alpha=1.4), **options)
    theirs = np.array(
        [t.allele_frequency_spectrum(mode="branch", polarised=True)[1:-1] for t in trees]
    )
    ours = sfs.simulate(sfs.Beta(alpha=1.4), sample_size=12, replicates=50_000, seed=1)
    assert_same_means(*(x / x.sum(axis=1, keepdims=True) for x in (theirs, ours)))


def test_sites_are_fixed_or_follow_theta_and_a_seed_repeats():
    options = {"sample_size": 5, "replicates": 20_000, "seed": 1}
    fixed = sfs.simulate(sfs.Kingman(), sites=7, **options)
    assert (fixed.sum(axis=1) == 7).all()
    assert (fixed == sfs.simulate(sfs.Kingman(), sites=7, **options)).all()
    assert_same_means(sfs.simulate(sfs.Kingman(), theta=6, **options), 6 / np.arange(1, 5)[None])


def products(lengths):
    flat = lengths.reshape(len(lengths), -1)
    return flat[:, :, None] * flat[:, None]


def by_graph(model, n, replicates, loci, places):
    out = np.zeros((replicates, loci, n - 1))
    genealogies.graph(
        model, np.arange(n - 1), np.array(places, float), np.random.default_rng(1), out
    )
    return out


@pytest.mark.parametrize(
    "model",
    [
        sfs.Beta(alpha=1.3),
        sfs.Dirac(psi=0.6),
        sfs.XiBeta(alpha=1),
        sfs.PoissonDirichlet(concentration=2),
    ],
)
def test_unlinked_loci_share_events_as_the_pooled_chain_does(model):
    wanted = slow.phase_type(model, 3, loci=2)[1][None]
    assert_same_means(
        products(sfs.simulate(model, sample_size=3, replicates=200_000, loci=2, seed=1)), wanted
    )
    assert_same_means(products(by_graph(model, 3, 100_000, 2, [0])), wanted)


@pytest.mark.parametrize("model", [sfs.XiBeta(alpha=1.6), sfs.XiDirac(psi=0.3), sfs.Dirac(psi=0.2)])
def test_drawing_only_the_events_that_merge_keeps_the_loci_covarying(model):
    fast = sfs.simulate(model, sample_size=12, replicates=40_000, loci=4, seed=1)
    assert_same_means(*(products(x[..., :3]) for x in (fast, by_graph(model, 12, 20_000, 4, [0]))))


@pytest.mark.parametrize("recombination", [0, 0.5, 5])
def test_linked_loci_covary_as_griffiths_found(recombination):
    wanted = np.array([1 + slow.two_locus_covariance(recombination)])
    assert_same_means(
        by_graph(sfs.Kingman(), 2, 200_000, 2, [0, recombination]).prod(axis=1) / 4, wanted[None]
    )


@pytest.mark.parametrize(
    "model", [sfs.XiBeta(alpha=1.3, growth=2), sfs.Beta(alpha=1.5), sfs.Kingman(growth=5)]
)
def test_the_recombination_graph_matches_msprimes(model, monkeypatch):
    monkeypatch.setattr(trees, "_SMALL_GRAPH", 0)
    theirs = sfs.simulate(model, sample_size=5, replicates=4000, loci=2, recombination=2, seed=1)
    assert_same_means(
        *(np.sqrt(products(x).clip(0)) for x in (theirs, by_graph(model, 5, 40_000, 2, [0, 2])))
    )


def test_pairs_of_distant_sites_are_independent():
    mean = sfs.expected(sfs.Dirac(psi=0), sample_size=5)
    found = sfs.expected_pairs(sfs.Dirac(psi=0), sample_size=5, recombination=100)
    assert found == pytest.approx(np.outer(mean, mean) / mean.sum() ** 2, rel=0.1)


def test_a_users_xi_measure_matches_the_four_fold_model():
    own = sfs.Xi(atoms={(): 2, (0.2,) * 4: 0.64}, growth=1)
    wanted = sfs.expected(sfs.FourFold(of=sfs.EldonWakeley(psi=0.8), growth=1), sample_size=12)
    assert_same_means(sfs.simulate(own, sample_size=12, replicates=50_000, seed=1), wanted[None])


def test_subordinated_kingman_has_its_laplace_exponents_spectrum(caplog):
    model, (rates, weights) = sfs.SubordinatedKingman(rate=3, jump=0.2), moran.kingman_modes(12)
    exponents = rates - 3 * np.expm1(-0.2 * rates)
    assert sfs.expected(model, sample_size=12) == pytest.approx(
        exponents[0] / exponents @ weights, 0.03
    )
    assert "not exact" in caplog.text


def test_sweeps_keep_the_time_unit_and_without_escape_are_stars():
    pairs = sfs.simulate(
        sfs.Sweeps(rate=20, strength=500, escape=0.1), sample_size=2, replicates=50_000, seed=1
    )
    assert_same_means(pairs, np.array([[2]]))
    stars = sfs.simulate(
        sfs.Sweeps(rate=3, strength=500, escape=0), sample_size=8, replicates=50_000, seed=1
    )
    assert_same_means(stars, sfs.expected(sfs.Lambda(atoms={0: 1, 1: 3}), sample_size=8)[None])


@pytest.mark.parametrize(
    "model", [sfs.XiDirac(psi=0.5), sfs.Kingman(growth=1), sfs.XiBeta(alpha=1.5)]
)
@pytest.mark.parametrize("recombination", [None, 1])
def test_tree_sequences_have_the_expected_sites(model, recombination):
    rng, options = (
        np.random.default_rng(1),
        {"loci": 3, "recombination": recombination, "theta": 10},
    )
    made = [sfs.simulate_trees(model, sample_size=6, seed=rng, **options) for _ in range(200)]
    assert all(tree.num_roots == 1 for x in made for tree in x.trees())
    spectra = np.array([x.allele_frequency_spectrum(polarised=True)[1:-1] for x in made])
    assert_same_means(spectra, 5 * sfs.expected(model, sample_size=6)[None])


def test_simulated_genotypes_are_what_stats_reads(cli, tmp_path):
    model = ["--model", "xi-beta", "--set", "alpha=1.3", "--sample-size", 12]
    cli.run("sfs", "simulate", *model, "--loci", 4, "--sites", 300, "--genotypes", tmp_path)
    wanted = tskit.load(tmp_path / "genealogies.trees").allele_frequency_spectrum(
        windows=np.arange(5), polarised=True
    )[:, 1:-1]
    assert sfs.stats(tmp_path / "genotypes.vcf").spectrum().by_locus == pytest.approx(wanted)


def test_results_do_not_depend_on_the_workers(eager):
    options = {"sample_size": 30, "replicates": 3000, "loci": 30, "seed": 1}
    one, two = (sfs.simulate(sfs.Beta(alpha=1.2), jobs=jobs, **options) for jobs in (1, 2))
    assert (one == two).all()


@pytest.mark.parametrize(
    "population",
    [
        sfs.Schweinsberg(size=12, alpha=1.4),
        sfs.Huillet(size=12, alpha=1.4),
        sfs.Moran(size=8, offspring={1: 0.8, 5: 0.2}),
        sfs.DiploidMoran(size=6, offspring={1: 0.3, 4: 0.7}),
    ],
)
def test_populations_match_their_plain_twins(population):
    rng, size = np.random.default_rng(1), population.size
    if hasattr(population, "alpha"):
        arguments = slow.pareto_genealogy, size, 1.4, isinstance(population, sfs.Schweinsberg)
    else:
        arguments = slow.brood_genealogy, size, population.ploidy, population.broods
    plain = np.array([arguments[0](*arguments[1:], 4, rng) for _ in range(1000)])
    fast = sfs.simulate(population, sample_size=4, replicates=20_000, seed=1)
    assert_same_means(plain * population.pair_coalescence, fast)


@pytest.mark.parametrize(
    "population",
    [
        sfs.Schweinsberg(size=50, alpha=1.1),
        sfs.Huillet(size=50, alpha=1.7),
        sfs.EldonWakeleyMoran(size=20, psi=0.5, gamma=1),
    ],
)
def test_a_haploid_pair_waits_one_over_its_chance_of_coalescence(population):
    assert_same_means(
        sfs.simulate(population, sample_size=2, replicates=20_000, seed=1), np.array([[2]])
    )


def test_the_populations_limits_are_the_reviews():
    def spectrum(model):
        return sfs.expected(model, sample_size=10)

    found = sfs.EldonWakeleyMoran(size=10**6, psi=0.4).limit
    assert spectrum(found) == pytest.approx(spectrum(sfs.EldonWakeley(psi=0.4)), 1e-4)
    example = sfs.DiploidSweepstakes(size=10**6, psi=0.5, c=8)
    assert 4e12 * example.pair_coalescence == pytest.approx(4 + 8 * 0.25, 1e-4)
    wanted = sfs.FourFold(of=sfs.Lambda(atoms={0: 4, 0.5: 2}))
    assert spectrum(example.limit) == pytest.approx(spectrum(wanted), 1e-4)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sfs.Moran(size=10**6), {}, "take too long"),
        (sfs.Moran(size=100), {"loci": 2}, "haploid"),
        (sfs.Kingman(), {"recombination": 1}, "Give --loci"),
        (sfs.Dirac(psi=0.1), {"loci": 5000, "recombination": 1}, "loci at most"),
        (sfs.Kingman(), {"loci": 2, "recombination": 2 * trees.MOST_RECOMBINATION}, "between"),
    ],
)
def test_simulations_out_of_reach_are_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        sfs.simulate(model, sample_size=10, **options)


@pytest.mark.parametrize(
    ("model", "wrong", "words"),
    [(sfs.Moran(size=20), 0, "spectra alone"), (sfs.Kingman(), 3, "misorientation must be")],
)
def test_genotypes_that_cannot_be_simulated_are_refused(tmp_path, model, wrong, words):
    with pytest.raises(InputError, match=words):
        sfs.simulate_files(model, output=tmp_path, sample_size=4, sites=5, misorientation=wrong)
