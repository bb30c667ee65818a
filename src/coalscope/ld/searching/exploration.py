"""Which shapes to fit next, and how they rank."""

import itertools as it
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coalscope.core import parallel
from coalscope.core.errors import InputError
from coalscope.core.text import joined
from coalscope.demography import shapes
from coalscope.demography.shapes import Branch, Event, Shape
from coalscope.inference import rivals
from coalscope.ld.searching import moves
from coalscope.ld.searching.candidates import Fit, Fitter, Prospect
from coalscope.ld.searching.moves import Knowledge, Start

log = logging.getLogger(__name__)

_BEAM = 3  # shapes that grow at once
_TRIED = 4  # of each one's most promising events
_NEAR = 5.0  # a merit so much below the best may yet lead to it, or stand beside it

# The events of one family share its prior weight. A pulse is taken to be as likely as migration.
_MIGRATION, _SIZE = "migration", "size"
_FAMILIES = {
    **dict.fromkeys(shapes.MIGRATIONS, _MIGRATION),
    **dict.fromkeys((shapes.STEP, shapes.GROWTH), _SIZE),
    **{x: x for x in (shapes.PULSE, shapes.GHOST)},
}
_WEIGHTS = {_SIZE: 1.0, _MIGRATION: 0.45, shapes.PULSE: 0.45, shapes.GHOST: 0.1}

# Given a type and a way to compute a value of it, returns that value, perhaps from a checkpoint.
Remember = Callable[[Any, Callable[[], Any]], Any]


class Verdict(NamedTuple):
    fit: Fit
    merit: float  # less the best's
    p_value: float  # against the best

    @property
    def is_supported(self) -> bool:
        return self.p_value >= rivals.LEVEL


class Exploration:
    """Adds events to the best few shapes, and rearranges them, until nothing gains."""

    def __init__(self, fitter: Fitter, knowledge: Knowledge, remember: Remember) -> None:
        self._fitter, self._knowledge, self._remember = fitter, knowledge, remember
        self.fits: dict[Shape, Fit] = {}
        self.screened = 0  # shapes
        self._grown, self._rearranged = set[Shape](), set[Shape]()
        self._choices = Counter[str]()  # the events of each family that a tree could gain
        self._dispersion = 1.0

    def run(self, h: dict[Branch, float]) -> None:
        """`h` holds the heterozygosities by pair, which choose the first trees."""
        count = len(self._fitter.demes)
        trees = [x for x in shapes.trees(count) if self._knowledge.allows(x)]
        trees = sorted(trees, key=partial(_unevenness, h))[: max(count, _BEAM)]
        self._fit([moves.tree_start(trees[0], h, self._fitter.size)])
        if not self.fits:
            raise InputError("not even a tree can be fitted to these data.", "Try `ld fit`.")
        first = self.fits[trees[0]]
        self._fit(filter(None, (moves.started(x, first.values) for x in trees[1:])), is_whole=True)
        growing = self.ranked()[:_BEAM]
        while True:
            self._fit([x for fit in growing for x in self._promising(fit)])
            floor = self.merit(self.ranked()[0]) - _NEAR
            near = [x for x in self.ranked() if self.merit(x) > floor and not self._is_needless(x)]
            if growing := [x for x in near[:_BEAM] if x.shape not in self._grown]:
                continue
            self._report(near[0])
            by_tree = {x.shape.branches: x for x in reversed(near)}.values()
            if not (fresh := [x for x in by_tree if x.shape not in self._rearranged]):
                return
            self._rearranged.update(x.shape for x in fresh)
            self._fit(x for fit in fresh for x in moves.rearrangements(fit.shape, fit.values))

    def _report(self, best: Fit) -> None:
        names = self._fitter.demes
        events = joined(x.words(names) for x in best.shape.events) or "no events"
        log.info("Best so far: %s, with %s.", best.shape.newick(names), events)

    def _cost(self, events: Iterable[Event]) -> float:
        """Noise alone gains about log n for the best of n events. Each time costs 1, as in AIC."""
        odds = {key: max(self._choices[key], 2) / weight for key, weight in _WEIGHTS.items()}
        return sum(math.log(odds[_FAMILIES[x.kind]]) + len(x.times) for x in events)

    def merit(self, fit: Fit) -> float:
        """The held-out log-likelihood, less what the choice of its events would gain by chance."""
        return fit.held_out / self._dispersion - self._cost(fit.shape.events)

    def ranked(self) -> list[Fit]:
        return sorted(self.fits.values(), key=self.merit, reverse=True)

    def _is_needless(self, fit: Fit) -> bool:
        """Whether this shape only adds events to one of more merit."""
        simpler = (x for x in self.fits.values() if x.shape.is_within(fit.shape))
        return any(self.merit(x) > self.merit(fit) for x in simpler)

    def _promising(self, fit: Fit) -> list[Start]:
        """The events that the score tests favour, each at its best time."""
        self._grown.add(fit.shape)
        trials = [
            x for x in moves.additions(fit.shape, fit.values) if self._knowledge.allows(x[1].shape)
        ]
        found = self._remember(list[Prospect], partial(self._fitter.prospects, fit, trials))
        best = {x.start.shape: x for x in sorted(found, key=lambda x: x.gain)}
        if found and not self.screened:
            self._choices.update(_FAMILIES[x.events[0].kind] for x in best)
            self._dispersion = max(float(np.median([x.noise for x in found])), 1.0)
        self.screened += len(best)

        def merit(x: Prospect) -> float:
            return (fit.held_out + x.gain) / self._dispersion - self._cost(x.start.shape.events)

        floor = self.merit(fit) - _NEAR / 2
        chosen = sorted((x for x in best.values() if merit(x) > floor), key=merit, reverse=True)
        return [x.start for x in chosen if x.start.shape not in self.fits][:_TRIED]

    def _fit(self, starts: Iterable[Start], is_whole: bool = False) -> None:
        """Fit the shapes. Unless `is_whole`, a fit stops once it cannot come near the best."""
        new = {
            x.shape: x
            for x in starts
            if x.shape not in self.fits and self._knowledge.allows(x.shape)
        }
        reach = -math.inf if is_whole or not self.fits else self.merit(self.ranked()[0]) - 3 * _NEAR

        def fit(start: Start) -> Fit | None:
            optimism = len(start.shape.branches) * 1.5
            floor = self._dispersion * (reach + self._cost(start.shape.events) + optimism)
            return self._fitter.fit(start, floor)

        fits = partial(parallel.map, fit, new.values(), label=f"Fitting {len(new)} models")
        self.fits |= {x.shape: x for x in self._remember(list[Fit | None], fits) if x}

    def verdicts(self) -> list[Verdict]:
        """The models worth reporting, in order of merit, with their p-values against the best.

        Any model can be matched by adding events of no effect, or by another tree with enough gene
        flow. So a model that is more complex than a supported one of more merit is left out, unless
        it fits significantly better, in a test that ignores how many were tried. Of models that
        differ only in changes of size, all are kept if they include the best, and otherwise one.
        """
        best, *ranked = self.ranked()
        found = {best.shape: Verdict(best, 0.0, 1.0)}
        for fit in ranked:
            key = fit.shape if fit.shape.outline == best.shape.outline else fit.shape.outline
            simpler = (
                x.fit.rival
                for x in found.values()
                if x.is_supported and _is_simpler(x.fit.shape, fit.shape)
            )
            p_values = (rivals.p_value(x, fit.rival, is_nested=True) for x in simpler)
            if key not in found and all(p < rivals.LEVEL for p in p_values):
                merit = self.merit(fit) - self.merit(best)
                found[key] = Verdict(fit, merit, self._p_value(fit, best))
        return list(found.values())

    def _p_value(self, fit: Fit, best: Fit) -> float:
        """The best model's extra events were picked from many, and the test allows for that."""
        extra = max(self._cost(best.shape.events) - self._cost(fit.shape.events), 0)
        return rivals.p_value(
            fit.rival,
            best.rival,
            is_nested=fit.shape.is_within(best.shape),
            allowance=self._dispersion * extra,
        )


def _is_simpler(shape: Shape, other: Shape) -> bool:
    has_fewer = len(shape.flows) < len(other.flows) and len(shape.events) < len(other.events)
    return has_fewer or shape.is_within(other)


def _unevenness(h: dict[Branch, float], tree: Shape) -> float:
    """How far the heterozygosities are from a tree's, where all across one split are equal and
    those across an older split are no less. The f4 statistics are differences among these."""
    heights, squares = dict[Branch, float](), 0.0
    for branch in reversed(tree.splits):
        children = tree.children(branch)
        across = [h[min(x), max(x)] for x in it.product(*children)]
        heights[branch] = max(float(np.mean(across)), *(heights.get(x, 0) for x in children))
        squares += sum((x - heights[branch]) ** 2 for x in across)
    return squares
