"""Samples drawn from a pool of haplotypes, and the troubles that real genotypes have."""

from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.quality.screening import screen
from coalscope.genotypes.sites import Sites

MISSING = 3
_ALLELES = np.array([[0, 0], [0, 1], [1, 1], [-1, -1]], np.int8)


@dataclass(frozen=True)
class Sample:
    """Each list has an entry for each chromosome."""

    positions: list
    calls: list  # [site, person]: 0, 1, 2 or MISSING
    populations: list  # one for each person

    @property
    def members(self):
        found = {}
        for i, name in enumerate(self.populations):
            found.setdefault(name, []).append(f"s{i}")
        return found

    def changed(self, change):
        """`change` maps one chromosome's positions and calls to new ones."""
        positions, calls = zip(*map(change, self.positions, self.calls))
        return replace(self, positions=positions, calls=calls)

    def on(self, chromosomes):
        """A slice of the chromosomes."""
        return replace(self, positions=self.positions[chromosomes], calls=self.calls[chromosomes])

    def recalled(self, change):
        return self.changed(lambda at, calls: (at, change(calls.copy()).astype(np.int8)))

    def variable(self):
        """For each chromosome, its number, and the positions and calls that a VCF would hold."""
        for number, (at, calls) in enumerate(zip(self.positions, self.calls), 1):
            once = np.unique(at, return_index=True)[1]
            none, one, two = ((calls == x).any(axis=1) for x in range(3))
            if len(once := once[(one | (none & two))[once]]):
                yield number, at[once], calls[once]

    def screened(self, **options):
        """The quality check, on calls in memory."""
        batches = [
            Sites(str(number), at, _ALLELES[calls].reshape(len(at), -1), np.zeros(len(at), bool))
            for number, at, calls in self.variable()
        ]
        names = [x for found in self.members.values() for x in found]
        columns = [np.array([int(x[1:]) for x in names])] * len(batches)
        excerpt = Excerpt(batches, columns, [0] * len(batches), True, Counter())
        source = SimpleNamespace(samples=names, cohort_counts=lambda _: np.empty((0, 2), int))
        return screen([source], self.members, None, excerpt=excerpt, **options)

    def write(self, folder):
        """A VCF and a sample table."""
        folder.mkdir(parents=True, exist_ok=True)
        vcf, table = folder / "in.vcf", folder / "samples.tsv"
        names = [f"s{i}" for i in range(len(self.populations))]
        table.write_text("".join(f"{x}\t{y}\n" for x, y in zip(names, self.populations)))
        cells = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])
        with vcf.open("wb") as file:
            file.write(b"##fileformat=VCFv4.2\n")
            file.write(b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
            file.write(b"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".replace(b" ", b"\t"))
            file.write("".join(f"\t{name}" for name in names).encode())
            for number, at, calls in self.variable():
                line = b"\n%d\t%%d\t.\tA\tG\t.\tPASS\t.\tGT%%s" % number
                file.writelines(line % (x, y.tobytes()) for x, y in zip(at.tolist(), cells[calls]))
            file.write(b"\n")
        return vcf, table


def draw(pool, rng, people, *, from_b=None, labels=None, regions=None, selfing=0.0, parents=None):
    """So many people, whose haplotypes are paired afresh in each region.

    In a pool of two populations, `from_b` is the chance that a haplotype is B's: one number for
    each person, or two. `parents` maps a person to two others, whose child they are. The
    children of selfing differ in how many generations of it they have behind them, as real ones do.
    """
    half = len(pool[0].packed) // (1 if from_b is None else 2)
    from_b = np.zeros((people, 1)) if from_b is None else np.reshape(from_b, (people, -1))
    inbreeding = 1 - 0.5 ** (rng.geometric(1 - selfing, people) - 1.0) if selfing < 1 else 1
    positions, calls = [], []
    for r in rng.permutation(len(pool))[:regions]:
        is_b = rng.random((people, 2)) < from_b
        chosen = np.empty((people, 2), int)
        for side in 0, 1:
            chosen[is_b == side] = side * half + rng.permutation(half)[: (is_b == side).sum()]
        chosen[:, 1] = np.where(rng.random(people) < inbreeding, *chosen.T)
        for child, pair in (parents or {}).items():
            chosen[child] = chosen[pair, rng.integers(2, size=2)]
        positions.append(pool[r].positions)
        calls.append(pool[r].haplotypes(chosen[:, 0]) + pool[r].haplotypes(chosen[:, 1]))
    sample = Sample(positions, calls, labels or ["A"] * people)
    return sample.changed(lambda at, x: (at[keep := (x > 0).any(1) & (x < 2).any(1)], x[keep]))


def without(sample, *people):
    populations = np.delete(sample.populations, people).tolist()
    return replace(sample.recalled(lambda x: np.delete(x, people, axis=1)), populations=populations)


def _with_sites(sample, rng, make, where=None):
    """`make` gives the calls to add to a chromosome's own."""

    def change(at, calls):
        added = make(calls).astype(np.int8)
        places = where(at, len(added)) if where else rng.integers(1, at[-1], len(added))
        return np.r_[at, places], np.r_[calls, added]

    return sample.changed(change)


def _private(sample, rng, share, call, who):
    row = np.isin(range(len(sample.populations)), who) * call
    return _with_sites(sample, rng, lambda x: np.tile(row, (int(share * len(x)), 1)))


def outgroup(sample, rng, share=0.6, who=(0,)):
    """Some people are ancestral at the others' sites, and fixed at so many of their own."""
    is_other = ~np.isin(range(len(sample.populations)), who)
    return _private(sample.recalled(lambda x: x * is_other), rng, share, 2, who)


def damaged(sample, rng, share=0.05, who=(0,)):
    """False singletons: this share of the sites, in each of some people."""
    for person in who:
        sample = _private(sample, rng, share, 1, [person])
    return sample


def contaminated(sample, rng, share=0.5):
    """The second person leaves, and shows in the first at this share of their differences."""

    def change(calls):
        calls[(calls[:, 0] != calls[:, 1]) & (rng.random(len(calls)) < share), 0] = 1
        return calls

    return without(sample.recalled(change), 1)


def duplicated(sample, rng, copies=1):
    """The people after the first are copies of it."""
    return sample.recalled(lambda x: x[:, np.r_[[0] * (copies + 1), copies + 1 : x.shape[1]]])


def paralogs(sample, rng, per_chromosome=1):
    """Collapsed copies of 2 kb, 1% apart, where nine in ten are called heterozygous."""

    def where(at, count):
        return rng.integers(1, at[-1], count // 20).repeat(20) + rng.integers(0, 2000, count)

    def make(calls):
        return rng.random((20 * rng.poisson(per_chromosome), calls.shape[1])) < 0.9

    return _with_sites(sample, rng, make, where)


def one_copy(sample, rng, chromosomes=5, share=0.5, first=0):
    """This share of people has one copy of each of so many chromosomes, written as two."""
    calls, count = list(sample.calls), round(share * len(sample.populations))
    who = rng.permutation(len(sample.populations))[:count]
    for c in range(first, first + chromosomes):
        calls[c] = calls[c].copy()
        own = calls[c][:, who]
        calls[c][:, who] = np.where(own == 1, 2 * rng.integers(2, size=own.shape), own)
    return replace(sample, calls=calls)


def missing(sample, rng, most=0.4):
    """Each person lacks their own share of calls, up to `most`."""
    shares = rng.uniform(0, most, len(sample.populations))
    return sample.recalled(lambda x: np.where(rng.random(x.shape) < shares, MISSING, x))


def errors(sample, rng, share=0.01):
    def change(x):
        wrong = np.where(x == 1, 2 * rng.integers(2, size=x.shape), 1)
        return np.where(rng.random(x.shape) < share, wrong, x)

    return sample.recalled(change)


def _reads(calls, rng, depth, error=0.0):
    total = rng.poisson(depth, calls.shape)
    alt = rng.binomial(total, np.array([error, 0.5, 1 - error])[calls])
    return total - alt, alt


def shallow(sample, rng, depth=5.0, least=1):
    """A call shows the alleles that were read, the other one at `least` so many times."""

    def change(calls):
        ref, alt = _reads(calls, rng, depth)
        return np.select([ref + alt == 0, alt < least, ref == 0], [MISSING, 0, 2], 1)

    return sample.recalled(change)


def gq_filtered(sample, rng, depth=10.0):
    """Calls by likelihood, set to missing under GQ 20: homozygotes go more often."""

    def change(calls):
        ref, alt = _reads(calls, rng, depth, 1e-3)
        phred = np.stack([30 * alt + 0.004 * ref, 3.01 * (ref + alt), 30 * ref + 0.004 * alt])
        best, second = np.sort(phred, axis=0)[:2]
        return np.where(second - best < 20, MISSING, phred.argmin(axis=0))

    return sample.recalled(change)


def thinned(sample, rng, bases=10_000):
    """The first site in each window."""
    return sample.changed(
        lambda at, x: (at[keep := np.unique(at // bases, return_index=True)[1]], x[keep])
    )


def frequency_filtered(sample, rng, least=0.05):
    return sample.changed(lambda at, x: (at[keep := abs(x.mean(1) - 1) <= 1 - 2 * least], x[keep]))


def pruned(sample, rng, r2=0.2, window=None):
    """A site goes if it is correlated with one of the last 50 kept; or as by --indep-pairwise, with
    one of those that are within a `window` of so many sites.
    """

    def change(at, calls):
        at, calls = (x[calls.std(axis=1) > 0] for x in (at, calls))
        z, kept = calls - calls.mean(axis=1, keepdims=True), []
        z /= np.linalg.norm(z, axis=1, keepdims=True)
        for i, site in enumerate(z):
            rivals = [j for j in kept[-50:] if window is None or i - j < window]
            if not ((z[rivals] @ site) ** 2 > r2).any():
                kept.append(i)
        return at[kept], calls[kept]

    return sample.changed(change)


def merged(sample, rng, cohorts=None):
    """Cohorts, by default of one person each, were called apart: none has its constant sites."""

    def change(calls):
        for own in np.array_split(range(calls.shape[1]), cohorts or calls.shape[1]):
            calls[np.ix_((calls[:, own] == 0).all(axis=1), own)] = MISSING
        return calls

    return sample.recalled(change)


def pooled(sample, rng, size=2):
    """So many people are called as one diploid. Two make an autotetraploid."""

    def change(calls):
        total = calls.reshape(len(calls), -1, size).sum(axis=2)
        return np.select([total == 0, total == 2 * size], [0, 2], 1)

    return replace(sample.recalled(change), populations=sample.populations[::size])
