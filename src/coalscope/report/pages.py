"""What every page shares: one HTML file that holds its own figures and runs no script."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from coalscope.core import progress, storage
from coalscope.core.text import printable, rounded
from coalscope.core.version import VERSION
from coalscope.plotting.figures import Figure
from coalscope.report import account
from coalscope.report.citations import cited


def write(path: storage.FilePath, template: str, drawn: Sequence[Figure], **values: Any) -> None:
    """Fill one of the templates with `values`. `drawn` are the figures that it shows."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    images = {}
    with progress.bar("Drawing figures", len(drawn)) as advance:
        for figure in drawn:
            images[id(figure)] = base64.b64encode(figure.render("svg")).decode()
            advance()
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda x: printable(x) if type(x) is str else x,
    )
    environment.filters.update(
        rounded=rounded,
        digits=account.digits,
        interval=account.interval,
        p_value=account.p_value,
        cited=cited,
        asides=re.compile(r"(?<= )(\([^()]*\))").split,
        around_code=re.compile("`([^`]+)`").split,
        image=lambda figure: images[id(figure)],
    )
    page = environment.get_template(template).render(version=VERSION, **values)
    with storage.replacing(path, storage.PAGE) as file:
        file.write(page.encode())
