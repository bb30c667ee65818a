"""`coalscope report` and `coalscope plot`."""

from typing import Any

import click

from coalscope.cli.common import output, reporting


@click.command()
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True)
@output("OUT.html", required=True)
@click.option("--title", help="A heading for the page.")
@reporting
def report(results: tuple[str, ...], **arguments: Any) -> Any:
    """Write one page: the answer, doubts, figures and methods.

    The page needs no network and no other file. Results of one method stand side by side.

    \b
    Example:
      coalscope report ld.json -o ld.html
    """
    from coalscope import api

    return api.report(*results, **arguments)


@click.command()
@click.argument("file", metavar="RESULT.json|STATS")
@click.option("--figure", metavar="NAME", help="Which figure.  [default: the main one]")
@click.option("-o", "--output", metavar="FILE|DIR", help="A .svg, .pdf or .png file, or a folder.")
@click.option("--format", metavar="KIND", help="For a folder: svg, pdf or png.  [default: svg]")
@reporting
def plot(file: str, **arguments: Any) -> Any:
    """Draw a result's figures, or the decay curves of ld stats.

    A folder gets all the figures. Without -o, they are listed.

    \b
    Examples:
      coalscope plot ld.json --figure history -o history.pdf
      coalscope plot ld.npz -o figures --format png
    """
    from coalscope import api

    return api.plot(file, **arguments)
