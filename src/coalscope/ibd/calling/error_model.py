"""How a caller turns true segments into called ones. Lengths are in cM: x true, y called."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range, choose
from coalscope.core.tables.cells import heading
from coalscope.core.tables.reading import read_table
from coalscope.core.text import aligned
from coalscope.ibd.calling.breaks import Breaks
from coalscope.ibd.models import theory
from coalscope.ibd.models.theory import Genome

COLUMNS = ("length_cm", "power", "false_positives", "too_short", "short_by_cm", "long_by_cm")
CORRECTION = "correction"  # multiplies the real calls of each called length
BREAKS = ("cuts_per_cm", "flaws_per_cm", "clean_cm")  # the same in every row
_BATCH = 180  # true lengths; fresh memory for larger tables costs more than their arithmetic


class Caller(ABC):
    """A model of a caller's errors.

    The count of true segments diverges at length 0 when beta >= 1, and an error model gives even
    those some chance of being called long. So it needs a shortest true length.
    """

    shortest_true_cm: float
    breaks: Breaks | None = None  # how it breaks a segment into several calls

    @abstractmethod
    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """The chance that a segment of length x is called, and as longer than y."""

    @abstractmethod
    def false_per_cm(self, y: FloatArray) -> FloatArray:
        """False segments per cM of length, for a pair of haploid genomes and each cM of genome."""

    def called(self, t: FloatArray, edges_cm: FloatArray, genome: Genome) -> FloatArray:
        """Like `theory.segments`, by called length."""
        reached = genome.lengths_cm >= self.shortest_true_cm
        lengths, whole = genome.lengths_cm[reached], genome.lengths_cm[reached & (genome.ends == 2)]
        x, widths = _quadrature(
            self.shortest_true_cm, genome.lengths_cm.max(), edges_cm, lengths[:100]
        )
        true = np.hstack(
            [theory.segments_per_cm(t, x, genome) * widths, np.exp(-np.outer(t, whole) / 50)]
        )
        x, longer = np.append(x, whole)[:, None], np.zeros((len(t), len(edges_cm)))
        for first in range(0, len(x), _BATCH):
            batch = slice(first, first + _BATCH)
            longer += true[:, batch] @ self.longer_than(x[batch], edges_cm)
        return longer[:, :-1] - longer[:, 1:]

    def false_positives(self, edges_cm: FloatArray) -> FloatArray:
        """`false_per_cm`, summed over each bin."""
        y, widths = _quadrature(edges_cm[0], min(edges_cm[-1], edges_cm[0] + 100), edges_cm)
        return np.histogram(y, edges_cm, weights=widths * self.false_per_cm(y))[0].astype(float)

    @property
    def doubts(self) -> int:
        """The independent ways in which these errors are uncertain."""
        return 0

    def moved(self, by: FloatArray) -> Self:
        """The errors that lie so many standard deviations away, in each of the `doubts`."""
        return self


def _quadrature(low: float, high: float, *kinks: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Nodes and weights on panels that end at the `kinks`, and are at most 8% wide."""
    cuts = np.concatenate([[1.0], *kinks])
    logs = np.log(np.union1d(cuts[(cuts > low) & (cuts < high)], [low, max(low, high)]))
    panels = np.cumulative_sum(np.ceil(np.diff(logs) / 0.08), include_initial=True)
    return theory.quadrature(np.exp(np.interp(np.arange(panels[-1] + 1), panels, logs)), 2)


def caller(errors: Any, shortest_true_cm: float, genome_cm: float, ploidy: int) -> Caller | None:
    """`errors` is "none", "fastibd", or a table whose false positives are for this genome."""
    check_range("the shortest true length", shortest_true_cm, 1e-3, 100)
    if isinstance(errors, str) and not Path(errors).exists() and "." not in errors:
        is_exact = choose("error model (or file)", errors, ("none", "fastibd")) == "none"
        return None if is_exact else FastIbd(shortest_true_cm)
    table = errors if isinstance(errors, ErrorTable) else ErrorTable.read(errors)
    tabled = Tabled(table, shortest_true_cm, genome_cm * ploidy**2)
    return Broken(table.breaks, shortest_true_cm, tabled) if table.breaks else tabled


@dataclass(frozen=True)
class FastIbd(Caller):
    """Ralph & Coop's (2013) fit to fastIBD's errors on the POPRES array."""

    shortest_true_cm: float

    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        capped = np.minimum(x, 200)  # both logistic curves have long reached their limits
        power = 1 - 1 / (1 + 0.0772355 * x**2 * np.exp(0.5423082 * capped))
        u = np.maximum(capped - 1, 0)
        short = 0.3419458 * (1 - 1 / (1 + 0.5066205 * u * np.exp(0.6761991 * u)))
        down, pivot = np.minimum(12, 0.4009342 + 1 / (0.1816122 * x)), np.maximum(x, 1)
        # A call that is too short lies between 1 and x, and one that is too long above both.
        scale = short / np.minimum(np.expm1(-down * (pivot - 1)), -1e-300)
        among_short = np.expm1(down * np.minimum(np.maximum(y, 1) - pivot, 0))
        among_long = np.exp(1.399283 * np.minimum(pivot - y, 0))
        return power * scale * among_short + power * (1 - short) * among_long

    def false_per_cm(self, y: FloatArray) -> FloatArray:
        return np.exp(-13.704 - 2.095 * y + 4.381 * np.sqrt(y)) / 4


@dataclass(frozen=True)
class ErrorTable:
    """A caller's errors at several lengths; docs/ibd.md defines the columns."""

    columns: dict[str, FloatArray]

    @classmethod
    def read(cls, source: Any) -> "ErrorTable":
        aliases = {x: [heading(x)] for x in (*COLUMNS, CORRECTION, *BREAKS)}
        cause = "not a table of calling errors."
        remedy = f"Name the columns {', '.join(COLUMNS)}; the first two are needed."
        table = read_table(source, aliases, [{"length_cm", "power"}], [], cause, remedy)
        zeros = np.zeros(len(table.lines))
        names = [*COLUMNS, *(x for x in (CORRECTION, *BREAKS) if x in table)]
        columns = {name: table.numbers(name) if name in table else zeros for name in names}
        for name in table.columns:
            if name in BREAKS:
                table.require(name, columns[name] == columns[name][0], "differs from the first.")
            highest = 1 if name in ("power", "too_short") else 100 if name in BREAKS else np.inf
            table.require(
                name, (columns[name] >= 0) & (columns[name] <= highest), f"is outside 0..{highest}."
            )
        rising = np.diff(columns["length_cm"], prepend=0) > 0
        table.require("length_cm", rising, "does not rise.", "Sort the rows by length.")
        return cls(columns)

    @property
    def breaks(self) -> Breaks | None:
        cuts, flaws, clean = (float(self.columns.get(name, [0])[0]) for name in BREAKS)
        return Breaks(cuts, flaws, clean) if cuts or flaws else None

    def at(self, name: str, lengths_cm: FloatArray) -> FloatArray:
        return np.interp(lengths_cm, self.columns["length_cm"], self.columns[name])

    def summary(self) -> dict[str, Any]:
        return {name: column.tolist() for name, column in self.columns.items()}

    def __str__(self) -> str:
        return aligned([[*self.columns], *zip(*self.summary().values())])

    def save(self, path: str | PathLike[str]) -> None:
        rows = ("\t".join(f"{x:.6g}" for x in row) for row in zip(*self.columns.values()))
        with storage.replacing(path, storage.ERRORS) as file:
            file.write(
                "\n".join(["# coalscope-errors", "\t".join(self.columns), *rows, ""]).encode()
            )


@dataclass(frozen=True)
class Tabled(Caller):
    """A call is too short or too long by an exponential amount. Values are linear between rows."""

    table: ErrorTable
    shortest_true_cm: float
    pair_cm: float  # the genome's length, times the pairs of genomes in a pair of samples

    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        power, short, down, up = (self.table.at(name, x) for name in ("power", *COLUMNS[3:]))
        power = power * np.minimum(x / self.table.columns["length_cm"][0], 1) ** 8  # soon 0 below
        among_short = -short * np.expm1(-np.maximum(x - y, 0) / (down + 1e-9))
        return power * (among_short + (1 - short) * np.exp(-np.maximum(y - x, 0) / (up + 1e-9)))

    def false_per_cm(self, y: FloatArray) -> FloatArray:
        return self.table.at("false_positives", y) / self.pair_cm

    def called(self, t: FloatArray, edges_cm: FloatArray, genome: Genome) -> FloatArray:
        found = super().called(t, edges_cm, genome)
        if CORRECTION not in self.table.columns:
            return found
        return found * self.table.at(CORRECTION, np.sqrt(edges_cm[:-1] * edges_cm[1:]))


@dataclass(frozen=True)
class Broken(Caller):
    """Segments break into pieces, which are then called exactly, or with the errors of `rest`."""

    breaks: Breaks = field()  # or the inherited None would be its default
    shortest_true_cm: float
    rest: Caller | None = None

    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        cause = "errors that break a segment into several calls cannot be simulated."
        raise InputError(cause, f"Remove the columns {', '.join(BREAKS)}.")

    def false_per_cm(self, y: FloatArray) -> FloatArray:
        return self.rest.false_per_cm(y) if self.rest else np.zeros(y.shape)

    def called(self, t: FloatArray, edges_cm: FloatArray, genome: Genome) -> FloatArray:
        older, share = self.breaks.as_older(t)
        middles = np.sqrt(edges_cm[:-1] * edges_cm[1:])
        shares = np.outer(share, self.breaks.among_short(middles))
        if self.rest:
            return shares * self.rest.called(older, edges_cm, genome)
        return shares * theory.segments(older, edges_cm, genome)

    @property
    def doubts(self) -> int:
        return len(self.breaks.doubts)

    def moved(self, by: FloatArray) -> Self:
        return replace(self, breaks=self.breaks.moved(by))
