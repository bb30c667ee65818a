"""What spans the methods."""

import importlib
from typing import Any

from coalscope import storage
from coalscope.errors import InputError
from coalscope.inference.results import Result
from coalscope.io.spectra import read_spectrum
from coalscope.spectrum import Spectrum
from coalscope.storage import FilePath, StatsFile

_CLASSES = {
    storage.STATS: {"ibd": "Stats", "ld": "Stats"},
    storage.RESULT: {"ibd": "Result", "ld": "Result", "sfs": "Result"},
}


def load(path: FilePath, **spectrum_options: Any) -> StatsFile | Result | Spectrum:
    """Open any stats, result or spectrum file. A spectrum takes the options of `sfs.fit`."""
    if (kind := storage.kind_of(path)) not in _CLASSES:
        return read_spectrum(path, **spectrum_options)
    if (method := storage.method_of(path, kind)) not in _CLASSES[kind]:
        raise InputError(f"unknown method '{method}'.", "Upgrade coalscope.", file=path)
    return getattr(importlib.import_module(f"coalscope.{method}"), _CLASSES[kind][method]).load(
        path
    )
