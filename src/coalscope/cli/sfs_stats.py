"""`coalscope sfs stats` and `coalscope sfs export`."""

from typing import Any

import click

from coalscope.cli import common
from coalscope.cli.common import NAMES, reporting, saved

_folded = click.option(
    "--folded/--unfolded", default=None, help="[default: unfolded if most sites can be]"
)


@click.command()
@click.argument("genotypes", metavar="GENOTYPES|FASTA...", nargs=-1, required=True)
@common.population_table
@common.populations
@click.option(
    "--sample-size",
    type=common.SIZES,
    help="Genomes to project to.  [default: the number that keeps most sites]",
)
@click.option("--outgroup", type=NAMES, help="Samples or a population, in place of AA tags.")
@_folded
@click.option("--calls", metavar="KIND", help="outbred, inbred, low-depth or haploid.")
@click.option("--joint", is_flag=True, help="Count the populations' joint spectrum too.")
@click.option("--pair-distance", type=int, help="Count pairs of sites within so many bases too.")
@common.site_choice
@common.screen
@common.scattering
@common.output("OUT.npz|OUT.fs", required=True)
@reporting
def stats(genotypes: tuple[str, ...], **arguments: Any) -> Any:
    """Count frequency spectra, locus by locus. OUT.fs is written in dadi's layout.

    \b
    Examples:
      coalscope sfs stats genotypes.vcf.gz --samples pops.tsv -o sfs.npz
      coalscope sfs stats genotypes.vcf.gz --samples pops.tsv -o joint.fs
    """
    from coalscope import sfs

    if not arguments["output"].lower().endswith((".fs", ".sfs")):
        return saved(sfs.stats, genotypes, arguments)
    if "part" in arguments or "pair_distance" in arguments:
        raise click.UsageError("dadi's layout holds no parts and no pairs: write OUT.npz.")
    return saved(sfs.stats, genotypes, arguments | {"joint": True}, writer="write_dadi")


@click.command()
@click.argument("stats")
@click.option("--population", metavar="NAME", help="[default: the joint spectrum of all]")
@click.option("--sample-size", type=int, help="Genomes to project to.")
@_folded
@click.option("--format", metavar="NAME", help="dadi or fastsimcoal.  [default: dadi]")
@click.option("--bootstrap", type=int, metavar="N", help="Write N block-bootstrap replicates too.")
@click.option("--callable-length", type=float, help="Bases searched, for fastsimcoal's class 0.")
@click.option("--seed", type=int, help="[default: 1]")
@common.output("OUT.fs|DIR", required=True)
@reporting
def export(stats: str, output: str, **arguments: Any) -> Any:
    """Write a stats file's spectrum for dadi, moments or fastsimcoal.

    With --bootstrap, or for fastsimcoal, -o names a folder.

    \b
    Examples:
      coalscope sfs stats genotypes.vcf.gz --samples pops.tsv --joint -o sfs.npz
      coalscope sfs export sfs.npz --population north -o north.fs
      coalscope sfs export sfs.npz --format fastsimcoal -o for-fastsimcoal
    """
    from coalscope import sfs

    is_dadi = arguments.get("format", "dadi").lower() == "dadi"
    if is_dadi and "callable_length" in arguments:
        raise click.UsageError("--callable-length is for --format fastsimcoal.")
    if "bootstrap" in arguments or not is_dadi:
        if output.lower().endswith((".fs", ".sfs", ".obs")):
            raise click.UsageError("with --bootstrap or --format, -o names a folder.")
        return sfs.export(stats, output=output, **arguments)
    found = sfs.Stats.load(stats)
    chosen = {k: x for k, x in arguments.items() if k in ("population", "sample_size", "folded")}
    found.write_dadi(output, **chosen)
    is_joint = len(found.samples) > 1 and "population" not in chosen
    return found if is_joint else found.spectrum(**chosen)
