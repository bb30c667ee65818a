"""The commands that repeat an analysis."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from coalscope.core.provenance import IN_MEMORY, Provenance
from coalscope.core.text import joined
from coalscope.core.user_functions import defaults_of, file_of

_OFF = {
    "screen": "--no-screen",
    "folded": "--unfolded",
    "with_sfs": "--without-sfs",
    "recurrent_mutation": "--no-recurrent-mutation",
}
_REPEATED = ("together", "apart", "map")  # each item has a flag of its own


def for_stats(record: Provenance | None) -> list[str]:
    if record is None:
        return []
    found = [x for x in (*record.earlier, record.command) if x.startswith("coalscope ")]
    found = [x for x in found if not x.startswith("coalscope demo")]
    if len(found) > 6:  # the parts of a cluster run
        found[3:-2] = [f"# and {len(found) - 5:,} more"]
    return found or ["# The stats were made from Python."]


def for_call(record: Provenance, words: str, function: Callable[..., Any]) -> list[str]:
    """The command as it was typed, or else the one that matches a call from Python."""
    if record.command.startswith(f"coalscope {words} "):
        return [record.command]
    options = dict(record.options)
    defaults = defaults_of(function)
    if "model" in defaults and "model" not in options:
        lost = "# This was run from Python, and the result does not hold the whole call."
        return [record.command if record.command.startswith("coalscope ") else lost]
    files = [options.pop("stats")] if "stats" in options else []  # it takes no option
    files += options.pop("data", [])
    if not files and next(iter(defaults)) == "spectrum":
        named = [x.name for x in record.inputs if x.name != file_of(options.get("model"))]
        files = named[:1] or [IN_MEMORY]
    changed = {
        name: IN_MEMORY if IN_MEMORY in str(x) else x
        for name, x in options.items()
        if x is not None and (tuple(x) if isinstance(x, list) else x) != defaults.get(name)
    }
    arguments = [f"./{x}" if x.startswith("-") else x for x in files]
    arguments += [word for name, x in changed.items() for word in _option(name, x)]
    stand_ins = ["DATA"] * (IN_MEMORY in files)
    stand_ins += [name.upper() for name, x in changed.items() if x == IN_MEMORY]
    names = iter(stand_ins)
    line = shlex.join(next(names) if x == IN_MEMORY else x for x in arguments)
    note = f"# Python held {joined(stand_ins)} in memory; give a file in its place."
    return [note] * bool(stand_ins) + [f"coalscope {words} {line}".strip()]


def _option(name: str, value: Any) -> Iterator[str]:
    flag = "--set" if name == "values" else "--" + name.replace("_", "-")
    if isinstance(value, bool):
        yield from [flag] if value else filter(None, [_OFF.get(name)])
    elif name == "ages":
        yield from (flag, ",".join(f"{age}:{genomes}" for age, genomes in value.items()))
    elif isinstance(value, Mapping):
        between = {"sampled": "@", "bounds": ":"}.get(name, ",")
        for key, x in value.items():
            yield from (flag, f"{key}={_text(x, between)}")
    elif name in _REPEATED and not isinstance(value, str):
        yield from (word for item in value for word in (flag, _text(item, ",")))
    else:
        yield from (flag, _text(value, ",") or "none")


def _text(value: Any, between: str) -> str:
    return between.join(map(str, value)) if isinstance(value, list | tuple) else str(value)
