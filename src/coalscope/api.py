"""What spans the methods."""

import importlib
from typing import Any, cast

from coalscope import storage
from coalscope.errors import InputError
from coalscope.inference import compare as testing
from coalscope.inference.compare import Comparison
from coalscope.inference.results import Result
from coalscope.io.spectra import read_spectrum
from coalscope.spectrum import Spectrum
from coalscope.storage import FilePath, StatsFile

_CLASSES = {
    storage.STATS: {"ibd": "Stats", "ld": "Stats"},
    storage.RESULT: {"ibd": "Result", "ld": "Result", "sfs": "Result"},
}


def compare(*results: Result | FilePath) -> Comparison:
    """Test nested fits of one data set, each against the one with the next fewest parameters."""
    named = []
    for source in results:
        if isinstance(source, Result):
            named.append((source.model, source))
        else:
            storage.method_of(source, storage.RESULT)
            named.append((str(source), cast(Result, load(source))))
    return testing.compare(named)


def load(path: FilePath, **spectrum_options: Any) -> StatsFile | Result | Spectrum:
    """Open any stats, result or spectrum file. A spectrum takes the options of `sfs.fit`."""
    if (kind := storage.kind_of(path)) not in _CLASSES:
        if str(path).lower().endswith((".json", ".npz", ".yaml", ".vcf", ".vcf.gz")):
            raise InputError(
                "not a stats, spectrum or result file.", "Those can be shown.", file=path
            )
        return read_spectrum(path, **spectrum_options)
    if (method := storage.method_of(path, kind)) not in _CLASSES[kind]:
        raise InputError(f"unknown method '{method}'.", "Upgrade coalscope.", file=path)
    return getattr(importlib.import_module(f"coalscope.{method}"), _CLASSES[kind][method]).load(
        path
    )
