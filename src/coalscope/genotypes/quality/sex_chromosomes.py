"""Sex chromosomes and organelles, whose genealogies differ from those of the rest of the genome."""

import re
from collections.abc import Collection

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import FALSE_ALARMS, Dosages, evenly, spans_of
from coalscope.genotypes.quality.findings import ORGANELLE, SEX_LINKED

_ORGANELLES = "m mt mito mtdna mitochondria mitochondrion c cp pt pltd plastid chloroplast"
_BY_NAME = dict.fromkeys("xyzw", SEX_LINKED) | dict.fromkeys(_ORGANELLES.split(), ORGANELLE)
# Beside these names, X, M or C is only the next in a series of numerals or letters.
_IN_SERIES = {"x": ("viii", "ix", "xi"), "m": ("l", "n"), "c": ("b", "d")}

# Around those names in assemblies: SUPER_Z, SUPER_W_unloc_3, scaffold_MT or chrZ_random.
_AFFIXES = re.compile(r"^(super|scaffold)_|_unloc(_?\d+)?$|_(\w+_)?random$")
_ONE_COPY = 0.2  # of the heterozygotes expected: this allows for errors and a pseudoautosomal end
_FEWEST_EXPECTED = 10  # heterozygotes, for their absence to show
_LEAST_CHANCE = 0.02  # that an outbred person is homozygous along a whole scaffold


def by_name(names: Collection[str]) -> dict[str, str]:
    """The usual names of such chromosomes, except any that is part of a series in `names`."""
    stems = {key: _AFFIXES.sub("", key) for key in map(chromosome_key, names)}
    present = set(stems.values())
    found = {x: why for x, why in _BY_NAME.items() if present.isdisjoint(_IN_SERIES.get(x, ()))}
    return found | {key: found[stem] for key, stem in stems.items() if stem in found}


def by_calls(dosages: Dosages) -> dict[str, str]:
    """Chromosomes of which many samples have one copy: they lack heterozygotes there alone."""
    spans = spans_of(dosages.chromosomes)
    spans = spans[np.diff(spans)[:, 0] >= 2 * _FEWEST_EXPECTED]
    if len(spans) < 2:
        return {}
    sums = [dosages.sums(a, spans) for a in range(len(dosages.members))]
    seen, expected = (
        np.hstack([x.heterozygotes for x in sums]),
        np.hstack([x.distance for x in sums]),
    )
    is_known = expected >= _FEWEST_EXPECTED
    is_single = is_known & (seen < _ONE_COPY * expected)
    elsewhere = (is_single.sum(axis=0) - is_single) / (is_known.sum(axis=0) - is_known).clip(1)
    is_known &= is_known.sum(axis=0) > 1
    singles, people, found = (is_single & is_known).sum(axis=1), is_known.sum(axis=1), {}
    for c in np.flatnonzero(singles >= np.maximum(people / 10, 3)):
        chance = max(elsewhere[c, is_known[c]].mean(), _LEAST_CHANCE)
        if not _are_too_many(singles[c], people[c], chance, len(spans)):
            continue
        chance = max(chance, _matching(dosages, spans[c], is_single[c], expected[c]))
        if _are_too_many(singles[c], people[c], chance, len(spans)):
            key = chromosome_key(dosages.names[dosages.chromosomes[spans[c, 0]]])
            found[key] = ORGANELLE if singles[c] > 0.95 * len(dosages.samples) else SEX_LINKED
    return found


def _are_too_many(count: int, people: int, chance: float, tests: int) -> bool:
    if count <= people * chance + 2 * np.sqrt(people * chance * (1 - chance)):
        return False
    from scipy.special import bdtrc

    return bool(bdtrc(count - 1, people, chance) < FALSE_ALARMS / tests)


def _matching(
    dosages: Dosages, span: IntArray, is_single: BoolArray, expected: np.ndarray
) -> float:
    """How often two homozygous members of a population have the same haplotype.

    After a sweep or a bottleneck, many are homozygous because a few haplotypes are common. The
    chance of that is then at most this share.
    """
    same = pairs = 0
    for _, _, own in dosages.populations(fewest=2):
        chosen = evenly(own.start + np.flatnonzero(is_single[own]), 200)
        calls = dosages.calls[span[0] : span[1]].take(chosen, axis=1)
        usual = expected[chosen] / (calls != _kernels.MISSING).sum(axis=0)
        distances = _kernels.pair_distances(calls)
        same += int((distances < _ONE_COPY * usual).sum())
        pairs += int(np.isfinite(distances).sum())
    return same / max(pairs, 1)
