"""The sampled individuals: their names, populations and locations."""

from collections.abc import Sequence
from dataclasses import dataclass

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class Samples:
    ids: list[str]
    populations: list[str] | None = None  # one for each sample
    coordinates: FloatArray | None = None  # [sample, (latitude, longitude) or (x, y)]
    geographic: bool = False  # whether the coordinates are degrees
    unlocated: Sequence[str] = ()  # listed without coordinates, and so not among `ids`

    def members(self, chosen: Sequence[str] | None = None) -> dict[str, list[str]]:
        """Sample names by population, in the order chosen, or else of first appearance."""
        groups: dict[str, list[str]] = {}
        for sample, population in zip(self.ids, self.populations or []):
            groups.setdefault(population, []).append(sample)
        if not chosen:
            return groups
        if unknown := [name for name in chosen if name not in groups]:
            cause = f"the sample table has no population {listing(unknown)}."
            raise InputError(cause, f"Choose from {listing(groups)}.")
        if len(set(chosen)) < len(chosen):
            raise InputError(f"a population is chosen twice in {listing(chosen)}.")
        return {name: groups[name] for name in chosen}
