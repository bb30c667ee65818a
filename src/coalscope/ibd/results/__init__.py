"""The result of an ibd fit: what it holds, and its figures."""

from typing import Self

from coalscope.ibd.results.contents import Contents
from coalscope.ibd.results.doubts import of_lengths, of_places
from coalscope.ibd.results.figures import of_result
from coalscope.plotting.figures import Figure


class Result(Contents, frozen=True, kw_only=True):
    """Fitted dispersal and density. It also has the fields and methods of every result.

    Attributes:
        diagnosis: How each place fares, the segments' ages, the habitat, and the assumptions.
        left_out: The parts of the genome, the samples and the relatives that were screened out.
        mended: The faults of another caller that the fit found and allowed for.
        calling: What coalscope measured of its own calls, if it made them.
        min_distance_km: Closer pairs were left out.
        segments: The number that were fitted.

    Examples:
        >>> found = api.load("ibd.json")
        >>> found.diagnosis.ages["5"] < found.diagnosis.ages["50"]
        True
    """

    def doubts(self) -> list[str]:
        return super().doubts() + of_lengths(self) + of_places(self)

    def holds(self, other: Self) -> bool:
        return other.model == "constant" or super().holds(other)

    def figures(self) -> dict[str, Figure]:
        return of_result(self)
