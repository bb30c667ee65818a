"""`coalscope sfs`."""

from typing import Any

import click

from coalscope.cli import common, sfs_stats
from coalscope.cli.common import Columns, reporting, saved

_model = click.option("--model", metavar="NAME", required=True, help="kingman, beta or dirac.")
_coalescent = common.options(
    _model,
    common.set_values,
    click.option("--sample-size", type=int, required=True, help="Genomes sampled."),
    click.option("--folded", is_flag=True, help="Fold the spectrum."),
)


@click.group("sfs")
def group() -> None:
    """Growth or sweepstakes reproduction, from the frequency spectrum."""


group.add_command(sfs_stats.stats)
group.add_command(sfs_stats.export)


@group.command()
@click.argument("spectrum")
@_model
@click.option("--growth", is_flag=True, help="Fit exponential growth too.")
@common.spectrum_options
@common.fit_options
@reporting
def fit(spectrum: str, **arguments: Any) -> Any:
    """Fit a coalescent to a spectrum.

    \b
    Example:
      coalscope sfs fit cod.sfs --model beta --growth -o result.json
    """
    from coalscope import sfs

    return saved(sfs.fit, spectrum, arguments)


@group.command()
@_coalescent
@reporting
def expected(model: str, values: dict[str, float], **arguments: Any) -> Columns:
    """Expected branch lengths, and their shares, in each class.

    \b
    Example:
      coalscope sfs expected --model beta --set alpha=1.5 --sample-size 20
    """
    from coalscope.sfs import models, theory

    lengths = theory.expected(models.build(model, values), **arguments)
    classes = range(1, len(lengths) + 1)
    return Columns({"class": classes, "expected": lengths, "share": lengths / lengths.sum()})


@group.command()
@_coalescent
@click.option("--sites", type=int, help="Number of variable sites.")
@click.option("--theta", type=float, help="Scaled mutation rate, in place of --sites.")
@click.option("--replicates", type=int, default=1, help="Several are printed, one to a row.")
@common.random_seed
@common.output("OUT.fs")
@reporting
def simulate(
    model: str, values: dict[str, float], output: str | None = None, **arguments: Any
) -> Any:
    """Simulate the spectrum of one locus; -o writes it in dadi's layout.

    \b
    Example:
      coalscope sfs simulate --model beta --set alpha=1.5 --sample-size 100 \\
          --sites 500 --seed 1 -o beta.fs
    """
    import secrets

    from coalscope.io.spectra import write_dadi
    from coalscope.sfs import models, simulation
    from coalscope.spectrum import Spectrum

    is_spectrum = arguments["replicates"] == 1 and ("sites" in arguments or "theta" in arguments)
    if output and not is_spectrum:
        raise click.UsageError(
            "-o writes one spectrum: give --sites or --theta, and one replicate."
        )
    arguments["misorientation"] = values.pop("misorientation", 0)
    seed = arguments.setdefault("seed", secrets.randbits(32))
    rows = simulation.simulate(models.build(model, values), **arguments)
    if not is_spectrum:
        return Columns({f"class_{i}": column for i, column in enumerate(rows.T, 1)})
    spectrum = Spectrum.of(rows[0], arguments["sample_size"], folded=arguments["folded"])
    if output:
        write_dadi(spectrum, output, f"{click.get_current_context().meta['command']} (seed {seed})")
    return spectrum
