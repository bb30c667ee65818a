"""Tidy tables: as a data frame, as text for other programs, and in a notebook."""

import csv
import html
import io
import itertools as it
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coalscope.core.text import number, printable

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, Any]  # lists or arrays of one length, by name; None is a missing value

_NOTEBOOK_ROWS = 20


class Tabular:
    """A mixin for whatever has a table with one observation to a row. It gives `columns`."""

    __slots__ = ()

    def columns(self) -> Columns:
        raise NotImplementedError

    def caption(self) -> str:
        """What a notebook shows above the table."""
        return type(self).__name__

    def to_frame(self) -> "pd.DataFrame":
        """The table, as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(dict(self.columns()))

    def to_tsv(self) -> str:
        """The table as tab-separated lines, for R, pandas or a spreadsheet."""
        columns, text = self.columns(), io.StringIO()
        rows = it.chain([columns], _rows(columns.values()))
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
            map(_field, row) for row in rows
        )
        return text.getvalue()

    def _repr_html_(self) -> str:
        columns = self.columns()
        length = max(map(len, columns.values()), default=0)
        rows = _rows(column[:_NOTEBOOK_ROWS] for column in columns.values())
        table = _html_row("th", columns) + "".join(_html_row("td", row) for row in rows)
        more = f"<p>{length:,} rows in all: see to_frame().</p>" if length > _NOTEBOOK_ROWS else ""
        caption = "<br>".join(_html(line) for line in self.caption().split("\n"))
        # These classes keep a notebook from setting a name between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{caption}</p>'
            f"<table>{table}</table>{more}</div>"
        )


def by_column(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    """Columns, from rows."""
    rows = list(rows)
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def _rows(columns: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*map(plain, columns), strict=True)


def plain(value: Any) -> Any:
    """Python's own list or number, in place of numpy's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _field(value: Any) -> str:
    value = plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "NA"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return repr(value)
    text = printable(str(value))
    # A spreadsheet would run it as a formula.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _html(value: Any) -> str:
    text = "" if value is None else number(value) if isinstance(value, float) else str(value)
    return html.escape(printable(text))


def _html_row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_html(cell)}</{tag}>" for cell in cells) + "</tr>"
