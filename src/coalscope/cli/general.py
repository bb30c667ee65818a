"""The commands that belong to no one method."""

import logging
from typing import Any

import click

import coalscope
from coalscope.cli.common import (
    Columns,
    output,
    population_table,
    populations,
    reporting,
    site_choice,
    spectrum_options,
)

log = logging.getLogger(__name__)

group = click.Group()  # its commands join those of the program itself


@group.command()
@click.option(
    "-o", "--output", metavar="DIR", default="coalscope-demo", show_default=True, help="Folder."
)
@reporting
def demo(output: str) -> Any:
    """Fit every method to data with a known truth.

    Writes the inputs, the results and a page of figures, report.html.

    \b
    Example:
      coalscope demo -o coalscope-demo
    """
    from coalscope.demo import run

    return run(output)


@group.command()
@click.argument("genotypes", metavar="GENOTYPES...", nargs=-1, required=True)
@population_table
@populations
@site_choice
@output("PAGE.html")
@reporting
def check(genotypes: tuple[str, ...], **arguments: Any) -> Any:
    """Show the samples and sites that would be left out, and why.

    The page has a PCA, and heterozygosity, singletons, depth and missing calls by sample and along
    the genome.

    \b
    Example:
      coalscope check genotypes.vcf.gz --samples pops.tsv -o check.html
    """
    return coalscope.api.check(genotypes, **arguments)


@group.command()
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True)
@reporting
def compare(results: tuple[str, ...]) -> Any:
    """Rank and test models that were fitted to the same data.

    The models need not be nested.

    \b
    Example:
      coalscope ld fit ld.npz --model split-mig --fix m=0 -o isolation.json
      coalscope ld fit ld.npz --model split-mig -o migration.json
      coalscope compare isolation.json migration.json
    """
    return coalscope.api.compare(*results)


@group.command()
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
    return coalscope.api.merge(*stats, output=output)


@group.command()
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
    if tsv and click.get_current_context().params["as_json"]:
        raise click.UsageError("give either --tsv or --json.")
    found: Any = coalscope.load(file, **arguments)
    for warning in getattr(found, "warnings", []):
        log.warning(warning)
    return Columns(found.columns()) if tsv else found


@group.command()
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
    return coalscope.api.report(*results, **arguments)


@group.command()
@click.argument("files", metavar="RESULT.json...|STATS", nargs=-1, required=True)
@click.option("--figure", metavar="NAME", help="Which figure.  [default: the main one]")
@click.option("-o", "--output", metavar="FILE|DIR", help="A .svg, .pdf or .png file, or a folder.")
@click.option("--format", metavar="KIND", help="For a folder: svg, pdf or png.  [default: svg]")
@reporting
def plot(files: tuple[str, ...], **arguments: Any) -> Any:
    """Draw a result's figures, or the decay curves of ld stats.

    A folder gets all the figures. Without -o, they are listed. Several results of `history` share
    one figure.

    \b
    Examples:
      coalscope plot ld.json --figure history -o history.pdf
      coalscope plot ld.npz -o figures --format png
    """
    return coalscope.api.plot(*files, **arguments)
