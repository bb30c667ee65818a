"""Population history from shared segments, linkage disequilibrium and the frequency spectrum.

Each method is a subpackage with the same verbs: `from coalscope import ibd, ld, sfs`.
`history` joins them for one population.
`load`, `merge` and `compare` serve them all, as do `api.check`, `api.report` and `api.plot`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from coalscope.core.errors import InputError
from coalscope.core.version import VERSION

if TYPE_CHECKING:
    from coalscope.api import compare, load, merge

__all__ = ["InputError", "__version__", "compare", "load", "merge"]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name in ("api", "history", "ibd", "ld", "sfs"):
        return importlib.import_module(f"coalscope.{name}")
    if name in __all__:
        return getattr(importlib.import_module("coalscope.api"), name)
    raise AttributeError(f"module 'coalscope' has no attribute '{name}'")
