"""`sfs export`: spectra for dadi, moments and fastsimcoal, with block-bootstrap replicates."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coalscope.core import provenance, storage
from coalscope.core.arguments import checked
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError, check_positive, check_range, choose
from coalscope.core.text import Facts
from coalscope.genome import spectrum_files
from coalscope.sfs.data.site_counts import MOST_BY_BLOCK
from coalscope.sfs.data.statsfile import Stats, remark_on_share

log = logging.getLogger(__name__)

FORMATS = ("dadi", "fastsimcoal")
_FEWEST_BLOCKS = 16
_RUNS = 32  # of neighbouring blocks, in a bootstrap replicate


@dataclass(frozen=True)
class Exported(Facts):
    """The files that `export` wrote."""

    observed: Path
    replicates: int
    blocks: int  # of the genome, from which the replicates were drawn
    seed: int


class _Table(NamedTuple):
    """A spectrum with classes 0..n, and an axis for each population."""

    by_block: FloatArray  # [block, class, ...]
    masked: BoolArray
    folded: bool
    names: list[str]
    callable_share: float


@checked
def export(
    stats: Stats | storage.FilePath,
    *,
    output: storage.FilePath,
    population: str | None = None,
    sample_size: int | None = None,
    folded: bool | None = None,
    format: str = "dadi",
    bootstrap: int = 0,
    callable_length: float | None = None,
    seed: int = 1,
) -> Exported:
    """Write a spectrum and its block-bootstrap replicates, for dadi, moments or fastsimcoal.

    Args:
        stats: The result of `stats`, or its file.
        output: A folder. It gets `observed.fs`, `bootstrap1.fs` and so on; for fastsimcoal the
            names end as that program requires, such as `observed_DAFpop0.obs`.
        population: Which to write. By default, the joint spectrum of all.
        sample_size: The number of genomes to project one population to.
        folded: Whether to fold. By default, only if most sites lack an ancestral allele.
        format: "dadi", which moments reads too, or "fastsimcoal".
        bootstrap: The number of replicates. Each draws runs of neighbouring blocks of the genome,
            with replacement.
        callable_length: The bases searched, from which fastsimcoal's monomorphic class follows. By
            default, what the stats hold.
        seed: For the bootstrap.

    Returns:
        The observed spectrum's path, and the numbers of replicates and of blocks.

    Examples:
        >>> made = sfs.simulate_files(
        ...     sfs.Kingman(), output="loci", sample_size=10, loci=40, theta=5, seed=1
        ... )
        >>> sfs.export(sfs.stats(made.vcf), output="for-dadi", bootstrap=20).replicates
        20
    """
    format, inputs = choose("format", format, FORMATS), [] if isinstance(stats, Stats) else [stats]
    check_range("--bootstrap", bootstrap, 0, 10_000)
    rng = np.random.default_rng(provenance.checked_seed(seed))
    found = stats if isinstance(stats, Stats) else Stats.load(stats)
    table = _table(found, population, sample_size, folded)
    blocks = table.by_block[table.by_block.reshape(len(table.by_block), -1).any(axis=1)]
    if bootstrap and len(blocks) < _FEWEST_BLOCKS:
        cause = f"a bootstrap needs {_FEWEST_BLOCKS} blocks, and these stats have {len(blocks)}."
        raise InputError(
            cause,
            "A block is a locus or 100 kb. Stats from an earlier release, and joint spectra of "
            f"over {MOST_BY_BLOCK:,} cells, have none: count them again, at a smaller size.",
        )
    if format == "dadi":
        ending, text = ".fs", _for_dadi(table, found.provenance.command)
        remark_on_share(table.callable_share)
    else:
        length = callable_length or found.callable_length(table.names[0])
        ending, text = _fastsimcoal_ending(table), _for_fastsimcoal(table, length)
    numbers = (str(i + 1).zfill(len(str(bootstrap))) for i in range(bootstrap))
    names = [f"{stem}{ending}" for stem in ("observed", *(f"bootstrap{i}" for i in numbers))]
    with storage.Folder(Path(output), "sfs export", names, inputs).writing() as folder:
        for name, counts in zip(names, _observed_and_replicates(blocks, rng)):
            with storage.replacing(folder / name, None) as file:
                file.write(text(counts).encode())
    return Exported(Path(output, names[0]), bootstrap, len(blocks), seed)


def _observed_and_replicates(blocks: FloatArray, rng: np.random.Generator) -> Iterator[FloatArray]:
    """The circular block bootstrap, whose runs keep the linkage between neighbours."""
    yield blocks.sum(axis=0)
    count, length = len(blocks), max(len(blocks) // _RUNS, 1)
    while True:
        runs = rng.integers(count, size=(count // length + 1, 1)) + np.arange(length)
        yield np.tensordot(np.bincount(runs.ravel()[:count] % count, minlength=count), blocks, 1)


def _table(stats: Stats, population: str | None, n: int | None, folded: bool | None) -> _Table:
    if population is None and len(stats.populations) > 1:
        stats.check_joint_size(n)
        joint = stats.joint_by_block(folded=folded)
        is_folded = stats.folded if folded is None else folded
        masked, share = np.ma.getmaskarray(joint)[0], stats.joint_share(folded=folded)
        return _Table(joint.data, masked, is_folded, stats.populations, share)
    whole = stats.spectrum(population, sample_size=n, folded=folded)
    rows = stats.spectrum_by_block(population, sample_size=n, folded=folded)
    padding = 1, whole.sample_size - len(whole.counts)
    return _Table(
        np.pad(whole.counts[None] if rows is None else rows, [(0, 0), padding]),
        np.pad(whole.masked, padding, constant_values=True),
        whole.folded,
        [population or stats.populations[0]],
        whole.callable_share,
    )


def _for_dadi(table: _Table, comment: str) -> Callable[[FloatArray], str]:
    return lambda counts: spectrum_files.dadi_text(
        np.ma.MaskedArray(counts, table.masked), table.folded, table.names, comment
    )


def _fastsimcoal_ending(table: _Table) -> str:
    letter = "M" if table.folded else "D"
    return f"_{letter}AFpop0.obs" if len(table.names) == 1 else f"_{letter}SFS.obs"


def _for_fastsimcoal(table: _Table, length: float | None) -> Callable[[FloatArray], str]:
    """Several populations are in the layout of its option --multiSFS."""
    sites, sizes = table.by_block.sum(), [x - 1 for x in table.masked.shape]
    if table.masked.ravel()[1]:
        cause = "a frequency filter emptied the rare classes, and fastsimcoal's files have no mask."
        raise InputError(cause, "Count the unfiltered calls, or use --format dadi.")
    if length is None:
        log.warning(
            "The callable length is not known, so the monomorphic class is 0. Give "
            "--callable-length, or run fastsimcoal with --removeZeroSFS."
        )
    else:
        check_positive("the callable length", length)
        if length * table.callable_share < sites:
            raise InputError(f"{length:,.0f} callable bases cannot hold {sites:,.0f} sites.")
    header = "1 observations\n" + "\t".join(f"d0_{i}" for i in range(sizes[0] + 1))
    if len(sizes) > 1:
        header = "1 observations. No. of demes and sample sizes are on next line\n"
        header += "\t".join(map(str, [len(sizes), *sizes]))

    def text(counts: FloatArray) -> str:
        monomorphic = max((length or 0) * table.callable_share - counts.sum(), 0)
        cells = monomorphic, *counts.ravel()[1:].tolist()
        return header + "\n" + "\t".join(f"{x:.15g}" for x in cells) + "\n"

    return text
