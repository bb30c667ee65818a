"""Calls made from simulated reads, as low depth, a caller's threshold and a filter spoil them."""

from typing import NamedTuple

import numpy as np

MISSING = 3
_GENOTYPES = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])
_READS = np.array([[b":%02d,%02d" % (a, b) for b in range(100)] for a in range(100)])


class Called(NamedTuple):
    calls: np.ndarray  # [site, person]: 0, 1, 2 or MISSING
    reads: np.ndarray | None = None  # [allele, site, person]


def _reads(calls, rng, depth, error=0.0):
    """`depth` is the mean: one number, or one for each person, site or call."""
    total = rng.poisson(depth, calls.shape).clip(max=99)
    other = rng.binomial(total, np.array([error, 0.5, 1 - error])[calls])
    return np.stack([total - other, other])


def clean(calls, rng):
    return Called(calls)


def low_depth(calls, rng, depth, fewest=1):
    """A call shows the alleles that were read; the other allele only with the `fewest` reads."""
    reference, other = reads = _reads(calls, rng, depth)
    cases = [reference + other == 0, other < fewest, reference == 0]
    return Called(np.select(cases, [MISSING, 0, 2], 1), reads)


def uneven_depth(calls, rng, depth):
    """People range from half to twice the mean depth, and sites vary by a third of it."""
    people = np.geomspace(0.5, 2, calls.shape[1])[np.arange(calls.shape[1]) * 11 % calls.shape[1]]
    return low_depth(calls, rng, depth * people * rng.gamma(9, 1 / 9, (len(calls), 1)))


def gq_filter(calls, rng, depth, least=20):
    """The likeliest genotype, or none where its GQ is under `least`."""
    reference, other = reads = _reads(calls, rng, depth, 1e-3)
    phred = np.stack(
        [30 * other + 0.004 * reference, 3.01 * (reference + other), 30 * reference + 0.004 * other]
    )
    best = phred.min(axis=0)
    second = phred.sum(axis=0) - best - phred.max(axis=0)
    return Called(np.where(second - best < least, MISSING, phred.argmin(axis=0)), reads)


def selfed(haplotypes, rng, inbreeding):
    """Calls in one region, where each person has one haplotype twice with a chance of their own."""
    first, second = haplotypes[:, ::2], haplotypes[:, 1::2]
    return first + np.where(rng.random(first.shape[1]) < inbreeding, first, second)


def write(path, names, regions, *, with_reads=True):
    """A VCF of the sites seen to vary, with a chromosome for each (positions, `Called`)."""
    with path.open("wb") as file:
        file.write(b"##fileformat=VCFv4.2\n")
        file.write(b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        if with_reads:
            file.write(b'##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Reads">\n')
        header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".replace(" ", "\t")
        file.write("\t".join([header, *names]).encode() + b"\n")
        for number, (positions, (calls, reads)) in enumerate(regions, 1):
            keep = ((calls == 1) | (calls == 2)).any(axis=1) & (calls != 2).any(axis=1)
            cells, keys = _GENOTYPES[calls[keep]], b"GT"
            if with_reads and reads is not None:
                cells, keys = np.strings.add(cells, _READS[*reads[:, keep]]), b"GT:AD"
            line = b"%d\t%%d\t.\tA\tG\t.\tPASS\t.\t%s%%s\n" % (number, keys)
            rows = cells.view(f"S{cells.itemsize * cells.shape[1]}").ravel().tolist()
            file.writelines(line % x for x in zip(positions[keep].tolist(), rows))
    return path
