"""Unphased genotypes that hold simulated segments. The SNPs have no other LD, and no errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genotypes.formats.vcf import write_header

SHORTEST_CM = 1.0  # of the segments that they hold
MOST_ALLELES = 10**9  # on one chromosome


@dataclass(frozen=True)
class Genotypes:
    """Positions are at 1 cM to the megabase."""

    segments: FloatArray  # as in `Simulated`, with those within a sample too
    chromosomes_cm: FloatArray
    samples: int
    ploidy: int
    snps_per_cm: float
    seed: int

    def chromosomes(self) -> Iterator[tuple[IntArray, IntArray]]:
        """Positions, and alleles [site, genome] of frequencies from 0.1 to 0.9."""
        from coalscope.ibd.simulation import _alleles

        for i, length_cm in enumerate(self.chromosomes_cm):
            rng, count = np.random.default_rng([self.seed, i]), round(self.snps_per_cm * length_cm)
            positions = np.unique(rng.integers(1e6 * length_cm, size=count)) + 1
            draws = rng.integers(250, size=(len(positions), self.samples * self.ploidy), dtype="u1")
            alleles = (draws < rng.integers(25, 226, (len(positions), 1))).view(np.uint8)
            own = self.segments[self.segments[:, 2] == i]
            sites = positions.searchsorted(1e6 * own[:, 3:], side="right")
            _alleles.share(alleles, np.hstack([own[:, :2].astype(np.int64), sites]))
            yield positions, alleles

    def write_vcf(self, file: IO[bytes]) -> None:
        """Compressed by gzip."""
        from isal.igzip import IGzipFile

        samples = [f"s{i + 1}" for i in range(self.samples)]
        with IGzipFile("", "wb", 1, file, mtime=0) as out:
            write_header(out, samples, (str(i + 1) for i in range(len(self.chromosomes_cm))))
            for name, (positions, alleles) in enumerate(self.chromosomes(), 1):
                rows = zip(positions.tolist(), self._as_text(alleles))
                start = b"%d\t%d\t.\tA\tC\t.\t.\t.\tGT%b\n"
                out.write(b"".join(start % (name, at, calls.tobytes()) for at, calls in rows))

    def _as_text(self, alleles: IntArray) -> IntArray:
        """Characters [site, sample, 2 x ploidy], with a tab before each call and no phase."""
        first, last = alleles[:, :: self.ploidy], alleles[:, self.ploidy - 1 :: self.ploidy]
        calls = np.frombuffer(b"\t0/0\t0/1\t1/1", np.uint8).reshape(3, 4)
        return calls.take(first + last, axis=0)[:, :, : 2 * self.ploidy]
