"""What a lack of heterozygotes means for calling segments. Importing this loads numba."""

from coalscope.core.errors import InputError
from coalscope.genotypes.calling import homozygosity
from coalscope.genotypes.quality import structure
from coalscope.genotypes.quality.dosages import Dosages

# A depth of 7 misses 6% of the heterozygotes. With more, shared segments hold so many opposite
# homozygotes that the search finds no long runs in which to measure them.
_MOST_MISSED = 0.07


def inbreeding(diploids: Dosages, screen: bool) -> float:
    """The samples' F, without what structure or low depth explains; 0 if it is slight.

    With `screen`, calls that miss too many heterozygotes are refused.
    """
    if not diploids.has_many_genealogies or homozygosity.apparent(diploids, 0).value < _MOST_MISSED:
        return 0.0
    lack = structure.population(diploids, 0).inbreeding
    cause = homozygosity.explained(diploids, 0, None)
    missed = cause.is_missed * (min(cause.missed, lack) if cause.may_be_inbred else lack)
    f = 1 - (1 - lack) / (1 - missed) if cause.may_be_inbred else 0.0
    if screen and (1 - f) * missed > _MOST_MISSED:
        raise InputError(
            f"about {missed:.0%} of the heterozygotes are called as homozygotes, as at a depth "
            "under 7. That breaks shared segments beyond repair.",
            "Impute the genotypes, or use the samples with more depth. "
            "`history` and `ld` allow for low depth in the genotypes themselves.",
        )
    return f
