"""Scatter and gather: a `stats` run cut into parts, and stats files merged into one."""

from coalscope.core.parts.merging import Mergeable, Span, all_dropped, merge
from coalscope.core.parts.runs import Part, Run, located

__all__ = ["Mergeable", "Part", "Run", "Span", "all_dropped", "located", "merge"]
