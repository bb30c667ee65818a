"""The result of an ibd fit: what it holds, and its figures."""

from typing import Self

from coalscope.ibd.results.contents import Contents
from coalscope.ibd.results.doubts import of_lengths, of_places
from coalscope.ibd.results.figures import of_result
from coalscope.plotting.figures import Figure


class Result(Contents, frozen=True, kw_only=True):
    """Fitted dispersal and density."""

    def doubts(self) -> list[str]:
        return super().doubts() + of_lengths(self) + of_places(self)

    def holds(self, other: Self) -> bool:
        return other.model == "constant" or super().holds(other)

    def figures(self) -> dict[str, Figure]:
        return of_result(self)
