"""From a spectrum to a result."""

from coalscope.sfs.fitting.fit import Data

__all__ = ["Data"]
