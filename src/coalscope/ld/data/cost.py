"""How long `ld stats` will take, which says how finely to cut the work and how to share it.

The times are rough, and only their orders of magnitude matter. No result depends on them.
"""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from coalscope.genome.maps import GeneticMap
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.partitions import MOST_PARTITIONS
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.ld.data.layout import Layout

_PAIR_SECONDS = 2e-9  # in each population
_SITE_SECONDS = 1.5e-6  # in Python, which threads cannot share
_TASK_SECONDS = 0.1
_FEWEST_SITES = 200  # in a task, which also reads the sites that pair with its last
_BATCHES = 200  # of the excerpt, that are enough to show how dense the sites are


class Cost(NamedTuple):
    sites: float
    pair_seconds: float  # for each site

    @classmethod
    def of(cls, data: Dataset, excerpt: Excerpt, layout: Layout, distances: GeneticMap) -> Self:
        """From the input alone, so that every part of a run cuts the work alike."""
        seen = Counter[str]()
        for batch in excerpt.batches:
            seen[batch.chromosome] += len(batch.positions)
        records = max(seen.total() + excerpt.dropped.total(), 1)
        scale = 1 if excerpt.is_whole else sum(x.estimated_records for x in data.sources) / records
        sites = pairs = 0.0
        for batch in excerpt.batches[:: len(excerpt.batches) // _BATCHES + 1]:
            if distances.has(batch.chromosome):
                r = distances.of(batch.chromosome, is_first=True).morgans(batch.positions)
                if len(r := r[~np.isnan(r)]):
                    within_reach = (len(r) - 1) * layout.edges[-1] / max(r[-1] - r[0], 1e-300)
                    pairs += len(r) * min(within_reach, scale * seen[batch.chromosome] / 2)
                    sites += len(r)
        return cls(scale * seen.total(), pairs / max(sites, 1) * len(layout.people) * _PAIR_SECONDS)

    @property
    def tasks(self) -> int:
        """How many the pairs are worth. No worker would start for only a few."""
        worth = self.sites * self.pair_seconds / _TASK_SECONDS
        count = int(min(worth, self.sites / _FEWEST_SITES, MOST_PARTITIONS))
        return count if count >= 4 else 1

    def suits_threads(self, cores: int) -> bool:
        """Threads start at once, but one Python serves them all, and must be idle half the time."""
        return 2 * cores * _SITE_SECONDS < _SITE_SECONDS + self.pair_seconds
