"""For MkDocs: show each example in a command's help as a block of code."""

import inspect
import re
import textwrap

from coalscope.cli import main

_UNWRAPPED = re.compile(r"\x08\n(.*)\n((?: .*\n?)+)")  # click's mark, a caption, indented lines


def _fence(command):
    command.help = _UNWRAPPED.sub(
        lambda found: f"{found[1]}\n\n```sh\n{textwrap.dedent(found[2]).rstrip()}\n```\n",
        inspect.cleandoc(command.help),
    )
    for child in getattr(command, "commands", {}).values():
        _fence(child)


def on_startup(**_):
    _fence(main)
