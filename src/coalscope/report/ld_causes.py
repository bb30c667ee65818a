"""The estimates of `ld` under each cause of inbreeding, in words."""

from collections.abc import Sequence

from coalscope.core.text import joined, rounded
from coalscope.inference.results import Estimate
from coalscope.ld.results import Cause, limit_of
from coalscope.report.account import Table, amount

_MOST_TOLD = 6


def sentences(causes: Sequence[Cause]) -> list[str]:
    if len(causes) < 2:
        return []
    each = causes[1].parameters.items()
    found = [f"{name} is {_under(x, x.unit)}" for name, x in each if not x.fixed]
    return [
        "The main estimates hold if the samples' inbreeding is recent. If it comes from selfing "
        f"in nature, {joined(found[:_MOST_TOLD])}."
    ]


def tables(causes: Sequence[Cause]) -> list[Table]:
    if len(causes) < 2:
        return []
    rows = [
        [name, found.unit, *(_under(x.rows().get(name)) for x in causes)]
        for name, found in causes[1].rows().items()
    ]
    header = ["Parameter", *(f"Under {x.name}" for x in causes)]
    return [Table("By the cause of inbreeding", header, rows)]


def methods(causes: Sequence[Cause]) -> list[str]:
    return [
        "The fit was repeated with selfing at the rate that F implies, and those intervals "
        "include the error of that rate."
    ] * (len(causes) > 1)


def _under(found: Estimate | None, unit: str = "") -> str:
    if found is None:
        return "0"
    if limit := limit_of(found):
        return f"{limit[0]} {rounded(limit[1], 2)} {unit}".strip()
    return amount(found, unit)
