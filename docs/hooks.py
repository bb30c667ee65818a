"""For MkDocs: show the examples in commands' help as code, and formulas as MathML."""

import html
import inspect
import logging
import re
import textwrap
from importlib import resources

from latex2mathml.converter import convert
from mkdocs.structure.files import File

from coalscope.cli import main

_UNWRAPPED = re.compile(r"\x08\n(.*)\n((?: .*\n?)+)")  # click's mark, a caption, indented lines
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
_LOGARITHM = re.compile(r"\\log (?=[\w\\])")  # MathML leaves no space before its argument

log = logging.getLogger("mkdocs.hooks")


def _fence(command):
    command.help = _UNWRAPPED.sub(
        lambda found: f"{found[1]}\n\n```sh\n{textwrap.dedent(found[2]).rstrip()}\n```\n",
        inspect.cleandoc(command.help),
    )
    for child in getattr(command, "commands", {}).values():
        _fence(child)


def on_startup(**_):
    _fence(main)


def on_files(files, config):
    """MathML needs a font that is made for it, and many machines have none."""
    font = resources.files("ziamath.fonts") / "STIXTwoMath-Regular.ttf"
    files.append(File.generated(config, "math.ttf", content=font.read_bytes()))


def on_page_content(content, page, **_):
    """Browsers draw MathML themselves, so the formulas need no script and no network."""

    def drawn(found):
        source = _LOGARITHM.sub(r"\\log\\,", html.unescape(found[2]))
        formula = convert(source, display="block" if found[1] == "div" else "inline")
        if unknown := re.findall(r"\\[a-zA-Z]+|<mi>&</mi>", formula):
            log.warning("%s: cannot draw %s", page.file.src_uri, ", ".join(unknown))
        return formula

    return _FORMULA.sub(drawn, content)
