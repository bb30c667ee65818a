"""LD from 0.1 cM out to whole chromosomes, and between them: the last few hundred generations."""

from coalscope.history.long_range.likelihood import signal
from coalscope.history.long_range.reading import stats
from coalscope.history.long_range.statsfile import Stats

__all__ = ["Stats", "signal", "stats"]
