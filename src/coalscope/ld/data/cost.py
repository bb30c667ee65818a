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
from coalscope.ld.data.layout import THINNING, Layout

_PAIR_SECONDS, _PEOPLE = 2e-9, 300  # in each population, and as much again for so many people
_SITE_SECONDS = 1.5e-6  # to read and count a site, and likewise; threads cannot share it
_TASK_SECONDS = 0.1
_WASTE = 0.1  # the share of a task that may go to reading the sites that pair with its last
_BATCHES = 200  # of the excerpt, that are enough to show how dense the sites are


class Cost(NamedTuple):
    sites: float
    partners: float  # of each site
    reach: float  # the sites from one to its farthest partner
    pair_seconds: float
    site_seconds: float

    @classmethod
    def of(cls, data: Dataset, excerpt: Excerpt, layout: Layout, distances: GeneticMap) -> Self:
        """From the input alone, so that every part of a run cuts the work alike."""
        seen = Counter[str]()
        for batch in excerpt.batches:
            seen[batch.chromosome] += len(batch.positions)
        records = max(seen.total() + excerpt.dropped.total(), 1)
        scale = 1 if excerpt.is_whole else sum(x.estimated_records for x in data.sources) / records
        sites, within = 0, np.zeros(2)  # sites in reach of the near bins, and of all
        ends = np.array([layout.near_edges[-1], layout.edges[-1]])
        for batch in excerpt.batches[:: len(excerpt.batches) // _BATCHES + 1]:
            if distances.has(batch.chromosome):
                r = distances.of(batch.chromosome, is_first=True).morgans(batch.positions)
                if len(r := r[~np.isnan(r)]):
                    in_reach = (len(r) - 1) * ends / max(r[-1] - r[0], 1e-300)
                    within += len(r) * np.minimum(in_reach, scale * seen[batch.chromosome] / 2)
                    sites += len(r)
        size = sum(layout.people) / _PEOPLE
        seconds = _PAIR_SECONDS * (len(layout.people) + size), _SITE_SECONDS * (1 + size)
        near, reach = within / max(sites, 1)
        return cls(scale * seen.total(), near + (reach - near) / THINNING**2, reach, *seconds)

    @property
    def shortest(self) -> float:
        """The fewest sites for a task, since it also reads those within reach of its last."""
        each = self.site_seconds + self.partners * self.pair_seconds
        return self.reach * self.site_seconds / _WASTE / each

    @property
    def tasks(self) -> int:
        """The number of tasks that the pairs justify.

        A few pairs are not worth starting a worker.
        """
        worth = self.sites * self.partners * self.pair_seconds / _TASK_SECONDS
        count = int(min(worth, self.sites / max(self.shortest, 1), MOST_PARTITIONS))
        return count if count >= 4 else 1

    def suits_threads(self, cores: int) -> bool:
        """Whether to use threads.

        They start at once, but pay only if the kernels take most time.
        """
        return (2 * cores - 1) * self.site_seconds < self.partners * self.pair_seconds
