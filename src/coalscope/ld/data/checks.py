"""Faults in the input of `ld stats` that no task can tell from its own partition."""

import logging
from collections.abc import Mapping

from coalscope.core.errors import InputError, listing
from coalscope.genome.maps import LONGEST_FLAT_BP
from coalscope.genotypes.sources import IDLE_MASK
from coalscope.ld.data.block_sums import BlockSums, Unfinished

log = logging.getLogger(__name__)

UNMAPPED, FLAT = "on a chromosome that the map lacks", "where the map is flat"
BEYOND = "beyond the map"
UNPLACED = UNMAPPED, FLAT, BEYOND
MIXED_PLOIDY = (
    "is haploid among diploids, or diploid among haploids.",
    "Leave out sex chromosomes and organelles with --mask. With phased calls, --phased takes both.",
)


def check_map(notes: Unfinished, dropped: Mapping[str, int]) -> None:
    mapped, names = set(notes.mapped), notes.map_names
    if notes.map_is_for_one and len(mapped) > 1:
        raise InputError(
            f"the map names no chromosome, and the data have {listing(notes.mapped)}.",
            "Use a map with a chromosome column, or choose a chromosome with --region.",
        )
    if UNMAPPED in dropped:
        lacking = f"no chromosome {listing(sorted(mapped - set(names)))}"
        if mapped.isdisjoint(names):
            remedy = "Give the chromosomes the same names in both, or add a map with --map."
            raise InputError(f"the map has {lacking}; it has {listing(names)}.", remedy)
        log.warning("The map has %s, so the sites there are left out.", lacking)
    if flat := dropped.get(FLAT):
        log.warning(
            "Left out %s sites where the map's cM is constant, at its ends or for over %d kb.",
            f"{flat:,}",
            LONGEST_FLAT_BP // 1000,
        )


def check_ploidy(notes: Unfinished, populations: list[str]) -> None:
    for name, calls in zip(populations, notes.calls):
        if all(calls):
            raise InputError(f"a call in population {name} {MIXED_PLOIDY[0]}", MIXED_PLOIDY[1])


def check_sites(sums: BlockSums, notes: Unfinished, *, has_region: bool) -> None:
    if not notes.extents and not sums.dropped:
        remedy = "Check the chromosome's name, and the file."
        raise InputError(f"there are no records{' in the region' * has_region}.", remedy)
    if not sums.pairs.any():
        reasons = listing(f"{count:,} {why}" for why, count in sums.dropped.items())
        raise InputError(
            f"found no usable pair of sites within the bins (left out: {reasons or 'nothing'}).",
            "Check the region, the map's positions and --bins. A pair needs 4 called diploids, "
            "or with --phased 4 haplotypes, in every population.",
        )
    if notes.masked == []:
        log.warning(IDLE_MASK)
