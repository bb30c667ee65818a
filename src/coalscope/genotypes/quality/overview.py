"""The data for the figures of `coalscope check`: each sample, and windows along the genome."""

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import (
    MISSING,
    Dosages,
    carriers,
    evenly,
    frequency,
    principal_axes,
    spans_of,
)
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.quality.findings import AlongGenome, BySample, Overview, Screening

_WINDOWS, _FEWEST_IN_WINDOW = 200, 50
_PCA_SITES = 20_000


def overview_of(excerpt: Excerpt, seen: Dosages, found: Screening) -> Overview:
    """Summarise all the samples and sites that were read, whether they are kept or not."""
    by_site, by_sample = _depths(excerpt)
    scores, explained = _principal_components(seen)
    people, everything = len(seen.samples), np.array([[0, len(seen)]])
    _, mixed, _, private = _kernels.sum_by_sample(seen.calls, 0, people, seen.pooled, everything)
    calls = np.count_nonzero(seen.calls != MISSING, axis=0)
    samples = BySample(
        sample=seen.samples,
        population=[name for name, own in seen.members.items() for _ in own],
        pc1=scores[:, 0].tolist(),
        pc2=scores[:, 1].tolist(),
        heterozygosity=_shares(mixed[0], calls),
        singletons=_shares(private[0], calls),
        missing=(1 - calls / len(seen)).tolist(),
        depth=_shares(*by_sample),
    )
    return Overview(samples, _along_genome(seen, by_site, _is_left_out(seen, found)), explained)


def _depths(excerpt: Excerpt) -> tuple[FloatArray, FloatArray]:
    """[(reads, calls whose depth is known), site], and the same by sample."""
    by_site, by_sample = [], np.zeros((2, len(excerpt.columns[0])))
    for sites, columns in zip(excerpt.batches, excerpt.columns):
        if sites.depth is None:
            by_site.append(np.zeros((2, len(sites.positions))))
            continue
        both = np.array([sites.depth.clip(0), sites.depth >= 0])[..., columns]
        by_site.append(both.sum(axis=2))
        by_sample += both.sum(axis=1)
    return np.hstack(by_site), by_sample


def _principal_components(seen: Dosages) -> tuple[FloatArray, tuple[float, float]]:
    """Each sample's place on the first two axes, and the share of variance on each."""
    sites = evenly(np.arange(len(seen)), _PCA_SITES)
    calls, mean = seen.calls[sites], 2 * frequency(seen.pooled[:, sites]).astype(np.float32)
    is_called = calls != MISSING
    centred = (calls - mean[:, None]) * is_called
    axes = np.zeros((len(seen.samples), 2), np.float32)
    axes[:, : len(axes)] = principal_axes(centred, 2)
    axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
    first, second = ((centred @ axes) ** 2).sum(axis=0) / max((centred**2).sum(), 1)
    # Missing calls would pull a sample to the centre.
    scores = axes * np.sqrt([first, second]) / is_called.mean(axis=0).clip(0.01)[:, None]
    return scores, (float(first), float(second))


def _is_left_out(seen: Dosages, found: Screening) -> BoolArray:
    rule, is_kept = found.rule, [x not in found.samples_left_out for x in seen.samples]
    is_odd = seen.on_chromosomes(rule.chromosomes)
    calls = seen.calls.compress(is_kept, axis=1)
    (counts,) = _kernels.count_genotypes(calls, np.array([0, sum(is_kept)]))
    return is_odd | rule.marks(counts, sum(is_kept)) | seen.in_stretches(rule)


def _windows(seen: Dosages) -> IntArray:
    """Where each window starts. A chromosome begins one, unless it is too small to fill it."""
    size, starts = max(len(seen) // _WINDOWS, _FEWEST_IN_WINDOW), list[int]()
    is_open = False  # whether the last window holds only small scaffolds
    for start, stop in spans_of(seen.chromosomes).tolist():
        if (count := round((stop - start) / size)) or not is_open or start - starts[-1] >= size:
            starts += [start + (stop - start) * i // max(count, 1) for i in range(max(count, 1))]
        is_open = not count
    return np.array(starts)


def _along_genome(seen: Dosages, depths: FloatArray, is_left_out: BoolArray) -> AlongGenome:
    starts = _windows(seen)
    sites = np.diff(starts, append=len(seen))

    def summed(values: np.ndarray) -> FloatArray:
        return np.add.reduceat(values, starts, dtype=float)

    calls = summed(seen.pooled.sum(axis=0))
    return AlongGenome(
        chromosome=[seen.names[i] for i in seen.chromosomes[starts]],
        first=seen.positions[starts].astype(int).tolist(),
        last=seen.positions[starts + sites - 1].astype(int).tolist(),
        sites=sites.tolist(),
        heterozygosity=(summed(seen.pooled[1]) / calls).tolist(),
        singletons=(summed(carriers(seen.pooled) == 1) / sites).tolist(),
        missing=(1 - calls / sites / len(seen.samples)).tolist(),
        depth=_shares(*map(summed, depths)),
        left_out=(summed(is_left_out) / sites).tolist(),
    )


def _shares(parts: FloatArray, wholes: np.ndarray) -> list[float | None]:
    return [float(part / whole) if whole else None for part, whole in zip(parts, wholes)]
