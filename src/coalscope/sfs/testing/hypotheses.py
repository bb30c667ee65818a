"""Two hypotheses, each a list of models, and the statistics that tell them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_parameters, listing
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Values
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.fitting.interpolation import Surface
from coalscope.sfs.models import catalogue
from coalscope.sfs.models.catalogue import Family
from coalscope.sfs.testing import singleton_tail
from coalscope.sfs.testing.singleton_tail import SingletonTail

CHANGING_SIZE = ("kingman", "two-epoch", "three-epoch")
MULTIPLE_MERGERS = ("xi-beta", "beta", "xi-dirac", "dirac")
BATCH = 200  # data sets simulated at a time


def hypotheses(
    null: Any, alternative: Any, classes: Classes, settings: Settings, *, growth: bool
) -> tuple[list[Family], list[Family]]:
    """Each model gets those of the fixed values, starts and bounds that it has a use for.

    Kingman's always grows, as in the review's test; with `growth`, so do the multiple mergers.
    """

    def family(model: Any) -> Family:
        names = catalogue.parameter_names(model) - {"growth"}
        is_kingman = isinstance(model, str) and model.lower() == "kingman"
        grows = is_kingman or (growth and "ancient_size" not in names)
        names |= {"misorientation"} | ({"growth"} if grows else set())
        own: Any = {
            option: {name: x for name, x in getattr(settings, option).items() if name in names}
            for option in ("fix", "start", "bounds")
        }
        n, folded = classes.sample_size, classes.folded
        return catalogue.family(model, n, replace(settings, **own), growth=grows, folded=folded)

    def several(models: Any, usual: Sequence[str]) -> list[Family]:
        models = models.split(",") if isinstance(models, str) else models
        models = (
            usual if models is None else models if isinstance(models, list | tuple) else [models]
        )
        return [family(model) for model in models]

    nulls, others = several(null, CHANGING_SIZE), several(alternative, MULTIPLE_MERGERS)
    in_null = {x.name for x in nulls}
    if alternative is None:
        others = [x for x in others if x.name not in in_null]
    if not (nulls and others) or any(
        x.name in in_null and x.name in catalogue.EXACT for x in others
    ):
        cause = f"the null, {listing(in_null) or 'empty'}, and the alternative must differ."
        raise InputError(cause, "Choose other models with --null and --alternative.")
    known = dict.fromkeys(name for x in nulls + others for name in x.space.parameters)
    check_parameters([*settings.fix, *settings.start, *settings.bounds], known)
    return nulls, others


@dataclass(frozen=True)
class Contest:
    design: Design
    nulls: list[Surface]
    alternatives: list[Surface]
    tail: SingletonTail | None

    @classmethod
    def between(
        cls,
        nulls: list[Family],
        alternatives: list[Family],
        design: Design,
        classes: Classes,
        tail_from: int | None,
        seed: int,
    ) -> Self:
        """`classes` are those before pooling."""
        if tail_from is not None and design.loci == 1:
            raise InputError(
                "--tail-from is for the singleton-tail test, which needs several loci."
            )
        tail_from = singleton_tail.start_of_tail(classes, tail_from) if design.loci > 1 else None
        if tail_from:
            design = replace(design, classes=classes.pooled(classes.firsts[1], tail_from))
        first, second = (
            [Surface(x, design.classes) for x in side] for side in (nulls, alternatives)
        )
        tail = (
            SingletonTail(design, tail_from, nulls[0], alternatives[0], seed) if tail_from else None
        )
        return cls(design, first, second, tail)

    def statistics(self, counts: FloatArray) -> FloatArray:
        """Of data sets [replicate, locus, group]: twice the log-likelihood ratio, and with several
        loci the singleton-tail statistic.
        """
        total = counts.sum(axis=1)
        alternative = _best(self.alternatives, total)
        ratio = 2 * (alternative - _best(self.nulls, total))
        # Only a positive ratio can reject, and a missed peak of the null's must not make one.
        if len(total) > 1 and len(rows := np.flatnonzero(ratio > 0)):
            ratio[rows] = 2 * (alternative[rows] - _best(self.nulls, total[rows], thorough=True))
        return np.array([ratio] if self.tail is None else [ratio, self.tail.statistic(counts)]).T

    def guarded(self, p_values: FloatArray) -> FloatArray:
        """Final p-values [..., test]. A bottleneck's noise in two shares cannot be told from its
        fit, so against epochs the singleton-tail test rejects only with the likelihood ratio.
        """
        has_epochs = any(x.family.has_epochs for x in self.nulls)
        return np.maximum(p_values, p_values[..., :1]) if has_epochs else p_values

    def fitted_nulls(self, counts: FloatArray) -> list[tuple[Surface, FloatArray]]:
        """The points [replicate, parameter] at which to simulate the null for these data sets.

        They are each model's best fit, and the same with the least growth: genealogies vary most
        then, which makes it the worst case in Birkner & Blath's (2.17).
        """
        total, found = counts.sum(axis=1), []
        for surface in self.nulls:
            found.append((surface, surface.peaks(total, thorough=True).points))
            if "growth" in (space := surface.family.space).names:
                i = space.names.index("growth")
                found.append((surface, surface.peaks(total, (i, space.low[i])).points))
        return found

    def null_distributions(
        self, nulls: Sequence[tuple[Family, Values]], count: int, seed: int
    ) -> FloatArray:
        """Statistics [null, replicate, test]."""

        def batch(task: tuple[int, int, int]) -> FloatArray:
            i, j, size = task
            rng = np.random.default_rng([seed, i, j])
            return self.statistics(self.design.under(*nulls[i], size, rng))

        sizes = parallel.batches(count, BATCH)
        tasks = [(i, j, size) for i in range(len(nulls)) for j, size in enumerate(sizes)]
        found = parallel.map(batch, tasks, label="Simulating the null", threads=True)
        return np.concatenate(found).reshape(len(nulls), count, -1)


def _best(surfaces: list[Surface], data: FloatArray, *, thorough: bool = False) -> FloatArray:
    return np.max([x.peaks(data, thorough=thorough).heights for x in surfaces], axis=0)


def p_values(observed: FloatArray, simulated: FloatArray) -> FloatArray:
    """From statistics [..., test] and their null distribution [..., replicate, test].

    Data that the null explains at least as well as the alternative are no evidence against it.
    """
    beyond = (simulated >= observed[..., None, :]).sum(axis=-2)
    return np.where(observed > 1e-3, (1 + beyond) / (1 + simulated.shape[-2]), 1.0)
