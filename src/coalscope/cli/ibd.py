"""`coalscope ibd`."""

from typing import Any

import click

import coalscope
from coalscope.cli import common, completion
from coalscope.cli.common import NUMBERS, Columns, reporting, saved

_model = click.option(
    "--model",
    cls=completion.Listed,
    metavar="NAME|FILE.py:NAME",
    help="{choices}, or a function.  [default: power]",
)
_chromosomes = click.option("--chromosomes", metavar="FILE", help="A table of chrom and length_cm.")
_errors = click.option(
    "--errors",
    metavar="NAME|FILE",
    help="none, fastibd, or a table from `ibd errors`.  [default: none]",
)
_ploidy = click.option("--ploidy", type=int, help="1 or 2.  [default: 2]")
_plane_or_line = click.option("--habitat", metavar="KIND", help="plane or line.  [default: plane]")
_selfing = click.option(
    "--selfing", type=float, metavar="RATE", help="From 0 to 0.99.  [default: 0]"
)
_segment_files = common.options(
    click.option("--samples", metavar="FILE", required=True, help="The table of locations."),
    _chromosomes,
    common.genetic_map,
    common.rate,
    click.option("--format", metavar="NAME", help="The caller, such as hap-ibd; else recognised."),
)
_setting = common.options(
    click.option(
        "--habitat",
        metavar="KIND|FILE",
        help="plane, line, WEST,EAST,SOUTH,NORTH or a GeoJSON file.  "
        "[default: a plane, whose edges the data reveal]",
    ),
    click.option(
        "--selfing",
        type=float,
        metavar="RATE",
        help="From 0 to 0.99.  [default: 0, unless the genotypes show inbreeding]",
    ),
    click.option(
        "--errors",
        metavar="NAME|FILE",
        help="auto, none, fastibd, or a table from `ibd errors`.  [default: auto]",
    ),
    click.option("--shortest-true-cm", type=float, help="For the error model.  [default: 1]"),
    click.option(
        "--min-distance",
        metavar="KM",
        help="Leave out closer pairs.  [default: auto, the fitted sigma]",
    ),
    click.option(
        "--screen/--no-screen",
        default=None,
        help="For pile-ups, relatives, unsearched data.  [default: screen]",
    ),
    click.option(
        "--generation-time", type=float, metavar="YEARS", help="For ages and times in years."
    ),
)


@click.group("ibd")
def group() -> None:
    """Dispersal and density, from long shared segments."""


@group.command()
@click.argument("genotypes", nargs=-1, required=True)
@common.genetic_map
@common.rate
@click.option("--samples", metavar="FILE", help="The table of locations.  [default: everyone]")
@click.option("--shortest-cm", type=float, help="Raised if the data need it.  [default: 4]")
@common.region
@common.mask
@common.screen
@common.scattering
@common.output("SEGMENTS.tsv.gz", required=True)
@reporting
def call(genotypes: tuple[str, ...], **arguments: Any) -> Any:
    """Find shared segments in unphased genotypes.

    The output also holds the measured errors of those calls.

    \b
    Example:
      coalscope ibd simulate --set sigma=10 --set density=0.2 --samples 36 \\
          --chromosomes-cm 100,100 --snps-per-cm 50 --seed 1 -o chip
      coalscope ibd call chip/genotypes.vcf.gz --rate 1e-8 -o calls.tsv.gz
    """
    return saved(coalscope.ibd.call, genotypes, arguments)


@group.command()
@click.argument("segments", nargs=-1, required=True, metavar="GENOTYPES|SEGMENTS...")
@_segment_files
@click.option("--lengths-cm", metavar="FROM:TO:STEP", help="Length bins.  [default: 4:20:0.1]")
@click.option("--mask", metavar="BED", help="Leave out these regions.")
@_ploidy
@common.screen
@click.option("--generation-time", type=float, metavar="YEARS", help="For samples' ages in years.")
@common.scattering
@common.output("OUT.npz", required=True)
@reporting
def stats(segments: tuple[str, ...], **arguments: Any) -> Any:
    """Gather segments, or call them from genotypes, into a stats file.

    \b
    Example:
      coalscope ibd stats segments.tsv.gz --samples locations.tsv \\
          --chromosomes chromosomes.tsv -o ibd.npz
    """
    return saved(coalscope.ibd.stats, segments, arguments)


@group.command()
@click.argument("stats")
@_model
@click.option("--epochs", type=int, help="How many, for that model.  [default: 3]")
@click.option(
    "--dispersal", metavar="KIND", help="constant, directional or changing.  [default: constant]"
)
@_setting
@click.option(
    "--resample", metavar="UNIT", help="For the bootstrap: places or segments.  [default: places]"
)
@common.fit_options
@reporting
def fit(stats: str, **arguments: Any) -> Any:
    """Fit dispersal and density.

    \b
    Example:
      coalscope ibd fit ibd.npz --model constant -o result.json
    """
    return saved(coalscope.ibd.fit, stats, arguments)


@group.command("map")
@click.argument("stats")
@click.option("--demes", type=int, help="About how many cells.  [default: 200 to 400]")
@click.option("--barrier", metavar="FILE", help="GeoJSON lines, to measure as barriers.")
@click.option("--regions", metavar="FILE", help="GeoJSON polygons, to compare.")
@click.option("--periods", is_flag=True, help="Also map long (recent) and short (older) segments.")
@_setting
@click.option("--geojson", metavar="CELLS.geojson", help="Also write the cells, for a GIS.")
@common.output("RESULT.json")
@reporting
def map_(stats: str, **arguments: Any) -> Any:
    """Map dispersal and density, and test for an uneven landscape.

    \b
    Example:
      coalscope ibd map ibd.npz --demes 20 -o map.json --geojson cells.geojson
    """
    return saved(coalscope.ibd.map, stats, arguments)


@group.command()
@_model
@common.set_values
@click.option("--distances", type=NUMBERS, required=True, help="In km.")
@click.option("--lengths-cm", metavar="EDGES", default="4:20:2", show_default=True, help="Bins.")
@_chromosomes
@click.option("--chromosomes-cm", type=NUMBERS, help="Or, each chromosome's length.")
@click.option("--bearing", type=float, default=0.0, help="Of the distances, east of north.")
@click.option("--edge-effects/--no-edge-effects", default=True, help="Of chromosome ends.")
@_plane_or_line
@_selfing
@click.option("--ages", type=NUMBERS, metavar="A,B", help="Of the two samples, in generations.")
@reporting
def expected(
    values: dict[str, float],
    distances: list[float],
    lengths_cm: str,
    edge_effects: bool,
    bearing: float,
    model: str = "power",
    chromosomes: str | None = None,
    chromosomes_cm: list[float] | None = None,
    **arguments: Any,
) -> Columns:
    """Expected segments shared by two haploid genomes.

    \b
    Example:
      coalscope ibd expected --set sigma=2 --set density=1 \\
          --distances 5,10,20 --chromosomes-cm 150,120
    """
    from coalscope.genome.chromosomes import read_chromosome_lengths
    from coalscope.ibd.data import stats as summaries
    from coalscope.ibd.models import theory

    if (chromosomes is None) == (chromosomes_cm is None):
        raise click.UsageError("give either --chromosomes or --chromosomes-cm.")
    edges = summaries.length_edges(lengths_cm)
    table = theory.expected(
        model,
        values=values,
        distances=distances,
        length_edges_cm=edges,
        chromosomes_cm=chromosomes_cm or [*read_chromosome_lengths(chromosomes).values()],
        edge_effects=edge_effects,
        bearing=bearing,
        **arguments,
    )
    return Columns(
        {
            "distance_km": [x for x in distances for _ in edges[1:]],
            "from_cm": [*edges[:-1]] * len(distances),
            "to_cm": [*edges[1:]] * len(distances),
            "expected": table.ravel(),
        }
    )


@group.command()
@click.argument("true", nargs=-1, required=True)
@click.option("--called", metavar="FILE", multiple=True, required=True, help="Repeatable.")
@_segment_files
@common.output("ERRORS.tsv")
@reporting
def errors(true: tuple[str, ...], **arguments: Any) -> Any:
    """Measure a caller's errors against the true segments.

    `fit --errors` reads the table that this writes.

    \b
    Example:
      coalscope ibd simulate --set sigma=10 --set density=0.2 --errors fastibd \\
          --samples 36 --seed 1 -o sim
      coalscope ibd errors sim/true_segments.tsv --called sim/segments.tsv \\
          --samples sim/samples.tsv --chromosomes sim/chromosomes.tsv -o errors.tsv
    """
    return saved(coalscope.ibd.errors, true, arguments)


@group.command()
@_model
@common.set_values
@click.option(
    "--landscape", metavar="FILE", help="A map's result, or GeoJSON; in place of a model."
)
@click.option("--samples", type=int, help="How many.  [default: 144, or a map's own]")
@click.option("--layout", metavar="KIND", help="regular, random or clumped.  [default: regular]")
@click.option("--extent", type=float, metavar="KM", help="Side of the sampled square.")
@click.option("--width", type=float, metavar="KM", help="Side of the habitat.")
@_plane_or_line
@click.option("--edges", metavar="KIND", help="torus or reflecting.  [default: torus]")
@click.option(
    "--kernel",
    metavar="NAME",
    help="gaussian, laplace, uniform, stepping-stone or fleming-viot.  [default: gaussian]",
)
@click.option("--spacing", type=float, metavar="KM", help="Between demes.")
@click.option("--chromosomes-cm", type=NUMBERS, help="Each one's length.  [default: ten of 150]")
@_ploidy
@click.option("--ages", type=NUMBERS, help="In generations; dealt to the samples at random.")
@_selfing
@click.option("--shortest-cm", type=float, help="Of the segments written.  [default: 4]")
@click.option("--generations", type=int, help="How far back to trace.")
@click.option("--detectable", is_flag=True, help="Join segments that touch, as a caller would.")
@_errors
@click.option("--snps-per-cm", type=float, help="Also write genotypes.vcf.gz, with so many.")
@common.random_seed
@common.output_folder
@reporting
def simulate(**arguments: Any) -> Any:
    """Simulate segments, with their sample and chromosome tables.

    \b
    Example:
      coalscope ibd simulate --set sigma=10 --set density=0.2 --seed 1 -o simulated
    """
    return coalscope.ibd.simulate(**arguments)
