"""From coalescent time units to generations, years and numbers of individuals."""

import math
from dataclasses import dataclass

from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_positive
from coalscope.sfs.models.coalescents import Coalescent, Tractable
from coalscope.sfs.models.lambdas import Beta, DurrettSchweinsberg, KingmanDirac
from coalscope.sfs.models.xi import COLOURS, Diploid, XiBeta, XiKingmanDirac

CHANGES = "last_change", "first_change"  # the dates at which epochs begin, going back


def _size_law(model: Coalescent) -> tuple[float, float] | None:
    """(c, p) where a time unit is c N^p generations, if the model says how it depends on N.

    N counts genomes, or diploids for a four-fold model. Beta's laws are those of msprime's form of
    Schweinsberg's population, whose potential offspring number m on average. With Dirac events at a
    free rate, msprime takes a unit of ordinary drift to last N² generations, as in a Moran model.
    """
    is_diploid = isinstance(model, Diploid)
    if isinstance(model, KingmanDirac | XiKingmanDirac):
        return 1 / (1 + model.c * model.psi**2 / (COLOURS if is_diploid else 1)), 2.0
    if isinstance(model, DurrettSchweinsberg):
        return 1 / (1 + model.c / 2), 1.0
    if isinstance(model, Tractable) and model.merges_only_pairs:
        return 2.0 if is_diploid else 1.0, 1.0
    if not isinstance(model, Beta | XiBeta) or (a := model.alpha) <= 1:
        return None
    m = 2 + 2**a * 3 ** (1 - a) / (a - 1) if is_diploid else 1 + 2 ** (1 - a) / (a - 1)
    scale = m**a / (a * math.gamma(2 - a) * math.gamma(a))
    return scale * 2 ** (3 - a) if is_diploid else scale, a - 1


@checked
def generations_per_unit(model: Coalescent, population_size: float) -> float:
    """The length of one coalescent time unit, by msprime's conventions.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`.
        population_size: In genomes, or in diploids for a four-fold model.

    Returns:
        The number of generations.

    Examples:
        >>> sfs.generations_per_unit(sfs.Kingman(), 5000)
        5000.0
    """
    check_positive("the population size", population_size)
    if (law := _size_law(model)) is None:
        raise InputError("this model's time unit does not follow from a population's size.")
    return law[0] * population_size ** law[1]


@dataclass(frozen=True)
class Clock:
    """What ties theta to real time: Birkner & Blath's (2.8)."""

    mutation_rate: float | None = None  # per base and generation
    callable_length: float | None = None  # bases, over all loci
    generation_time: float | None = None  # years

    def __post_init__(self) -> None:
        given = {name: x for name, x in vars(self).items() if x is not None}
        for name, value in given.items():
            check_positive("the " + name.replace("_", " "), value)
        if given and None in (self.mutation_rate, self.callable_length):
            raise InputError("real time needs both --mutation-rate and --callable-length.")

    def read(self, model: Coalescent, theta: float, height: float) -> dict[str, tuple[float, str]]:
        """Quantities with their units, from theta over all loci and the expected height."""
        found = {"theta": (theta, "over all loci")}
        if self.mutation_rate is None or self.callable_length is None:
            return found
        unit = theta / (2 * self.mutation_rate * self.callable_length)
        times = {"time_unit": unit, "height": height * unit}
        elapsed, size = 0.0, 1.0
        for name, (drift, earlier) in zip(CHANGES, model.epochs):
            elapsed, size = elapsed + drift * size * unit, earlier
            times[name] = elapsed
        found |= {name: (x, "generations") for name, x in times.items()}
        if self.generation_time:
            found |= {
                f"{name}_years": (x * self.generation_time, "years") for name, x in times.items()
            }
        if (law := _size_law(model)) and (logs := math.log(unit / law[0]) / law[1]) < 100:
            kind = "diploids" if isinstance(model, Diploid) else "genomes"
            found["population_size"] = math.exp(logs), f"{kind}, today"
            if model.growth:
                found["growth_rate"] = model.growth / unit / law[1], "per generation"
        return found
