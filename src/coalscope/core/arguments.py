"""Checks the arguments of public functions against their type annotations.

Users may give numpy's numbers, 1e2 for a count, or one value for a list. Each is converted to the
plain type that the annotation names. Anything else is refused, with the argument's name.
"""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from os import PathLike
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    TypeVar,
    Union,
    Unpack,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.errors import InputError, described, listing, type_name
from coalscope.core.text import name_list

F = TypeVar("F", bound=Callable[..., Any])
# For a union such as `int | Numbers`. A bare ArrayLike holds int and str, and would swallow them.
Numbers = Annotated[ArrayLike, "an array of numbers"]

_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    PathLike: "a path",
    ArrayLike: "an array of numbers",
}


class _Declared(NamedTuple):
    parameters: Mapping[str, inspect.Parameter]
    hints: dict[str, Any]  # with those of any `**options: Unpack[...]`
    places: list[str]  # the parameters that may be given by position
    keywords: list[str] | None  # None where any may be given


def checked(function: F) -> F:
    """Check and convert a public function's arguments. None stands for an argument's default."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        parameters, hints, places, _ = _declared(function)

        def plain(name: str, value: Any) -> Any:
            default = parameters[name].default if name in parameters else inspect.Parameter.empty
            if value is None and default is not inspect.Parameter.empty:
                return default
            try:
                return _as(hints.get(name, Any), value)
            except (TypeError, ValueError, OverflowError):
                found = described(value)
                raise InputError(f"{name} must be {_in_words(hints[name])}, not {found}.") from None

        given = {k: x for k, x in keywords.items() if x is not None or k in parameters}
        _check_keywords(function, given)
        first = [*map(plain, places, arguments), *arguments[len(places) :]]
        return function(*first, **{name: plain(name, x) for name, x in given.items()})

    return cast(F, call)


def _check_keywords(function: Any, keywords: Iterable[str]) -> None:
    if (known := _declared(function).keywords) is None:
        return
    if unknown := [name for name in keywords if name not in known]:
        # By spelling alone, recombination_rate is nearer to mutation_rate than to rate.
        words = unknown[0].split("_")
        nearest = difflib.get_close_matches(unknown[0], known, 1, cutoff=0.8)
        nearest = nearest or [x for x in known if x in words]
        remedy = f"Did you mean {nearest[0]}?" if nearest else f"It takes {listing(known, 50)}."
        raise InputError(f"{function.__name__} has no keyword {unknown[0]}.", remedy)


@functools.cache
def _declared(function: Any) -> _Declared:
    parameters, hints = inspect.signature(function).parameters, dict[str, Any]()
    for name, parameter in parameters.items():
        if get_origin(hint := parameter.annotation) is Unpack:
            hints |= get_type_hints(get_args(hint)[0])
        elif hint is not parameter.empty and not isinstance(hint, str):
            hints[name] = hint
    places = [x.name for x in parameters.values() if x.kind is x.POSITIONAL_OR_KEYWORD]
    starred = {
        x.kind: x for x in parameters.values() if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    }
    rest = starred.get(inspect.Parameter.VAR_KEYWORD)
    names = [x for x in {**parameters, **hints} if parameters.get(x) not in starred.values()]
    is_open = rest is not None and get_origin(rest.annotation) is not Unpack
    return _Declared(parameters, hints, places, None if is_open else names)


@functools.cache
def _choices(hint: Any) -> list[Any]:
    """The members of a union, in which ArrayLike, a union itself, counts as one."""
    members, of_arrays = get_args(hint), get_args(ArrayLike)
    if get_origin(hint) not in (Union, UnionType):
        return [hint]
    if Numbers in members:
        return [ArrayLike if x == Numbers else x for x in members]
    if of_arrays and all(x in members for x in of_arrays):
        return [*(x for x in members if x not in of_arrays), ArrayLike]
    return list(members)


def _as(hint: Any, value: Any) -> Any:
    """Convert the value to the first type that accepts it. Raises TypeError if none does."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if Any in (choices := _choices(hint)):
        return value
    for choice in choices:
        with suppress(TypeError, ValueError):
            return _as_one(choice, value)
    raise TypeError


def _as_one(hint: Any, value: Any) -> Any:
    if hint is ArrayLike:
        if isinstance(value, str | bool | NoneType):
            raise TypeError
        return value if np.asarray(value, float).ndim else [value]
    kind, inner = get_origin(hint) or hint, get_args(hint)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if (kind is int and is_number and value == int(value)) or (kind is bool and value in (0, 1)):
        return kind(value)
    if kind is float and is_number:
        return value if isinstance(value, int) else float(value)
    if kind is Mapping and hasattr(value, "items") and Any not in inner:
        return {_as(inner[0], key): _as(inner[1], x) for key, x in value.items()}
    if kind is Sequence and value is not None and not isinstance(value, Mapping):
        items = name_list(value) if isinstance(value, str) else value
        items = sorted(items) if isinstance(items, set | frozenset) else items
        return [_as(inner[0], x) for x in (items if isinstance(items, Iterable) else [items])]
    if kind is tuple and not isinstance(value, str):
        hints = inner[:1] * len(value) if ... in inner else inner
        return tuple(_as(*pair) for pair in zip(hints, value, strict=True))
    if kind in (int, Sequence) or (isinstance(kind, type) and not isinstance(value, kind)):
        raise TypeError
    return value


def _in_words(hint: Any) -> str:
    def one(choice: Any) -> str:
        kind, inner = get_origin(choice) or choice, get_args(choice)
        if choice is ArrayLike or kind in _WORDS:
            return _WORDS[choice if choice is ArrayLike else kind]
        if kind is tuple:
            return f"({', '.join(_in_words(x) for x in inner if x is not ...)})"
        if kind in (Mapping, Sequence):
            each = f" in which each value is {_in_words(inner[-1])}" * (inner[-1] is not Any)
            return ("a dictionary" if kind is Mapping else "a list") + each
        return type_name(kind) if isinstance(kind, type) else str(kind)

    return " or ".join(one(x) for x in _choices(hint) if x is not NoneType)
