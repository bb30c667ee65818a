"""Population history from shared segments, linkage disequilibrium and the frequency spectrum.

Each method is a subpackage with the same verbs: `from coalscope import ibd, ld, sfs`.
"""

from coalscope.errors import InputError

__all__ = ["InputError", "__version__"]
__version__ = "0.1.0"
