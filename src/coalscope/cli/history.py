"""`coalscope history`."""

from pathlib import Path
from typing import Any

import click

import coalscope
from coalscope.cli import common
from coalscope.cli.common import reporting, saved

_FOR_STATS = ("samples", "map", "rate", "region", "keep", "mask", "screen", "jobs", "scheduler")


@click.command("history")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--samples", metavar="FILE", help="The table of samples.  [default: all are one]")
@click.option("--population", metavar="NAME", help="Which to fit, if there are several.")
@common.genetic_map
@click.option("--rate", type=float, help="Recombination per base, such as 1e-8, in place of a map.")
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
    from coalscope.core import storage

    if inputs[0] in ("fit", "stats") and not Path(inputs[0]).exists():
        raise click.UsageError(f"`history` is a single command: leave out the word {inputs[0]}.")
    if (path := arguments.pop("save_stats", None)) is None:
        if "part" in arguments:
            raise click.UsageError("--part needs --save-stats, the file for its share of the sums.")
        return saved(coalscope.history.fit, inputs, arguments)
    if "output" in arguments:
        storage.check_output(arguments["output"], storage.RESULT, inputs)
    own = {x: arguments.pop(x) for x in (*_FOR_STATS, "part", "checkpoints") if x in arguments}
    if "population" in arguments and "samples" in own:
        own["populations"] = [arguments["population"]]
    stats = saved(coalscope.history.stats, inputs, own | {"output": path})
    return stats if "part" in own else saved(coalscope.history.fit, path, arguments)
