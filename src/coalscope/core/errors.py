"""The error that bad input raises, and the checks that every method shares."""

import importlib
import os
import reprlib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A file or an argument cannot be used. The message gives the place, the cause and a remedy."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        file: str | os.PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        place = "" if file is None else f"{file}: " if line is None else f"{file}, line {line}: "
        super().__init__(f"{place}{cause}\n{remedy}".rstrip())


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, shortening the list if it is long."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def type_name(kind: type) -> str:
    """A class as users write it: `ld.Stats` and `ibd.Stats` are not the same."""
    package, *modules = kind.__module__.split(".")
    is_a_methods = package == "coalscope" and modules[:1] in (["history"], ["ibd"], ["ld"], ["sfs"])
    return f"{modules[0]}.{kind.__name__}" if is_a_methods else kind.__name__


def described(value: object) -> str:
    """A wrong argument in a message: a plain value as written, and any other by its class."""
    is_plain = type(value).__module__ == "builtins" or getattr(value, "ndim", None) == 0
    return reprlib.repr(value) if is_plain else type_name(type(value))


def choose(what: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` stands for, whatever its case, with underscores read as hyphens."""
    choices = list(choices)
    wanted = str(name).lower().replace("_", "-")
    if wanted not in choices:
        raise InputError(f"unknown {what} '{name}'.", f"Choose from {', '.join(choices)}.")
    return wanted


def check_parameters(
    given: Iterable[str], known: Iterable[str], needed: Iterable[str] = ()
) -> None:
    """Refuse a parameter that the model does not have, or a missing value that it needs."""
    given, known = list(given), list(known)
    if unknown := [name for name in given if name not in known]:
        cause = f"the model has no parameter {listing(unknown)}."
        raise InputError(cause, f"Its parameters are {listing(known) or 'none'}.")
    if absent := [name for name in needed if name not in given]:
        raise InputError(f"the model needs {listing(absent)}.", f"Add --set {absent[0]}=VALUE.")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside low..high, or one that is not a number."""
    _check_number(name, value)
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,.10g} and {high:,.10g}, not {value:,.10g}.")


def check_positive(name: str, value: float) -> None:
    _check_number(name, value)
    if not 0 < value < float("inf"):
        raise InputError(f"{name} must be a positive number, not {value:g}.")


def check_generation_time(years: float | None) -> None:
    if years is not None:
        check_positive("the generation time", years)


def _check_number(name: str, value: object) -> None:
    if not hasattr(value, "__float__"):
        raise InputError(f"{name} must be a number, not {reprlib.repr(value)}.")


def optional(module: str, *, extra: str, purpose: str) -> Any:
    """Import a library that is installed only with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"Install it with `pip install {module}`, or with coalscope's extra `{extra}`."
        raise InputError(f"{purpose} needs {module}.", remedy) from error
