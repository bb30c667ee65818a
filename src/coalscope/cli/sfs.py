"""`coalscope sfs`: the commands that fit and test."""

from typing import Any

import click

import coalscope
from coalscope.cli import common, sfs_stats, sfs_theory
from coalscope.cli.common import reporting, saved

_classes = common.options(
    click.option(
        "--lump", type=int, metavar="CLASS", help="Add together the classes from here up."
    ),
    click.option(
        "--mask-classes",
        type=common.CLASSES,
        help="Leave these out, or none.  [default: any that a frequency filter emptied]",
    ),
)
_data = common.options(
    common.spectrum_options,
    click.option("--population", metavar="NAME", help="Which of a stats file's."),
    click.option(
        "--loci", type=int, help="Unlinked loci that hold the sites.  [default: the data's own]"
    ),
    _classes,
)
_hypotheses = common.options(
    click.option(
        "--null",
        metavar="MODEL[,MODEL]",
        help="Test these on the spectrum alone.  [default: any sizes]",
    ),
    click.option(
        "--alternative", metavar="MODEL[,MODEL]", help="[default: xi-beta,beta,xi-dirac,dirac]"
    ),
    click.option("--growth", is_flag=True, help="Let multiple mergers grow; kingman always does."),
    click.option("--tail-from", type=int, metavar="CLASS", help="For the singleton-tail test."),
)


@click.group("sfs")
def group() -> None:
    """Growth or sweepstakes reproduction, from the frequency spectrum."""


for _command in (sfs_stats.stats, sfs_stats.export, sfs_theory.expected, sfs_theory.simulate):
    group.add_command(_command)


@group.command()
@click.argument("spectra", metavar="SPECTRUM...", nargs=-1, required=True)
@sfs_theory.model_option(help="{exact}.")
@click.option("--growth", is_flag=True, help="Fit exponential growth too.")
@click.option(
    "--recurrent-mutation/--no-recurrent-mutation",
    default=None,
    help="Let a site mutate more than once.  [default: if an alignment has third alleles]",
)
@click.option(
    "--ages",
    type=common.AGES,
    help="The genomes sampled at each age, in any unit.  [default: the sample table's]",
)
@click.option(
    "--likelihood",
    metavar="NAME",
    help="fixed-s, weighted, poisson, monte-carlo or distance.  [default: fixed-s; weighted for "
    "multiple mergers on a genome]",
)
@_data
@sfs_theory.real_time
@common.fit_options
@reporting
def fit(spectra: tuple[str, ...], **arguments: Any) -> Any:
    """Fit a coalescent to a spectrum or a stats file. For several, -o names a folder.

    \b
    Example:
      coalscope sfs fit spectrum.fs --model beta --growth -o result.json
    """
    from coalscope import sfs
    from coalscope.sfs.fitting.fit import names_of

    if len(spectra) == 1:
        return saved(sfs.fit, spectra[0], arguments)
    if folder := arguments.pop("output", None):
        sfs.Results.paths(folder, names_of(spectra))
    found = sfs.fit(spectra, **arguments)
    if folder:
        found.save(folder)
    return found


@group.command()
@click.argument("spectrum")
@_hypotheses
@_data
@common.fit_options
@reporting
def compare(spectrum: str, **arguments: Any) -> Any:
    """Test changing size against multiple mergers.

    Give a stats file if you can, since a bare spectrum can seldom tell them apart.

    \b
    Examples:
      coalscope sfs compare sfs.npz --population north -o comparison.json
      coalscope sfs compare spectrum.fs --null beta --alternative xi-beta
    """
    return saved(coalscope.sfs.compare, spectrum, arguments)


@group.command()
@click.option("--sample-size", type=int, help="Genomes sampled.  [default: 100]")
@click.option("--megabases", type=common.NUMBERS, help="Of called genome, to plan for pairs.")
@click.option("--diversity", type=float, help="Its pi, per base.  [default: 0.001]")
@click.option("--recombination", type=float, help="Its rho, per base.  [default: as pi]")
@click.option("--sites", type=int, help="Variable sites, over all loci.  [default: 50 for each]")
@click.option("--loci", type=int, help="Unlinked loci.  [default: 1]")
@click.option("--model", metavar="NAME", help="The truth.  [default: xi-beta; one locus, beta]")
@common.by_name(
    "--set", "values", kind=common.NAMED_NUMBERS, help="Its parameter's value, or several."
)
@_hypotheses
@click.option("--folded", is_flag=True, help="Without ancestral alleles.")
@_classes
@click.option("--level", type=float, help="Of the tests.  [default: 0.05]")
@common.limits
@click.option("--replicates", type=int, help="Studies under each truth.  [default: 1000]")
@click.option("--seed", type=int, help="[default: 1]")
@common.workers
@common.output("POWER.json")
@reporting
def power(**arguments: Any) -> Any:
    """Plan a study: how often `compare` would find multiple mergers.

    \b
    Examples:
      coalscope sfs power --megabases 20,50,200 --set alpha=1.5
      coalscope sfs power --sample-size 500 --sites 50 --null kingman
    """
    return saved(coalscope.sfs.power, None, arguments)
