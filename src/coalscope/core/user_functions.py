"""A user's own Python function, named as FILE.py:NAME."""

import inspect
import re
import runpy
import traceback
from collections.abc import Callable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

from coalscope.core.errors import InputError, listing
from coalscope.core.storage import existing


def file_of(reference: Any) -> Any:
    """FILE.py from FILE.py:NAME; anything else as it is."""
    return re.sub(r"(?<=\.py):\w+$", "", reference) if isinstance(reference, str) else reference


def function_of(model: Any) -> tuple[Callable[..., Any], str] | None:
    """The function that `model` is or names, if any, and what to call it."""
    if callable(model):
        return model, getattr(model, "__name__", "a function")
    if not (isinstance(model, str | PathLike) and re.search(r"\.py(:\w+)?$", str(model))):
        return None
    if str(model).endswith(".py"):
        raise InputError("name the function too.", f"Write {model}:NAME.", file=model)
    return _load(str(model)), str(model)


def _load(reference: str) -> Callable[..., Any]:
    """Run FILE.py, and return the function called NAME."""
    path, _, name = reference.rpartition(":")
    file = str(existing(path))
    try:
        found = runpy.run_path(file)
    except Exception as error:
        frames = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
        line = frames[-1] if frames else getattr(error, "lineno", None)
        cause = f"{type(error).__name__}: {error}"
        raise InputError(cause, "Mend the file.", file=path, line=line) from error
    if not callable(found.get(name)):
        defined = listing(key for key, x in found.items() if inspect.isfunction(x))
        raise InputError(f"no function named {name}.", f"It has {defined or 'none'}.", file=path)
    return found[name]


def starting_values(
    defaults: Mapping[str, Any], given: Mapping[str, float], name: str
) -> dict[str, float]:
    """The arguments that are numbers, each at the user's value or else at its default."""
    starts = {key: given.get(key, default) for key, default in defaults.items()}
    if absent := [key for key, x in starts.items() if x is inspect.Parameter.empty]:
        cause = f"{listing(absent)} of {name} has no starting value."
        raise InputError(cause, f"Give it a default, or use --start {absent[0]}=VALUE.")
    return {
        k: float(x) for k, x in starts.items() if isinstance(x, Real) and not isinstance(x, bool)
    }


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: x.default for name, x in inspect.signature(function).parameters.items()}
