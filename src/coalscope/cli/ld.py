"""`coalscope ld`."""

from pathlib import Path
from typing import Any

import click

import coalscope
from coalscope.cli import common
from coalscope.cli.common import NAMES, NUMBERS, SAMPLED, SAMPLES, Columns, reporting, saved
from coalscope.demography.catalogue import MODELS


def _bins(last: str) -> common.Decorator:
    default = f"[default: 0,1e-6,2e-6,5e-6,...,{last}]"
    return click.option("--bins", type=NUMBERS, help=f"Edges in Morgans.  {default}")


_model = common.options(
    click.option(
        "--model",
        metavar="NAME|FILE.yaml|FILE.py:NAME",
        required=True,
        help=f"{', '.join(MODELS)}; a Demes file; or a function that returns a Demes graph.",
    ),
    click.option("--parameters", metavar="FILE.yaml", help="Names and limits for its numbers."),
)
_observing = common.options(
    click.option("--calls", metavar="KIND", help="outbred, inbred, haploid or pseudo-haploid."),
    click.option("--allow-filtered", is_flag=True, help="Fit although rare alleles seem missing."),
    click.option("--distances", metavar="KIND", help="auto, or exact to take the map at its word."),
    click.option("--bins-from", type=float, metavar="MORGANS", help="Leave out the closer bins."),
    click.option("--bins-to", type=float, metavar="MORGANS", help="Leave out the farther bins."),
    click.option(
        "--with-sfs/--without-sfs",
        default=None,
        help="Fit the joint frequency spectrum too.  [default: if it can be trusted]",
    ),
    click.option("--mutation-rate", type=float, help="Per base, to fit absolute heterozygosity."),
    click.option("--callable-length", type=float, help="Bases that were called, if not in STATS."),
)
_in_years = click.option(
    "--generation-time", type=float, metavar="YEARS", help="Add the times in years."
)
_history = common.options(
    _model,
    common.set_values,
    click.option(
        "--populations", type=SAMPLES, help="Demes to sample.  [default: all alive today]"
    ),
)


@click.group("ld")
def group() -> None:
    """Sizes, splits, migration and admixture, from the decay of LD."""


@group.command()
@click.argument("genotypes", metavar="GENOTYPES...", nargs=-1, required=True)
@common.population_table
@common.genetic_map
@common.rate
@common.populations
@_bins("2e-2; with --no-screen, to 1e-3")
@click.option("--phased", is_flag=True, help="Use haplotypes, not genotypes.")
@common.site_choice
@common.screen
@common.scattering
@common.output("OUT.npz", required=True)
@reporting
def stats(genotypes: tuple[str, ...], **arguments: Any) -> Any:
    """Sum the statistics over pairs of sites.

    \b
    Example:
      coalscope ld stats genotypes.vcf.gz --samples pops.tsv --rate 1e-8 -o ld.npz
    """
    return saved(coalscope.ld.stats, genotypes, arguments)


@group.command()
@click.argument("stats", metavar="STATS|MEANS.json|SPECTRUM.fs")
@_model
@common.by_name("--sampled", kind=SAMPLED, help="Where a population comes from. Repeatable.")
@click.option("--statistics", type=NAMES, help="Which to fit, as in DD_0_0.  [default: all]")
@click.option("--normalise-by", metavar="POPULATION", help="[default: the first]")
@click.option("--covariance", metavar="KIND", help="For weights: between-bins or within-bins.")
@_observing
@click.option("--sfs-file", metavar="FILE", help="The same, with a spectrum in dadi's layout.")
@click.option("--fit-rate", is_flag=True, help="With a mutation rate, fit the recombination rate.")
@click.option("--scaled", is_flag=True, help="Add the estimates in moments' scaled units.")
@_in_years
@common.fit_options
@click.option("--save-model", metavar="FILE.yaml", help="Write the fitted model, in Demes.")
@reporting
def fit(stats: str, **arguments: Any) -> Any:
    """Fit a demographic model.

    \b
    Examples:
      coalscope ld fit ld.npz --model split-mig -o result.json
      coalscope ld fit ld.npz --model model.yaml --parameters parameters.yaml
    """
    return saved(coalscope.ld.fit, stats, arguments)


@group.command()
@click.argument("stats", metavar="STATS")
@click.option("--outgroup", metavar="POPULATION", help="The population that split first.")
@click.option("--together", type=NAMES, multiple=True, help="These form a clade. Repeatable.")
@click.option("--apart", type=NAMES, multiple=True, help="No gene flow among these. Repeatable.")
@click.option(
    "--events",
    type=NAMES,
    help="The kinds of event to try, of size-change, growth, migration, one-way, "
    "secondary-contact, admixture and unsampled; or none.  [default: all]",
)
@click.option("--most-events", type=int, help="The most events in one model.  [default: 8]")
@_observing
@_in_years
@common.workers
@click.option("-o", "--output", metavar="DIR", help="Folder for the models and a page of them.")
@reporting
def search(stats: str, **arguments: Any) -> Any:
    """Find the models that the data support.

    They differ in the tree, gene flow and changes of size. With -o, an interrupted search resumes.

    \b
    Example:
      coalscope ld search ld.npz --events migration,admixture -o models
    """
    from coalscope.core import storage
    from coalscope.ld.searching.results import PAGE_FILE

    page = Path(arguments["output"], PAGE_FILE) if "output" in arguments else None
    if page and page.exists():
        storage.check_output(page, storage.PAGE)
    found = coalscope.ld.search(stats, **arguments)
    if page:
        coalscope.api.report(found, output=page)
    return found


@group.command()
@_history
@_bins("1e-3")
@click.option("--r", type=NUMBERS, help="Distances in Morgans, in place of bins.")
@click.option("--mutation-rate", type=float, help="Per base and generation.  [default: 1]")
@reporting
def expected(
    model: str,
    populations: list[Any] | None = None,
    **arguments: Any,
) -> Columns:
    """Expected statistics, not normalised.

    \b
    Example:
      coalscope ld expected --model split-mig --set T=2000
    """
    from coalscope.ld.models import basis, theory

    found = theory.expected(model, samples=populations, **arguments)
    edges = arguments.get("bins", basis.DEFAULT_BINS)
    where = {"r": arguments["r"]} if "r" in arguments else {"r_from": edges[:-1], "r_to": edges[1:]}
    rows = len(found["DD_0_0"])
    return Columns(where | {name: [x] * rows if name[0] == "H" else x for name, x in found.items()})


@group.command()
@_history
@click.option("--sample-size", type=int, help="Diploids from each population.  [default: 10]")
@click.option("--chromosomes", type=int, help="How many.  [default: 20]")
@click.option("--length", type=float, help="Bases in each.  [default: 1e6]")
@click.option("--rate", type=float, help="Recombination per base.  [default: 1e-8]")
@click.option("--mutation-rate", type=float, help="Per base.  [default: 1e-8]")
@common.random_seed
@common.workers
@common.output_folder
@reporting
def simulate(model: str, **arguments: Any) -> Any:
    """Simulate a VCF, a map and a sample table. Needs msprime.

    \b
    Example:
      coalscope ld simulate --model split-mig --set T=2000 --chromosomes 3 -o genomes
    """
    return coalscope.ld.simulate(model, **arguments)
