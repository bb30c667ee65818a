"""Batches of samples that were called at different sites. Importing this loads numba."""

import numpy as np

from coalscope.core.errors import InputError
from coalscope.genotypes.quality.dosages import MISSING, Dosages, evenly

# Of the sites that a pair within a batch has. With fewer, pairs from two batches have far more
# chance runs than the mosaics show, since those mix the batches.
_LEAST_OVERLAP = 0.6
_FEW_PAIRS = 0.1
_MOST_SAMPLES, _FEWEST_SITES = 400, 200


def require_common_sites(dosages: Dosages) -> None:
    """Stop if many pairs have few sites in common, although each of the two has more with others.

    Sites in common are counted relative to the two samples' own numbers of calls. So poor samples
    pass, as does a batch whose sites are a subset of another's: the mosaics allow for those.
    """
    chosen = evenly(np.arange(len(dosages.samples)), _MOST_SAMPLES)
    called = dosages.common.calls[:, chosen] != MISSING
    chosen, called = chosen[enough := called.sum(axis=0) >= _FEWEST_SITES], called[:, enough]
    if len(chosen) < 4 or called.all():
        return
    both = called.T.astype(np.float32) @ called.astype(np.float32)
    overlap = both / np.outer(both.diagonal(), both.diagonal())
    np.fill_diagonal(overlap, 0)
    best = np.quantile(overlap, 1 - _FEW_PAIRS, axis=1, method="higher")
    first, second = np.triu_indices(len(chosen), 1)
    is_apart = overlap[first, second] < _LEAST_OVERLAP * np.minimum(best[first], best[second])
    if is_apart.mean() > _FEW_PAIRS:
        a, b = (dosages.samples[chosen[x[is_apart.argmax()]]] for x in (first, second))
        raise InputError(
            f"the samples fall into batches that were called at different sites, as {a} and {b} "
            "were. Pairs from two batches would seem to share segments.",
            "Keep the sites that every batch has, as with `bcftools view -i 'F_MISSING<0.2'`, or "
            "list one batch in --samples.",
        )
