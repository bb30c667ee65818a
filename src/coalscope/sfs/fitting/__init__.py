"""From a spectrum to a result."""

from coalscope.sfs.fitting.data import Data

__all__ = ["Data"]
