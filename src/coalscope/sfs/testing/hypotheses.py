"""Two hypotheses, each a list of models, and the statistics that tell them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core import parallel, user_functions
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_parameters, listing
from coalscope.core.text import name_list
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Values
from coalscope.inference.simulated import batches, monte_carlo
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.fitting.interpolation import Spectra
from coalscope.sfs.models import catalogue, lambdas
from coalscope.sfs.models.catalogue import GROWTH, MISORIENTATION, Family
from coalscope.sfs.results.comparisons import NO_EVIDENCE
from coalscope.sfs.testing import singleton_tail, smooth
from coalscope.sfs.testing.singleton_tail import SingletonTail

ANY_SIZES = ("kingman", smooth.NAME)
MULTIPLE_MERGERS = ("xi-beta", "beta", "xi-dirac", "dirac")
_BATCH = 200  # data sets simulated at a time


class Hypotheses(NamedTuple):
    nulls: list[Family]
    alternatives: list[Family]
    classes: Classes  # before pooling

    @classmethod
    def of(
        cls, null: Any, alternative: Any, classes: Classes, settings: Settings, *, growth: bool
    ) -> Self:
        def several(models: Any, usual: Sequence[str]) -> list[Family]:
            models = name_list(models) if isinstance(models, str) else models
            models = usual if models is None else models
            models = models if isinstance(models, list | tuple) else [models]
            return [_family(model, classes, settings, growth) for model in models]

        nulls, others = several(null, ANY_SIZES), several(alternative, MULTIPLE_MERGERS)
        in_null = {x.name for x in nulls}
        if alternative is None:
            others = [x for x in others if x.name not in in_null]
        # Two of the user's functions may share a name, and yet differ.
        in_both = in_null & {x.name for x in others} & {*catalogue.EXACT, smooth.NAME}
        if in_both or not (nulls and others):
            cause = f"the null, {listing(in_null) or 'empty'}, and the alternative must differ."
            raise InputError(cause, "Choose other models with --null and --alternative.")
        known = dict.fromkeys(name for x in nulls + others for name in x.space.parameters)
        check_parameters([*settings.fix, *settings.start, *settings.bounds], known)
        return cls(nulls, others, classes)

    @property
    def is_smooth(self) -> bool:
        """Whether the null holds every smooth history of sizes."""
        return any(x.name == smooth.NAME for x in self.nulls)

    def has_tail(self, design: Design) -> bool:
        """The singleton-tail test sees two numbers, in which a bottleneck's noise would pass for a
        misfit. So its null may have no epochs.
        """
        families = self.nulls + self.alternatives[:1]
        is_simple = not any(x.has_epochs for x in self.nulls)
        return design.loci > 1 and is_simple and all(x.name != smooth.NAME for x in families)

    def check_tail(self, tail_from: int | None, design: Design) -> None:
        if tail_from is not None and not self.has_tail(design):
            cause = "--tail-from is for the singleton-tail test, which needs several loci."
            raise InputError(cause, "It also needs a null without epochs, such as --null kingman.")


def _family(model: Any, classes: Classes, settings: Settings, growth: bool) -> Family:
    """The model, with those of the fixed values, starts and bounds that it has a use for.

    Kingman's always grows, as in the review's test; with `growth`, so do the multiple mergers.
    """
    if isinstance(model, str) and model.lower() == smooth.NAME:
        return smooth.family(classes, settings)
    make = catalogue.find(model)[1].make
    grows = make is lambdas.Kingman or (growth and not lambdas.has_epochs(make))
    names = {*user_functions.defaults_of(make), MISORIENTATION.name} - {GROWTH.name}
    names |= {GROWTH.name} if grows else set()
    fix, start, bounds = (
        {name: x for name, x in chosen.items() if name in names}
        for chosen in (settings.fix, settings.start, settings.bounds)
    )
    own = replace(settings, fix=fix, start=start, bounds=bounds)  # type: ignore[arg-type]
    return catalogue.family(model, classes.sample_size, own, growth=grows, folded=classes.folded)


Fitter = Spectra | smooth.Smooth


def _fitter(family: Family, classes: Classes) -> Fitter:
    return (smooth.Smooth if family.name == smooth.NAME else Spectra)(family, classes)


@dataclass(frozen=True)
class Contest:
    """Two hypotheses, ready to be tested on any data set of one design."""

    design: Design
    nulls: list[Fitter]
    alternatives: list[Fitter]
    tail: SingletonTail | None

    @classmethod
    def between(cls, rivals: Hypotheses, design: Design, tail_from: int | None, seed: int) -> Self:
        (nulls, others, classes), tail = rivals, None
        rivals.check_tail(tail_from, design)
        if rivals.has_tail(design) and (
            tail_from := singleton_tail.start_of_tail(classes, tail_from)
        ):
            design = replace(design, classes=classes.pooled(classes.firsts[1], tail_from))
            tail = SingletonTail(design, tail_from, nulls[0], others[0], seed)
        first, second = ([_fitter(x, design.classes) for x in side] for side in (nulls, others))
        return cls(design, first, second, tail)

    def statistics(self, counts: FloatArray) -> FloatArray:
        """Of data sets [replicate, locus, group]: twice the log-likelihood ratio, and with several
        loci the singleton-tail statistic.
        """
        ratios = batches.likelihood_ratios(self.nulls, self.alternatives, counts.sum(axis=1))
        return np.array([ratios] if self.tail is None else [ratios, self.tail.statistic(counts)]).T

    def fitted_nulls(self, counts: FloatArray) -> list[tuple[Fitter, FloatArray]]:
        """The points [replicate, parameter] at which to simulate the null for these data sets.

        They are each model's best fit, and the same with the least growth: genealogies vary most
        then, which makes it the worst case in Birkner & Blath's (2.17).
        """
        total, found = counts.sum(axis=1), []
        for null in self.nulls:
            found.append((null, null.peaks(total, thorough=True).points))
            if GROWTH.name in (space := null.family.space).names:
                i = space.names.index(GROWTH.name)
                found.append((null, null.peaks(total, {i: space.low[i]}).points))
        return found

    def simulate(
        self, truths: Sequence[tuple[Family, Values]], count: int, seed: Sequence[int], label: str
    ) -> tuple[FloatArray, FloatArray]:
        """Statistics [truth, replicate, test], and the spectra [truth, replicate, group]."""

        def batch(task: tuple[int, int, int]) -> tuple[FloatArray, FloatArray]:
            i, j, size = task
            counts = self.design.simulate(*truths[i], size, np.random.default_rng([*seed, i, j]))
            return self.statistics(counts), counts.sum(axis=1)

        sizes = parallel.batches(count, _BATCH)
        tasks = [(i, j, size) for i in range(len(truths)) for j, size in enumerate(sizes)]
        found = zip(*parallel.map(batch, tasks, label=label, threads=True))
        statistics, spectra = (np.concatenate(x).reshape(len(truths), count, -1) for x in found)
        return statistics, spectra


def p_values(observed: FloatArray, simulated: FloatArray) -> FloatArray:
    """Data that the null explains as well as the alternative does are no evidence against it."""
    return np.where(observed > NO_EVIDENCE, monte_carlo.p_values(observed, simulated), 1.0)
