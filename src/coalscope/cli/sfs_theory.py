"""`coalscope sfs expected` and `coalscope sfs simulate`."""

from functools import partial
from typing import Any

import click

from coalscope.cli import common
from coalscope.cli.common import NUMBERS, Columns, reporting


class ModelOption(click.Option):
    """Its help names the catalogue's models, which are imported only when it is shown."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from coalscope.sfs.models.catalogue import EXACT, SIMULATED

        usage, text = super().get_help_record(ctx) or ("", "")
        return usage, text.format(exact=", ".join(EXACT), simulated=", ".join(SIMULATED))


model_option = partial(
    click.option, "--model", cls=ModelOption, metavar="NAME|FILE.py:NAME", required=True
)
real_time = common.options(
    click.option("--mutation-rate", type=float, help="Per base and generation, for real time."),
    click.option("--callable-length", type=float, help="Bases searched, over all loci."),
    click.option("--generation-time", type=float, metavar="YEARS", help="For times in years too."),
)
_coalescent = common.options(
    model_option(help="{exact}; or, without a formula: {simulated}."),
    common.set_values,
    click.option("--sample-size", type=int, required=True, help="Genomes sampled."),
    click.option("--folded", is_flag=True, help="Fold the spectrum."),
)
_TABLES = {
    "spectrum": {"folded"},
    "covariance": {"folded"},
    "pairs": {"folded", "recombination"},
    "ancestors": set(),
    "totals": {"sites", "mutation_rate", "callable_length", "generation_time"},
}


@click.command()
@_coalescent
@click.option(
    "--table",
    type=click.Choice(list(_TABLES)),
    default="spectrum",
    help="The spectrum; its covariance; shares of linked pairs of sites; the merger rates, and the "
    "time with each number of ancestors; or the height, the length and real time.",
)
@click.option("--recombination", type=float, help="Between the sites of a pair.  [default: 0]")
@click.option("--sites", type=float, help="For Watterson's theta, among the totals.")
@real_time
@reporting
def expected(
    model: str, values: dict[str, float], sample_size: int, table: str, **arguments: Any
) -> Columns:
    """Expected branch lengths in each class, and other theory.

    \b
    Examples:
      coalscope sfs expected --model beta --set alpha=1.5 --sample-size 20
      coalscope sfs expected --model beta --set alpha=1.5 --sample-size 20 \\
          --table totals --sites 40 --mutation-rate 1e-7 --callable-length 1000
    """
    from coalscope.sfs.models import catalogue
    from coalscope.sfs.theory import tables

    arguments = {name: x for name, x in arguments.items() if x is not False}
    if idle := sorted(arguments.keys() - _TABLES[table]):
        raise click.UsageError(f"--table {table} has no use for --{idle[0].replace('_', '-')}.")
    return Columns(getattr(tables, table)(catalogue.build(model, values), sample_size, **arguments))


@click.command()
@_coalescent
@click.option("--sites", type=int, help="Variable sites, over all loci.")
@click.option("--theta", type=float, help="Each locus's scaled mutation rate, in place of --sites.")
@click.option("--loci", type=int, help="Unlinked, unless --recombination is given.")
@click.option("--recombination", type=NUMBERS, help="The rate between neighbouring loci.")
@click.option("--replicates", type=int, default=1, help="Several are printed, one to a row.")
@common.random_seed
@common.workers
@click.option("-o", "--output", metavar="OUT.fs", help="Write the spectrum, in dadi's layout.")
@click.option("--genotypes", metavar="DIR", help="Write a VCF and the genealogies instead.")
@reporting
def simulate(
    model: str,
    values: dict[str, float],
    output: str | None = None,
    genotypes: str | None = None,
    **arguments: Any,
) -> Any:
    """Simulate spectra, or genotypes with their genealogies.

    \b
    Examples:
      coalscope sfs simulate --model beta --set alpha=1.5 --sample-size 100 \\
          --sites 500 --seed 1 -o beta.fs
      coalscope sfs simulate --model xi-beta --set alpha=1.3 --sample-size 100 \\
          --loci 23 --theta 20 --seed 1 --genotypes simulated
    """
    from coalscope import sfs
    from coalscope.core import provenance
    from coalscope.genome.spectrum_files import write_dadi
    from coalscope.sfs.models import catalogue
    from coalscope.sfs.theory import tables

    is_spectrum = arguments["replicates"] == 1 and ("sites" in arguments or "theta" in arguments)
    if (output or genotypes) and not is_spectrum:
        raise click.UsageError(
            "a file holds one data set: give --sites or --theta, and one replicate."
        )
    arguments["misorientation"] = values.pop("misorientation", 0)
    seed = arguments["seed"] = provenance.checked_seed(arguments.get("seed"))
    built = catalogue.build(model, values)
    if genotypes:
        if output or arguments.pop("folded"):
            raise click.UsageError("--genotypes goes with neither -o nor --folded.")
        kept = {k: x for k, x in arguments.items() if k not in ("replicates", "jobs", "scheduler")}
        return sfs.simulate_files(built, output=genotypes, **kept)
    rows = sfs.simulate(built, **arguments)
    if not is_spectrum:
        return Columns(tables.replicates(rows))
    counts = rows.reshape(-1, rows.shape[-1]).sum(axis=0)
    spectrum = sfs.Spectrum.of(counts, arguments["sample_size"], folded=arguments["folded"])
    if output:
        write_dadi(spectrum, output, f"{click.get_current_context().meta['command']} (seed {seed})")
    return spectrum
