"""`coalscope ibd`."""

from typing import Any

import click

from coalscope.cli import common
from coalscope.cli.common import NUMBERS, Columns, reporting, saved

_model = click.option("--model", metavar="NAME", help="power or constant.  [default: power]")
_chromosomes = click.option("--chromosomes", metavar="FILE", help="A table of chrom and length_cm.")


@click.group("ibd")
def group() -> None:
    """Dispersal and density, from long shared segments."""


@group.command()
@click.argument("segments", nargs=-1, required=True)
@click.option("--samples", metavar="FILE", required=True, help="The table of locations.")
@_chromosomes
@common.genetic_map
@click.option("--format", metavar="NAME", help="plain or hap-ibd; by default, recognised.")
@click.option("--lengths-cm", metavar="FROM:TO:STEP", help="Length bins.  [default: 4:20:0.1]")
@click.option("--ploidy", type=int, help="1 or 2.  [default: 2]")
@common.output("OUT.npz", required=True)
@reporting
def stats(segments: tuple[str, ...], **arguments: Any) -> Any:
    """Gather segments and sample locations into a stats file.

    \b
    Example:
      coalscope ibd stats chr*.ibd.gz --samples samples.tsv \\
          --chromosomes chromosomes.tsv -o ibd.npz
    """
    from coalscope import ibd

    return saved(ibd.stats, segments, arguments)


@group.command()
@click.argument("stats")
@_model
@click.option("--errors", metavar="NAME", help="none or fastibd.  [default: none]")
@click.option("--shortest-true-cm", type=float, help="For the error model.  [default: 1]")
@click.option(
    "--min-distance",
    metavar="KM",
    help="Leave out closer pairs.  [default: auto, the fitted sigma]",
)
@common.fit_options
@reporting
def fit(stats: str, **arguments: Any) -> Any:
    """Fit dispersal and density.

    \b
    Example:
      coalscope ibd fit ibd.npz --model constant -o result.json
    """
    from coalscope import ibd

    return saved(ibd.fit, stats, arguments)


@group.command()
@_model
@common.set_values
@click.option("--distances", type=NUMBERS, required=True, help="In km.")
@click.option("--lengths-cm", metavar="EDGES", default="4:20:2", show_default=True, help="Bins.")
@_chromosomes
@click.option("--chromosomes-cm", type=NUMBERS, help="Their lengths, in place of a table.")
@click.option("--edge-effects/--no-edge-effects", default=True, help="Of chromosome ends.")
@reporting
def expected(
    values: dict[str, float],
    distances: list[float],
    lengths_cm: str,
    edge_effects: bool,
    model: str = "power",
    chromosomes: str | None = None,
    chromosomes_cm: list[float] | None = None,
) -> Columns:
    """Expected segments shared by two haploid genomes.

    \b
    Example:
      coalscope ibd expected --set sigma=2 --set density=1 \\
          --distances 5,10,20 --chromosomes-cm 150,120
    """
    from coalscope.ibd import models, summaries, theory
    from coalscope.io.maps import read_chromosome_lengths

    if (chromosomes is None) == (chromosomes_cm is None):
        raise click.UsageError("give either --chromosomes or --chromosomes-cm.")
    edges = summaries.length_edges(lengths_cm)
    table = theory.expected(
        models.build(model, values),
        distances=distances,
        length_edges_cm=edges,
        chromosomes_cm=chromosomes_cm or [*read_chromosome_lengths(chromosomes).values()],
        edge_effects=edge_effects,
    )
    return Columns(
        {
            "distance_km": [x for x in distances for _ in edges[1:]],
            "from_cm": [*edges[:-1]] * len(distances),
            "to_cm": [*edges[1:]] * len(distances),
            "expected": table.ravel(),
        }
    )
