"""Stats files merged into one."""

import itertools as it
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar, cast

import msgspec

from coalscope.core import provenance
from coalscope.core.errors import InputError, listing
from coalscope.core.parts.runs import Part, digest
from coalscope.core.storage import StatsFile

M = TypeVar("M", bound="Mergeable")


class Span(NamedTuple):
    """The stretch of a chromosome from the first position used to the last."""

    chromosome: str
    first: float = 0
    last: float = 2**62


class Mergeable(StatsFile, frozen=True, kw_only=True):
    """Stats that can be one part of a run, and that add up across the genome."""

    part: Part | None = None

    def settings(self) -> dict[str, Any]:
        """What must agree between files, each under a plural name such as "samples"."""
        raise NotImplementedError

    def spans(self) -> list[Span]:
        """The stretches of genome that a whole run covers. Runs that overlap are not merged."""
        raise NotImplementedError

    @classmethod
    def joined(cls, runs: Sequence[Self], record: provenance.Provenance) -> Self:
        """Combine whole runs, given in the order of their spans, into one."""
        raise NotImplementedError

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: provenance.Provenance) -> Self:
        """The result of one run from all its parts in order, some of which may be empty.

        Checks that need all the data, such as that there are any, belong here.
        """
        return cls.joined(parts, record)

    def whole(self) -> Self:
        """Return these stats, or refuse them if they are only one part of a run.

        Every fit calls this.
        """
        if self.part is not None:
            remedy = f"Join all {self.part.count} with `coalscope merge` first."
            raise InputError(f"these stats are only {self.part}.", remedy)
        return self


def merge(named: Sequence[tuple[str, M]]) -> M:
    """One file from the parts of a run, from runs on different stretches of genome, or both.

    Each comes with a name for messages. Their order does not matter.
    """
    _check_settings(named)
    runs = [(name, stats) for name, stats in named if stats.part is None]
    groups: dict[tuple[str, int], list[tuple[str, M]]] = {}
    for name, stats in named:
        if stats.part is not None:
            groups.setdefault((stats.part.run, stats.part.count), []).append((name, stats))
    runs += [
        (group[0][0], _gather(group, [x[0][0] for x in groups.values()]))
        for group in groups.values()
    ]
    if len(runs) == 1:
        return runs[0][1]
    _check_overlap(runs)
    ordered = sorted((stats for _, stats in runs), key=lambda x: sorted(map(_order, x.spans())))
    return type(ordered[0]).joined(ordered, _record(ordered))


def _check_settings(named: Sequence[tuple[str, Mergeable]]) -> None:
    (first_name, first), remedy = named[0], "Make every file with the same samples and options."
    for name, stats in named[1:]:
        if stats.method != first.method:
            cause = f"these are {stats.method} stats, and those of {first_name} are {first.method}."
            raise InputError(cause, "Merge each method's files on their own.", file=name)
        for (what, ours), theirs in zip(first.settings().items(), stats.settings().values()):
            if digest(ours) != digest(theirs):
                raise InputError(
                    f"its {what} differ from those of {first_name}.", remedy, file=name
                )


def _gather(group: list[tuple[str, M]], leaders: list[str]) -> M:
    """`leaders` names one file from each of the runs that came in parts."""
    found: dict[int, tuple[str, M]] = {}
    for name, stats in group:
        part = cast(Part, stats.part)
        if part.index in found:
            cause = f"this is {part}, and so is {found[part.index][0]}."
            raise InputError(cause, "Give each part once.", file=name)
        found[part.index] = name, stats
    if missing := [i for i in range(1, part.count + 1) if i not in found]:
        names = listing(f"{i}/{part.count}" for i in missing)
        cause = f"part {names} is missing." if len(missing) == 1 else f"parts {names} are missing."
        remedy = f"Run `stats` with --part {missing[0]}/{part.count}, and give every part."
        if others := [name for name in leaders if name != group[0][0]]:
            cause += f" Other inputs, options or another N made {listing(others)}."
        raise InputError(cause, remedy, file=group[0][0])
    parts = [found[i][1] for i in sorted(found)]
    whole = type(parts[0]).gathered(parts, _record(parts))
    return msgspec.structs.replace(whole, part=None)


def _order(span: Span) -> tuple[Any, ...]:
    return len(span.chromosome), *span


def _check_overlap(runs: Sequence[tuple[str, Mergeable]]) -> None:
    spans = sorted((span, i) for i, (_, stats) in enumerate(runs) for span in stats.spans())
    for chromosome, group in it.groupby(spans, lambda x: x[0].chromosome):
        reach: dict[int, float] = {}  # by run: its own replicates of a chromosome may overlap
        for span, i in group:
            reach = {j: last for j, last in reach.items() if last >= span.first}
            if others := reach.keys() - {i}:
                cause = f"this overlaps {runs[min(others)][0]} on chromosome {chromosome}."
                raise InputError(cause, "Give each stretch of genome once.", file=runs[i][0])
            reach[i] = max(reach.get(i, 0), span.last)


def _record(files: Sequence[Any]) -> provenance.Provenance:
    """The merged file names the original inputs in their order, and the commands that read them."""
    records = [stats.provenance for stats in files]
    hashes: dict[str, list[str | None]] = {}  # each part hashes only its share of the inputs
    for source in dict.fromkeys(source for record in records for source in record.inputs):
        hashes.setdefault(source.name, []).extend(filter(None, [source.sha256]))
    return msgspec.structs.replace(
        provenance.record("merge", [], records[0].options),
        inputs=[provenance.Source(name, x) for name in hashes for x in hashes[name] or [None]],
        earlier=[x for record in records for x in (*record.earlier, record.command)],
    )


def all_dropped(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Add up, by reason, the numbers of records that several tasks or runs left out."""
    return dict(sorted(sum(map(Counter, counts), Counter[str]()).items()))
