"""YAML documents: models and parameter files."""

from collections.abc import Mapping
from typing import Any

from coalscope.errors import InputError
from coalscope.io.tables import read_lines
from coalscope.storage import MODEL, FilePath, existing, replacing

LARGEST_BYTES = 1_000_000
MOST_VALUES = 100_000  # counted after aliases are expanded
DEEPEST = 20


def read_yaml(path: FilePath) -> dict[str, Any]:
    """A YAML mapping as plain data. Reading it runs no code."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    too_large = InputError(
        f"the limits are {LARGEST_BYTES:,} bytes, {MOST_VALUES:,} values and {DEEPEST} levels.",
        "Check that this is the right file.",
        file=path,
    )
    if existing(path).stat().st_size > LARGEST_BYTES:
        raise too_large
    text = "".join(read_lines(path))
    try:
        document = YAML(typ="safe").load(text)
    except RecursionError:
        raise too_large from None
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        remedy = "Check the indentation, which must be spaces, and the brackets."
        cause, line = f"not valid YAML: {problem}.", mark.line + 1 if mark else None
        raise InputError(cause, remedy, file=path, line=line) from error
    if not isinstance(document, dict):
        raise InputError("expected YAML with `key: value` entries.", "Check the file.", file=path)
    level: list[Any] = [document]
    for _ in range(DEEPEST):
        parents = [x.values() if isinstance(x, Mapping) else x for x in level if _has_parts(x)]
        if sum(map(len, parents)) > MOST_VALUES:
            break
        if not (level := [child for children in parents for child in children]):
            return document
    raise too_large


def _has_parts(value: object) -> bool:
    return isinstance(value, Mapping | list)


def write_model(document: Mapping[str, Any], path: FilePath) -> None:
    """A Demes model as YAML."""
    import demes

    with replacing(path, MODEL) as file:
        file.write(b"# coalscope-model\n" + demes.dumps(demes.Graph.fromdict(document)).encode())
