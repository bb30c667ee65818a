"""A Demes graph from steps told forward in time, as in a moments.LD model function."""

import itertools as it
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from coalscope.core.errors import InputError, check_positive, check_range
from coalscope.demography.graphs import resolve
from coalscope.demography.timeline import Graph

Sizes = float | Sequence[float | tuple[float, float]]


class Builder:
    """A history told forward in time, step by step, as in a moments.LD model function.

    Populations are numbered from 0, and a new one takes the next number. Sizes are in diploids,
    times in generations, and rates per generation. Each step returns the builder, so steps can be
    chained.

    Examples:
        >>> history = ld.Builder.steady_state(10_000).split(0)
        >>> graph = history.integrate([2000, 20_000], 1500, migration=1e-4).graph(["A", "B"])
        >>> graph["B"].start_time
        1500
    """

    def __init__(self) -> None:
        self._demes: list[dict[str, Any]] = []
        self._migrations: list[dict[str, Any]] = []
        self._spans: list[float] = []
        self._origins: list[dict[int, float]] = []  # each population's shares of the demes

    @classmethod
    def steady_state(cls, sizes: float | Sequence[float], *, migration: Any = 0.0) -> Self:
        """Begin with one population that has always had its size, or several joined by migration.

        Args:
            sizes: One size, or one for each population.
            migration: As in `integrate`.
        """
        builder, sizes = cls(), list(sizes) if isinstance(sizes, Iterable) else [sizes]
        builder._origins = [{} for _ in sizes]
        return builder._run(sizes, migration, 0.0)

    def split(self, population: int) -> Self:
        """Add a copy of a population.

        Args:
            population: Its number.
        """
        return self.admix(population, population, 1.0)

    def admix(self, first: int, second: int, fraction: float) -> Self:
        """Add a population that is a mixture of two.

        Args:
            first: The number of one source.
            second: That of the other.
            fraction: The share of its ancestry that comes from `first`.
        """
        self._origins.append(self._mixture(first, second, fraction))
        return self

    def pulse(self, source: int, destination: int, fraction: float) -> Self:
        """Replace part of a population with migrants, at one instant.

        Args:
            source: The number of the population that they come from.
            destination: That of the one that they join.
            fraction: The share of it that they replace.
        """
        self._origins[destination] = self._mixture(source, destination, fraction)
        return self

    def drop(self, population: int) -> Self:
        """End a population. Those after it move down by one.

        Args:
            population: Its number.
        """
        del self._origins[population]
        return self

    def integrate(
        self, sizes: Sizes, generations: float, *, migration: Any = 0.0, selfing: float = 0.0
    ) -> Self:
        """Let time pass.

        Args:
            sizes: One for all populations, or one for each. A size is a number, or the
                (start, end) of an exponential change.
            generations: How long.
            migration: One rate among all, or a matrix whose `[i][j]` is the share of population i
                that comes from j in each generation.
            selfing: The share of offspring that come from selfing.
        """
        check_positive("the number of generations", generations)
        self._spans.append(generations)
        return self._run(sizes, migration, selfing)

    def graph(self, names: Sequence[str] | None = None) -> Graph:
        """Finish the history.

        Args:
            names: Of the living populations. Without them, a fit takes the populations in the
                data's order.

        Returns:
            A `demes.Graph`.
        """
        last = [self._deme_of(i) for i in range(len(self._origins))]
        if None in last:
            raise InputError("a history must end with `integrate`, not a split or a pulse.")
        names = names or [f"pop{i}" for i in range(len(last))]
        if len(names) != len(last):
            raise InputError(f"there are {len(last)} populations, and {len(names)} names.")
        label = {i: f"ancestor{i}" for i in range(len(self._demes))} | dict(zip(last, names))
        ago = [np.inf, *[*it.accumulate(self._spans[::-1])][::-1], 0]  # when each step began
        demes = [
            {
                "name": label[i],
                "start_time": ago[deme["first"]],
                "ancestors": [label[old] for old in deme["shares"]],
                "proportions": list(deme["shares"].values()),
                "epochs": [
                    x | {"end_time": ago[step]}
                    for step, x in enumerate(deme["epochs"], deme["first"] + 1)
                ],
            }
            for i, deme in enumerate(self._demes)
        ]
        migrations = [
            {"dest": label[m["to"]], "source": label[m["from"]], "rate": m["rate"]}
            | {"start_time": ago[m["step"]], "end_time": ago[m["step"] + 1]}
            for m in self._migrations
        ]
        document = {"time_units": "generations", "demes": demes, "migrations": migrations}
        return resolve(document | {"metadata": {"populations": list(names)}})

    def _mixture(self, first: int, second: int, fraction: float) -> dict[int, float]:
        check_range("a fraction", fraction, 0, 1)
        shares: dict[int, float] = {}
        for population, weight in ((first, fraction), (second, 1 - fraction)):
            for deme, share in self._origins[population].items() if weight else ():
                part = weight if share == 1 else weight * share  # `weight` keeps its parameter
                shares[deme] = shares[deme] + part if deme in shares else part
        return shares if len(shares) > 1 else dict.fromkeys(shares, 1.0)

    def _deme_of(self, population: int) -> int | None:
        """The deme that a population continues, unless it is a mixture or a later copy."""
        origins = self._origins[population]
        is_same = len(origins) == 1 and origins not in self._origins[:population]
        return next(iter(origins)) if is_same else None

    def _run(self, sizes: Sizes, migration: Any, selfing: float) -> Self:
        count, step = len(self._origins), len(self._spans)
        sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes] * count
        if len(sizes) != count:
            raise InputError(f"there are {count} populations, and {len(sizes)} sizes.")
        demes = [self._deme_of(i) for i in range(count)]
        for i, size in enumerate(sizes):
            if (deme := demes[i]) is None:
                deme = demes[i] = len(self._demes)
                self._demes.append({"first": step, "shares": self._origins[i], "epochs": []})
            start, end = size if isinstance(size, Iterable) else (size, size)
            epoch = {"start_size": start, "end_size": end, "selfing_rate": selfing}
            self._demes[deme]["epochs"].append(epoch)
            self._origins[i] = {deme: 1.0}
        for i, j in it.permutations(range(count), 2):
            if rate := migration[i][j] if np.ndim(migration) else migration:
                self._migrations.append(
                    {"to": demes[i], "from": demes[j], "rate": rate, "step": step}
                )
        return self
