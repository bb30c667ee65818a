"""Each kind of input, from the command line to the curve. The genotypes are the demo's."""

import gzip
import os

import demes
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from coalscope import history, ld, sfs
from coalscope.core.errors import InputError
from coalscope.demo import CRASH, HISTORY
from coalscope.genome.spectrum_files import write_dadi
from coalscope.history.signal import EDGES
from coalscope.history.signals import inputs, short_range
from tests.helpers import DEMO
from verification import history_segments, history_troubles, pedigrees

VCF, RATE = DEMO / "population.vcf.gz", ("--rate", 1e-8)


@pytest.fixture(scope="module")
def genomes():
    table = pd.read_csv(VCF, sep="\t", comment="#", header=None)
    calls = np.array(table.iloc[:, 9:], "S3")[..., None].view(np.uint8)[..., ::2] - ord("0")
    return pedigrees.Genomes(table[0].to_numpy(), table[1].to_numpy(), calls.astype(np.int8))


@pytest.fixture(scope="module")
def whole():
    return history.stats(VCF, rate=1e-8, jobs=1)


def assert_finds_the_crash(curve):
    for time, size in HISTORY.items():
        assert curve.at(time).lower < size < curve.at(time).upper
    (crash,) = curve.changes()
    assert crash.after.estimate < crash.before.estimate / 5
    assert CRASH / 2 < np.sqrt(crash.began * crash.ended) < CRASH * 2


def test_the_result_has_its_sentence_table_and_demes_model(cli, whole, tmp_path):
    whole.save(stats := tmp_path / "stats.npz")
    saved = "-o", tmp_path / "fit.json", "--save-model", tmp_path / "fit.yaml"
    text = cli.run("history", stats, "--generation-time", 4, *saved).stdout
    assert "The effective size fell from about" in text and "years) ago" in text
    curve = (found := history.Result.load(tmp_path / "fit.json")).history
    assert_finds_the_crash(curve)
    assert found.warnings == [] and found.fit_p_value > 0.05 and "long-range LD" in found.alone
    (deme,) = demes.load(tmp_path / "fit.yaml").in_generations().demes
    sizes = [deme.size_at(t - 0.5) for t in curve.generations]
    assert sizes == pytest.approx(curve.size, rel=1e-3)
    table = cli.run("show", tmp_path / "fit.json", "--tsv").stdout.splitlines()
    assert table[0].split() == ["generations", "years", "size", "lower", "upper"]
    assert len(table) == 1 + len(curve.size)


@pytest.mark.parametrize("kind", ["missing", "haploid", "pseudo-haploid", "filtered"])
def test_imperfect_calls_show_the_same_crash(genomes, kind, tmp_path):
    rng, options = np.random.default_rng(1), {}
    calls, chance = genomes.dosages, rng.random(genomes.dosages.shape)
    if kind == "missing":
        calls = np.where(chance < 0.25, -1, calls)
    elif kind == "filtered":
        genomes, calls = genomes.of(slice(None), 0.2), None
    else:
        calls, options = np.where(calls == 1, 2 * (chance < 0.5), calls), {"calls": kind}
    if kind == "haploid":  # the demo is unphased, so take whole gametes from a simulation
        crash = pedigrees.demography([(CRASH, 100), (CRASH, 1500)])
        genomes = pedigrees.simulate(crash, 20, seed=1, chromosomes=3, snps=5000)
        calls = 2 * genomes.alleles.reshape(-1, 40)
    found = history.fit(pedigrees.write_plink(genomes, tmp_path / "x", calls), jobs=1, **options)
    assert_finds_the_crash(found.history)


def test_families_make_no_second_crash(genomes, tmp_path):
    families = history_troubles.with_children(genomes, [(0, 1)] * 10, seed=1)
    found = history.fit(pedigrees.write_plink(families, tmp_path / "x"), jobs=1)
    assert found.history.at(2).estimate > 50
    assert all(x.began > 5 for x in found.history.changes())
    assert any("close relatives" in x for x in found.warnings)


def test_admixture_is_found_and_makes_no_crash(tmp_path):
    mixed = pedigrees.simulate(pedigrees.admixed(8, 0.5), {0: 40}, seed=1, chromosomes=3, snps=9000)
    found = history.fit(pedigrees.write_plink(mixed, tmp_path / "x"), jobs=1)
    assert any("mixed with another" in x for x in found.warnings)
    assert not any(map(history_troubles.is_crash, found.history.changes()))
    assert all(found.history.at(t).lower < 1000 < found.history.at(t).upper for t in (3, 30))


def test_without_a_map_the_size_is_todays(cli):
    found = cli.json("history", VCF, "--jobs", 1)["history"]
    assert found["generations"][0] == 1 and found["generations"][-1] < 10
    assert 40 < found["lower"][0] < HISTORY[5] < found["upper"][0] < 300


def test_parts_and_a_cluster_give_the_sums_of_one_run(cli, whole, scheduler, tmp_path):
    paths = [tmp_path / f"{i}.npz" for i in (1, 2)]
    for i, path in enumerate(paths, 1):
        cli.run("history", VCF, *RATE, "--jobs", 1, "--part", f"{i}/2", "--save-stats", path)
    assert "part" in cli.error("history", paths[0])
    cli.run("merge", *paths, "-o", tmp_path / "all.npz")
    scattered = history.stats(VCF, rate=1e-8, scheduler=scheduler)
    for other in history.Stats.load(tmp_path / "all.npz"), scattered:
        assert other.columns()["sigma_d2"] == pytest.approx(whole.columns()["sigma_d2"], rel=1e-6)
        assert other.short_range.sums.sum(0) == pytest.approx(whole.short_range.sums.sum(0))


def test_saved_stats_take_the_inputs_of_a_fit_without_them(cli, write, tmp_path):
    ids = write("ids.tsv", "id\tx_km\ty_km\n" + "".join(f"bird{i}\t{i}\t0\n" for i in range(1, 21)))
    write_dadi(sfs.Spectrum.of(3000 // np.arange(1, 10), 10), spectrum := tmp_path / "x.fs", "")
    options = *RATE, "--jobs", 1, "--samples", ids, "--save-stats", tmp_path / "x.npz"
    text = (run := cli.run("history", VCF, spectrum, *options)).stdout
    assert "not used" not in run.stderr
    assert "long-range LD: 20 samples" in text and "\n  spectrum:" in text


@pytest.mark.parametrize("genomes", [5, 6, 10])
@pytest.mark.parametrize(("name", "rows"), [("counts.txt", 1), ("blocks.sfs", 5)])
def test_a_spectrum_as_wide_as_a_callers_layout_is_no_segments(write, genomes, name, rows):
    row = " ".join(map(str, 3000 // np.arange(1, genomes + 2)))
    assert inputs.kind_of(write(name, f"{row}\n" * rows)) == inputs.SPECTRUM


def test_a_table_of_populations_can_come_from_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w") as pipe:
        pipe.write("id\tpopulation\n" + "".join(f"bird{i}\ta\n" for i in range(1, 21)))
        pipe.close()
        assert history.fit(VCF, samples=f"/dev/fd/{reading}", jobs=1).population == "a"


def test_a_rate_or_samples_cannot_change_stats_and_it_says_so(cli, whole, write, tmp_path):
    whole.save(stats := tmp_path / "stats.npz")
    said = cli.run(
        "history", stats, "--rate", 5e-8, "--samples", write("x.tsv", "id\nbird1\n")
    ).stderr
    assert "--rate was not used" in said and "--samples was not used" in said


def test_a_spectrum_alone_needs_the_rates_and_then_finds_growth(cli, tmp_path):
    import msprime

    model = msprime.Demography.isolated_model([50_000])
    model.add_population_parameters_change(2000, initial_size=5000)
    trees = msprime.sim_ancestry(15, demography=model, num_replicates=3000, random_seed=1)
    options = {"mode": "branch", "polarised": True}
    lengths = np.mean([x.allele_frequency_spectrum(**options) for x in trees], axis=0)
    counts = np.random.default_rng(1).poisson(0.05 * lengths[1:-1])
    write_dadi(sfs.Spectrum.of(counts, 30), path := tmp_path / "growth.fs", "")
    assert "--mutation-rate" in cli.error("history", path)
    curve = history.fit(path, mutation_rate=1e-8, callable_length=5e6).history
    for time, size in (1000, 50_000), (8000, 5000):
        assert curve.at(time).lower < size < curve.at(time).upper < 10 * size
    assert curve.generations[0] > 40


def test_segments_alone_find_a_crash():
    table = history_segments.segments([(CRASH, 100), (CRASH, 1500)], 25, seed=1)
    curve = history_segments.fitted(table, 25).history
    assert 50 < curve.at(8).lower < 100 < curve.at(8).upper < 200
    assert curve.at(45).estimate > 500 and curve.generations[-1] < 200


def test_several_populations_are_fitted_one_at_a_time(cli, write):
    rows = "".join(f"bird{i + 1}\t{'ab'[i % 2]}\n" for i in range(30))
    table = "--samples", write("pops.tsv", "id\tpopulation\n" + rows)
    assert "Give --population: a, b" in cli.error("history", VCF, *table)
    found = {x: history.fit(VCF, samples=table[1], population=x, jobs=1) for x in "ab"}
    assert [x.population for x in found.values()] == ["a", "b"]
    assert found["a"].history.size != found["b"].history.size
    assert b">b</text>" in history.Together(found).figure().render("svg")


@pytest.mark.parametrize("kind", ["genotypes", "ld", "sfs"])
def test_samples_of_different_ages_are_refused(kind):
    ids = [f"bird{i + 1}" for i in range(8)]
    table = pd.DataFrame({"id": ids, "age_years": [0, 200] * 4})
    options = {"samples": table.assign(population="a"), "region": "1", "jobs": 1}
    with pytest.raises(InputError, match="differ in age"):
        if kind == "genotypes":
            history.fit(VCF, samples=table)
        history.fit(
            ld.stats(VCF, rate=1e-8, **options) if kind == "ld" else sfs.stats(VCF, **options)
        )


def test_short_unplaced_loci_leave_the_scale_open(write):
    import msprime

    loci = msprime.sim_ancestry(
        10, population_size=3000, sequence_length=150, num_replicates=600, random_seed=1
    )
    names = "\t".join(f"s{i}" for i in range(10))
    rows = [f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}"]
    for i, trees in enumerate(loci, 1):
        for x in msprime.sim_mutations(trees, 5e-7, model="binary", random_seed=i).variants():
            calls = "\t".join(f"{a}/{b}" for a, b in x.genotypes.reshape(-1, 2))
            rows.append(f"tag{i}\t{x.site.position + 1:.0f}\t.\tA\tC\t.\t.\t.\tGT\t{calls}")
    found = history.fit(write("tags.vcf", "\n".join(rows) + "\n"), rate=1e-8, jobs=1)
    assert "short-range LD" in found.signals and any("say little" in x for x in found.warnings)
    assert not any("form groups" in x for x in found.warnings)
    assert max(found.history.lower) < 3000 < min(found.history.upper)
    assert "It was between" in found.story()[0]


def test_too_little_genome_is_refused(cli, write):
    lines = gzip.decompress(VCF.read_bytes()).decode().splitlines(keepends=True)
    one = write("one.vcf", "".join(x for x in lines if x.startswith(("#", "1\t"))))
    assert "Give --map or --rate" in cli.error("history", one, "--jobs", 1)


def test_pigs_on_an_array_get_a_curve_from_today(outside):
    curve = history.fit(outside / "arrays" / "pigs.ped", rate=1e-8, jobs=1).history
    assert curve.generations[0] == 1 and curve.generations[-1] > 100
    assert curve.at(20).lower < 100 and curve.at(20).estimate < 500


def test_short_range_ld_of_selfers_is_that_of_outcrossers_at_a_lower_rate():
    def predicted(f):
        rate, options = 5e-8 / (1 - f), {"samples": DEMO / "pops.tsv", "populations": ["south"]}
        stats = ld.stats(DEMO / "genotypes.vcf.gz", rate=rate, bins=rate * bases, **options)
        stats = replace(stats, calling=None, within_people=(1 - f) * stats.between_people)
        signal = short_range.signal(stats, None, None)
        assert any("by selfing" in x for x in signal.doubts) == bool(f)
        centres = np.array([x.centre for x in signal.nuisance])
        return signal.predict(np.full(len(EDGES), 1e4), centres).values[np.isfinite(signal.x)]

    bases = np.array([100, 1000, 5000, 10_000])
    assert predicted(0.8) == pytest.approx(predicted(0), rel=0.02)
