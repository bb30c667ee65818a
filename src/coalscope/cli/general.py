"""The commands that belong to no one method."""

import logging
from typing import Any

import click

from coalscope.cli.common import Columns, output, reporting, spectrum_options

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "-o", "--output", metavar="DIR", default="coalscope-demo", show_default=True, help="Folder."
)
@reporting
def demo(output: str) -> Any:
    """Fit all three methods to data with a known truth.

    Writes the inputs, the results and a page of figures, report.html.

    \b
    Example:
      coalscope demo -o coalscope-demo
    """
    from coalscope.demo import run

    return run(output)


@click.command()
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True)
@reporting
def compare(results: tuple[str, ...]) -> Any:
    """Test nested models that were fitted to the same data.

    \b
    Example:
      coalscope ld fit ld.npz --model split-mig --fix m=0 -o isolation.json
      coalscope ld fit ld.npz --model split-mig -o migration.json
      coalscope compare isolation.json migration.json
    """
    from coalscope import api

    return api.compare(*results)


@click.command()
@click.argument("stats", metavar="STATS...", nargs=-1, required=True)
@output("OUT.npz", required=True)
@reporting
def merge(stats: tuple[str, ...], output: str) -> Any:
    """Join the parts of a stats run, or runs on different chromosomes.

    \b
    Example:
      coalscope sfs stats genotypes.vcf.gz --part 1/2 -o part-1.npz
      coalscope sfs stats genotypes.vcf.gz --part 2/2 -o part-2.npz
      coalscope merge part-*.npz -o sfs.npz
    """
    from coalscope import api

    return api.merge(*stats, output=output)


@click.command()
@click.argument("file")
@spectrum_options
@click.option("--population", metavar="NAME", help="Whose spectrum, from sfs stats.")
@click.option("--tsv", is_flag=True, help="Print a tidy table, for R, pandas or a spreadsheet.")
@reporting
def show(file: str, tsv: bool, **arguments: Any) -> Any:
    """Print a stats, spectrum or result file.

    \b
    Examples:
      coalscope show ld.json
      coalscope show ld.npz --tsv
    """
    from coalscope.api import load

    if tsv and click.get_current_context().params["as_json"]:
        raise click.UsageError("give either --tsv or --json.")
    found: Any = load(file, **arguments)
    for warning in getattr(found, "warnings", []):
        log.warning(warning)
    return Columns(found.columns()) if tsv else found
