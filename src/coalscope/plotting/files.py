"""Some or all of a set of figures, as files."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coalscope.core import storage
from coalscope.core.errors import InputError, choose
from coalscope.core.text import aligned, as_printed
from coalscope.plotting.figures import FORMATS, Drawable, Figure, name_among

_DRAWN = (storage.RESULT, storage.STATS)


@dataclass(frozen=True)
class Gallery:
    """Figures by name, and the files of those that were written."""

    figures: dict[str, Figure]
    files: dict[str, Path]

    def summary(self) -> dict[str, Any]:
        return {
            name: {"title": x.title, "caption": x.caption}
            | ({"file": str(self.files[name])} if self.files else {})
            for name, x in self.figures.items()
        }

    __repr__ = as_printed

    def __str__(self) -> str:
        rows = [(name, x.title, self.files.get(name, "")) for name, x in self.figures.items()]
        return aligned([("figure", "shows", "file" * bool(self.files)), *rows])


def write(
    given: Drawable | storage.FilePath,
    load: Callable[[storage.FilePath], object],
    output: storage.FilePath | None,
    figure: str | None,
    format: str | None,
) -> Gallery:
    file = given if isinstance(given, str | os.PathLike) else None
    source = load(file) if file is not None and storage.kind_of(file) in _DRAWN else given
    if not isinstance(source, Drawable):
        remedy = "Give a result from `fit -o`, or the output of `ld stats`."
        raise InputError("this has no figures.", remedy, file=file)
    figures = source.figures()
    main = figures[name := name_among(figures, figure)]
    if output is None:
        return Gallery({name: main} if figure else figures, {})
    path, format = Path(output), format and choose("format", format, FORMATS)
    if path.suffix and not path.is_dir() and not str(output).endswith(os.sep):
        if format and path.suffix.lower() != f".{format}":
            raise InputError(f"the name does not end in .{format}.", "Drop --format.", file=path)
        main.save(path)
        return Gallery({name: main}, {name: path})
    figures = {name: main} if figure else figures
    files = {name: path / f"{name}.{format or 'svg'}" for name in figures}
    with storage.Folder(path, "plot", [file.name for file in files.values()]).writing():
        for name, file in files.items():
            figures[name].save(file)
    return Gallery(figures, files)
