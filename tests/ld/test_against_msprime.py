"""The theory against simulation, for a model that has a little of everything."""

import demes
import numpy as np
import pytest

from coalscope import ld
from coalscope.demography import timeline
from coalscope.ld.models import joint_spectrum
from tests.reference import ld as slow

MODEL = demes.loads("""
time_units: years
generation_time: 2
demes:
- name: A
  epochs:
  - {start_size: 1000, end_time: 1200}
  - {start_size: 400, end_size: 1500, size_function: linear}
- {name: ghost, ancestors: [A], start_time: 1600, epochs: [{start_size: 500, end_time: 100}]}
- {name: B, ancestors: [A, ghost], proportions: [0.6, 0.4], start_time: 600,
   epochs: [{start_size: 300, end_size: 900}]}
migrations: [{source: A, dest: B, rate: 1.0e-3}]
pulses: [{sources: [ghost], dest: A, proportions: [0.15], time: 200}]
""")
SAMPLES = ["A", ("B", 150)]


@pytest.fixture(scope="module")
def stats(tmp_path_factory):
    options = {
        "chromosomes": 1000,
        "length": 3.9e5,
        "mutation_rate": 4e-8,
        "sample_size": 5,
        "seed": 1,
    }
    made = ld.simulate(MODEL, output=tmp_path_factory.mktemp("sim"), populations=SAMPLES, **options)
    return ld.stats(made.vcf, samples=made.samples, map=made.map, bins=[0, 1e-4, 1e-3])


def assert_ratios(tops, bottoms, wanted):
    ratios = tops.sum(axis=0) / bottoms.sum(axis=0)
    errors = np.linalg.norm(tops - ratios * bottoms, axis=0) / bottoms.sum(axis=0)
    assert (np.abs(ratios - wanted) <= 3.5 * errors + 1e-12).all()
    assert np.median(errors / np.abs(wanted)) < 0.05


def test_two_locus_statistics_match(stats):
    found = ld.expected(MODEL, samples=SAMPLES, bins=stats.bins, mutation_rate=4e-8)
    table = np.transpose([x for name, x in found.items() if name[0] != "H"])
    assert_ratios(stats.sums, stats.sums[:, :, 9:10], table / table[:, 9:10])
    h = [x for name, x in found.items() if name[0] == "H"]
    assert_ratios(stats.heterozygosity, np.full((1000, 1), 3.9e5), h)


def test_the_joint_spectrum_matches(stats):
    wanted = joint_spectrum.expected(timeline.steps(MODEL, SAMPLES), [4, 4])
    assert_ratios(
        joint_spectrum.folded_cells(stats.spectrum, 2), np.full((1000, 1), 3.9e5), 4e-8 * wanted
    )


@pytest.mark.parametrize("sizes", [[2, 2], [4, 1]])
def test_parities_give_the_spectrum_that_derived_and_ancestral_lineages_do(sizes):
    plan = timeline.steps(MODEL, SAMPLES)
    wanted = joint_spectrum.folded_cells(slow.joint_spectrum(plan, sizes), 2)
    assert joint_spectrum.expected(plan, sizes) == pytest.approx(wanted, 1e-7)


def projected(cells, sizes, smaller):
    """Folding commutes with projection, so the cells may stand for half of a spectrum."""
    half = np.pad(cells, (1, np.prod(np.add(sizes, 1)) - 1 - len(cells)))
    half[len(cells)] /= 1 + len(half) % 2  # a middle cell was added to itself
    return joint_spectrum.folded_cells(
        joint_spectrum.project(half.reshape(np.add(sizes, 1)), smaller), len(sizes)
    )


def test_the_spectrum_projects_to_smaller_ones_and_to_heterozygosity():
    plan, found = timeline.steps(MODEL, SAMPLES), ld.expected(MODEL, samples=SAMPLES)
    large = joint_spectrum.expected(plan, [8, 8])
    assert projected(large, [8, 8], [2, 1]) == pytest.approx(
        joint_spectrum.expected(plan, [2, 1]), 1e-9
    )
    assert projected(large, [8, 8], [1, 1]) == pytest.approx([found["H_0_1"]], 1e-9)
    assert projected(large, [8, 8], [2, 0]) / 2 == pytest.approx([found["H_0_0"]], 1e-9)


def test_the_spectrum_of_islands_without_a_root_has_strobecks_heterozygosity():
    graph = ld.Builder.steady_state([500, 500], migration=1e-3).graph()
    found = joint_spectrum.expected(timeline.steps(graph, ["pop0", "pop1"]), [6, 6])
    assert projected(found, [6, 6], [2, 0]) / 2 == pytest.approx([4000])


def test_simulate_repeats_with_a_seed(cli, tmp_path):
    command = ["ld", "simulate", "--model", "snm", "--chromosomes", 1, "--seed", 1, "-o", tmp_path]
    cli.run(*command)
    first = (tmp_path / "genotypes.vcf").read_text()
    cli.run(*command)
    assert (tmp_path / "genotypes.vcf").read_text() == first
