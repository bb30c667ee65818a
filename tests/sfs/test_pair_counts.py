import itertools as it

import numpy as np
import pytest

from coalscope import sfs
from coalscope.core import parts
from coalscope.genotypes import sites
from coalscope.sfs.pairs import counting, shapes, tables
from tests.helpers import genotype_records, vcf_text
from tests.reference import pairs as slow


def counted(genotypes, ploidy, positions):
    counter, places = counting.Counter(), np.array(positions, np.uint64)
    counter.add(counting.Linked.of(np.int8(genotypes), ploidy, places, places >= 0))
    counter.finish([])
    return sum(counter.by_block.values())[1]


def test_haploid_pairs_are_averaged_over_the_genomes_called_at_both_sites():
    rng, positions = np.random.default_rng(1), [1, 5, 30, 700, 2600]
    genomes = np.where(rng.random((5, 15)) < 0.05, -1, rng.random((5, 15)) < 0.4)
    expected = np.zeros((len(counting.EDGES) - 1, len(shapes.of())))
    for (x, a), (y, b) in it.combinations(zip(positions, genomes), 2):
        if y - x < counting.REACH:
            expected[np.digitize(y - x, counting.EDGES) - 1] += slow.shapes_of(a, b)
    assert counted(genomes, 1, positions) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("held", [(3, 2, 4, 5), (0, 5, 3, 6), (2, 6, 0, 6)])
def test_unphased_diploids_give_the_haplotypes_shapes_on_average(held):
    haplotypes = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], held, axis=0)
    rng, count = np.random.default_rng(2), 20_000
    people = haplotypes[rng.random((count, 14)).argsort(axis=1)].reshape(count, 7, 2, 2).sum(axis=2)
    positions = (np.arange(count)[:, None] * 5000 + [1, 2]).ravel()
    found = counted(people.transpose(0, 2, 1).reshape(-1, 7), 2, positions)[0] / count
    assert found == pytest.approx(slow.shapes_of(*haplotypes.T), abs=0.012)


def test_thinned_partners_stand_for_all_of_them():
    positions = np.sort(np.random.default_rng(3).choice(200_000, 8000, replace=False))
    found = counted(np.tile(np.arange(12) < 4, (8000, 1)), 1, positions).sum(axis=1)
    within = [(positions.searchsorted(positions + edge)).sum() for edge in counting.EDGES]
    assert found == pytest.approx(np.diff(within), rel=0.03)


@pytest.fixture(scope="module")
def vcf(tmp_path_factory):
    rng, path = np.random.default_rng(4), tmp_path_factory.mktemp("pairs") / "a.vcf"
    alleles = (rng.random((3000, 8, 2)) < rng.random((3000, 1, 1)) ** 2) * 1
    alleles[rng.random((3000, 8)) < 0.05] = -1
    records = genotype_records(rng.integers(1, 200, 3000).cumsum(), alleles, separator="/")
    path.write_text(vcf_text([f"s{i}" for i in range(8)], records))
    return path


def test_parts_and_batches_lose_no_pairs(vcf, monkeypatch):
    whole = sfs.stats(vcf, screen=False)
    monkeypatch.setattr(sites, "BATCH_CALLS", 1000)
    merged = parts.merge([("", sfs.stats(vcf, screen=False, part=(i, 3))) for i in (1, 2, 3)])
    assert whole.pairs().counts.sum() > 10_000
    assert merged.pairs().counts == pytest.approx(whole.pairs().counts, abs=1e-9)
    assert merged.spectrum_by_block() == pytest.approx(whole.spectrum_by_block())


def test_blocks_add_up_to_the_spectrum_and_survive_saving(vcf, tmp_path):
    (found := sfs.stats(vcf, screen=False)).save(tmp_path / "a.npz")
    again = sfs.Stats.load(tmp_path / "a.npz")
    by_block = again.spectrum_by_block(sample_size=10)
    assert by_block.sum(axis=0) == pytest.approx(found.spectrum(sample_size=10).counts)
    assert by_block.any(axis=1).sum() in (3, 4)
    assert np.array_equal(again.pairs().counts, found.pairs().counts)


def test_folded_pairs_do_not_depend_on_orientation():
    counts = np.random.default_rng(5).random(len(shapes.of()))
    flipped = shapes.misoriented(0.3) @ counts
    assert shapes.folding() @ flipped == pytest.approx(shapes.folding() @ counts)


@pytest.mark.parametrize("inbred", [1, 3, 6])
def test_inbred_diploids_give_the_shapes_that_the_cones_expect(inbred):
    haplotypes = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], (2, 4, 1, 5), axis=0)
    rng, count = np.random.default_rng(2), 20_000
    people = haplotypes[rng.random((count, 12)).argsort(axis=1)].reshape(count, 6, 2, 2)
    people[:, :inbred, 1] = people[:, :inbred, 0]
    batches = people.sum(axis=2).transpose(0, 2, 1).reshape(40, -1, 6)
    positions = (np.arange(count // 40)[:, None] * 5000 + [1, 2]).ravel()
    found = np.array([counted(x, 2, positions)[0] for x in batches]) * 40 / count
    errors = found.mean(axis=0) - tables.from_diploids(inbred) @ slow.shapes_of(*haplotypes.T)
    assert (np.abs(errors) <= 4 * found.std(axis=0) / 40**0.5 + 1e-4).all()
