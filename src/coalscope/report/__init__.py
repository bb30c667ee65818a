"""One self-contained HTML page from results."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import coalscope
from coalscope import plotting, storage
from coalscope.inference.results import Result
from coalscope.text import number


@dataclass(frozen=True)
class Section:
    title: str
    result: Result
    truth: Mapping[str, float]


def write_page(path: storage.FilePath, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(number=number, figure=_figure)
    template = environment.get_template("page.html")
    page = template.render(title=title, sections=sections, version=coalscope.__version__)
    with storage.replacing(path, storage.PAGE) as file:
        file.write(page.encode())


def _figure(result: Result) -> str:
    svg = plotting.to_svg(result.plot(plotting.new_axes()))
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
