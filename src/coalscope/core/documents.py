"""YAML documents: models and parameter files."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.storage import MODEL, FilePath, replacing
from coalscope.core.tables.files import read_text

LARGEST_BYTES = 1_000_000
MOST_VALUES = 100_000  # counted after aliases are expanded
DEEPEST = 20


def read_yaml(path: FilePath) -> dict[str, Any]:
    """A YAML mapping as plain data. Reading it runs no code."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = partial(YAML, typ="safe", pure=True)  # its optional C parser refuses some valid YAML
    text = read_text(path, LARGEST_BYTES + 1).replace("\xa0", " ")  # as pasted from a web page
    limits = f"the limits are {LARGEST_BYTES:,} bytes, {MOST_VALUES:,} values and {DEEPEST} levels."
    too_large = InputError(limits, "Check that this is the right file.", file=path)
    if len(text) > LARGEST_BYTES:
        raise too_large
    try:
        could_swell = len(text) > MOST_VALUES // 10 or "*" in text
        if could_swell and _is_too_large(yaml().parse(text)):
            raise too_large
        document = yaml().load(text)
        if _depth(document) > DEEPEST:
            raise too_large
    except InputError:
        raise
    except RecursionError:
        raise too_large from None
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        remedy = "Check the indentation, which must be spaces, and the brackets."
        if mark and text[mark.index :].startswith("```"):
            remedy = "Remove the lines of ``` that were copied with it."
        cause, line = f"not valid YAML: {problem}.", mark.line + 1 if mark else None
        raise InputError(cause, remedy, file=path, line=line) from error
    if not isinstance(document, dict):
        raise InputError("expected YAML with `key: value` entries.", "Check the file.", file=path)
    return document


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, Mapping) else value
    return 1 + max(map(_depth, parts), default=0) if isinstance(value, Mapping | list) else 0


def _is_too_large(events: Iterable[Any]) -> bool:
    """Measure a document before building it, since aliases and merges can multiply a small file."""
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, NodeEvent

    values, opened, anchored = 0.0, list[tuple[str, float]](), dict[str, float]()
    for event in events:
        if isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = values - before
        elif isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, values))
            anchored[event.anchor] = math.inf  # until it ends: it may not hold itself
        if isinstance(event, NodeEvent):
            values += anchored.get(event.anchor, 1) if isinstance(event, AliasEvent) else 1
        if values > MOST_VALUES or len(opened) > DEEPEST:
            return True
    return False


def write_model(document: Mapping[str, Any], path: FilePath) -> None:
    """A Demes model as YAML."""
    import demes

    with replacing(path, MODEL) as file:
        file.write(b"# coalscope-model\n" + demes.dumps(demes.Graph.fromdict(document)).encode())


def write_yaml(document: Mapping[str, Any], path: FilePath) -> None:
    """A model or its parameter file. Entries keep their order, on which the two must agree."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    with replacing(path, MODEL) as file:
        file.write(b"# coalscope-model\n")
        yaml.dump(dict(document), file)
