"""`coalscope ld`."""

from typing import Any

import click

from coalscope.cli import common
from coalscope.cli.common import NAMES, NUMBERS, SAMPLES, Columns, reporting, saved

_bins = click.option(
    "--bins", type=NUMBERS, help="Edges in Morgans.  [default: 0,1e-6,2e-6,5e-6,...,1e-3]"
)
_model = common.options(
    click.option("--model", metavar="FILE.yaml", required=True, help="A Demes model."),
    click.option("--parameters", metavar="FILE.yaml", help="Names for the model's numbers."),
)


@click.group("ld")
def group() -> None:
    """Sizes, splits, migration and admixture, from two-locus statistics."""


@group.command()
@click.argument("vcfs", metavar="VCF...", nargs=-1, required=True)
@common.sample_table
@common.genetic_map
@click.option("--rate", type=float, help="Recombination per base, in place of a map.")
@click.option("--populations", type=NAMES, help="Which to use, in order.  [default: all]")
@_bins
@click.option("--phased", is_flag=True, help="Use haplotypes, not genotypes.")
@click.option("--region", metavar="CHROM[:FROM-TO]", help="1-based and inclusive.")
@common.output("OUT.npz", required=True)
@reporting
def stats(vcfs: tuple[str, ...], **arguments: Any) -> Any:
    """Sum the statistics over pairs of sites in VCF or BCF files.

    \b
    Example:
      coalscope ld stats chr20.vcf.gz --samples pops.txt --map chr20.map -o ld.npz
    """
    from coalscope import ld

    return saved(ld.stats, vcfs, arguments)


@group.command()
@click.argument("stats", metavar="STATS|MEANS.json")
@_model
@click.option("--statistics", type=NAMES, help="Which to fit, as in DD_0_0.  [default: all]")
@click.option("--normalise-by", metavar="POPULATION", help="[default: the first]")
@common.fit_options
@reporting
def fit(stats: str, **arguments: Any) -> Any:
    """Fit a demographic model.

    \b
    Example:
      coalscope ld fit ld.npz --model model.yaml --parameters parameters.yaml
    """
    from coalscope import ld

    return saved(ld.fit, stats, arguments)


@group.command()
@_model
@common.set_values
@click.option("--populations", type=SAMPLES, help="Demes to sample.  [default: all alive today]")
@_bins
@click.option("--r", type=NUMBERS, help="Distances in Morgans, in place of bins.")
@click.option("--mutation-rate", type=float, help="Per base and generation.  [default: 1]")
@reporting
def expected(
    model: str,
    values: dict[str, float],
    parameters: str | None = None,
    populations: list[Any] | None = None,
    **arguments: Any,
) -> Columns:
    """Expected statistics, not normalised.

    \b
    Example:
      coalscope ld expected --model model.yaml --parameters parameters.yaml --set T=2000
    """
    from coalscope.ld import basis, models, theory

    graph = models.build(model, parameters, values)
    samples = populations or [deme.name for deme in graph.demes if deme.end_time == 0]
    found = theory.expected(graph, samples=samples, **arguments)
    edges = arguments.get("bins", basis.DEFAULT_BINS)
    where = {"r": arguments["r"]} if "r" in arguments else {"r_from": edges[:-1], "r_to": edges[1:]}
    rows = len(found["DD_0_0"])
    return Columns(where | {name: [x] * rows if name[0] == "H" else x for name, x in found.items()})
