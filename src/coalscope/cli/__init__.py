"""The command line: parsing and printing only. Commands import the library when they run, so
that --help is instant.
"""

import atexit
import gc
import shlex
from typing import Any

import click

from coalscope.cli import completion, general, history, ibd, interrupts, ld, sfs
from coalscope.core.errors import InputError
from coalscope.core.text import printable
from coalscope.core.version import VERSION


class _Program(click.Group):
    """Ends every failure that a user can cause with one message and exit status 1."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        atexit.register(gc.freeze)  # collecting numba's objects would add 0.15 s to the exit
        return super().__call__(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["coalscope", *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interrupts.handled():
                return super().invoke(ctx)
        except InputError as error:
            lines = str(error).split("\n")
        except BrokenPipeError:
            raise
        except OSError as error:
            lines = [f"{error.filename or 'could not read or write'}: {error.strerror or error}."]
        except MemoryError:
            lines = ["out of memory.", "Use fewer samples or replicates, or a larger machine."]
        raise click.ClickException("\n       ".join(map(printable, lines)))


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="coalscope")
def main() -> None:
    """A population's history from its genomes, with intervals that you can trust.

    Start with `coalscope demo`. Each command's example runs in the folder that it writes.

    \b
    For tab completion, add this to ~/.bashrc (for zsh, write zsh_source):
      eval "$(_COALSCOPE_COMPLETE=bash_source coalscope)"
    """


for _command in (*general.group.commands.values(), history.command, ibd.group, ld.group, sfs.group):
    completion.attach(_command, under=str(_command.name))
    main.add_command(_command)
