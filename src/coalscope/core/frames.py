"""Tidy tables: as a data frame, as text for other programs, and in a notebook."""

import csv
import html
import io
import itertools as it
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coalscope.core.text import number, printable

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, Any]  # lists or arrays of one length, by name; None is a missing value

_NOTEBOOK_ROWS = 20


class Tabular:
    """A mixin for objects that can be shown as a tidy table. Subclasses define `columns`."""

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
        # Not by pandas, whose import would double the time of a small command.
        columns, text = self.columns(), io.StringIO()
        rows = it.chain([columns], zip(*map(plain, columns.values()), strict=True))
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerows(map(_field, row) for row in rows)
        return text.getvalue()

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        table = frame.head(_NOTEBOOK_ROWS).to_html(index=False, na_rep="", float_format=number)
        more = f"<p>{len(frame):,} rows in all: see to_frame().</p>" * (len(frame) > _NOTEBOOK_ROWS)
        caption = "<br>".join(html.escape(printable(line)) for line in self.caption().split("\n"))
        # These classes keep a notebook from setting a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{caption}</p>{table}{more}</div>'


def by_column(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    """Turn rows into named columns."""
    rows = list(rows)
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def plain(value: Any) -> Any:
    """Convert a numpy array or number to a Python list or number."""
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
