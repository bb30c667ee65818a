"""`coalscope history`."""

from pathlib import Path
from typing import Any

import click

import coalscope
from coalscope.cli import common
from coalscope.cli.common import reporting, saved

_FOR_GENOTYPES = ("region", "keep", "part", "checkpoints")
_FOR_SEGMENTS_TOO = ("samples", "map", "rate", "mask", "screen", "jobs", "scheduler")


@click.command("history")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--samples", metavar="FILE", help="The table of samples.  [default: all are one]")
@click.option("--population", metavar="NAME", help="Which to fit, if there are several.")
@common.genetic_map
@common.rate
@click.option("--chromosomes", metavar="FILE", help="The chromosomes' lengths, for segments.")
@click.option("--mutation-rate", type=float, help="Per base and generation.")
@click.option("--callable-length", type=float, help="Bases at which a site would be seen.")
@click.option("--generation-time", type=float, metavar="YEARS", help="To give times in years too.")
@common.site_choice
@common.screen
@click.option(
    "--calls",
    metavar="KIND",
    help="haploid, inbred or pseudo-haploid, where the data cannot tell which.",
)
@click.option("--lengths-cm", metavar="FROM:TO", help="Segments to use.  [default: 4:30]")
@click.option(
    "--errors", metavar="KIND|FILE", help="The errors of the segments' caller, as in `ibd fit`."
)
@common.spectrum_options
@click.option("--seed", type=int, help="For the draws that make the band.  [default: 1]")
@common.scattering
@click.option("--save-stats", metavar="OUT.npz", help="Keep the genotypes' sums, to fit again.")
@click.option("--save-model", metavar="FILE.yaml", help="Write the curve as a Demes model.")
@common.output("RESULT.json")
@reporting
def command(inputs: tuple[str, ...], **arguments: Any) -> Any:
    """One population's size through time, with no model to choose.

    INPUT is genotypes, shared segments, a frequency spectrum, or the stats of any method. Several
    kinds join in one fit. With --part, only that share of the sums is made, for `merge`.

    \b
    Example:
      coalscope history population.vcf.gz --rate 1e-8 --generation-time 4 -o history.json
    """
    if inputs[0] in ("fit", "stats") and not Path(inputs[0]).exists():
        raise click.UsageError(f"`history` is a single command: leave out the word {inputs[0]}.")
    if "save_stats" in arguments:
        return _through_stats(inputs, arguments.pop("save_stats"), arguments)
    if "part" in arguments:
        raise click.UsageError("--part needs --save-stats, the file for its share of the sums.")
    return saved(coalscope.history.fit, inputs, arguments)


def _through_stats(inputs: tuple[str, ...], path: str, arguments: dict[str, Any]) -> Any:
    """Save the sums of the genotypes, and fit those together with any other inputs."""
    from coalscope.core import storage
    from coalscope.genome.samples import read_samples
    from coalscope.history.signals.inputs import (
        GENOTYPES,
        SEGMENTS,
        SPECTRUM,
        kind_of,
        with_populations,
    )

    genotypes = [x for x in inputs if kind_of(x) == GENOTYPES]
    others = [x for x in inputs if x not in genotypes]
    if not genotypes:
        raise click.UsageError("--save-stats keeps the sums of genotypes, and none are given.")
    if "part" in arguments and (others or arguments.keys() & {"output", "save_model"}):
        raise click.UsageError("--part fits nothing, so it takes only genotypes and --save-stats.")
    for flag, kind in ("output", storage.RESULT), ("save_model", storage.MODEL):
        if flag in arguments:
            storage.check_output(arguments[flag], kind, inputs)
    own = {x: arguments.pop(x) for x in (*_FOR_GENOTYPES, *_FOR_SEGMENTS_TOO) if x in arguments}
    kinds = {*map(kind_of, others)}
    again = [*_FOR_SEGMENTS_TOO] if SEGMENTS in kinds else ["screen"]
    again += ["rate"] * bool(kinds & {SPECTRUM, "sfs"} and "mutation_rate" in arguments)
    arguments |= {x: own[x] for x in again if x in own}
    if samples := own.get("samples"):
        population = arguments.get("population")
        own["samples"] = with_populations(samples, read_samples(samples), population)
        own["populations"] = [population] if population else None
    stats = saved(coalscope.history.stats, genotypes, own | {"output": path})
    return stats if "part" in own else saved(coalscope.history.fit, [path, *others], arguments)
