"""Which shapes to fit next, and how they rank."""

import itertools as it
import logging
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from coalscope.core import parallel
from coalscope.core.errors import InputError
from coalscope.demography import shapes
from coalscope.demography.shapes import Branch, Event, Shape
from coalscope.inference import rivals
from coalscope.ld.searching import moves
from coalscope.ld.searching.candidates import Fit, Fitter, Prospect
from coalscope.ld.searching.moves import Knowledge, Start

log = logging.getLogger(__name__)

LEVEL = 0.05
_BEAM = 3  # shapes that grow at once
_TRIED = 4  # of each one's most promising events
_NEAR = 5.0  # a merit so much below the best may yet lead to it, or stand beside it

# Given a type and a way to compute a value of it, returns that value, perhaps from a checkpoint.
Remember = Callable[[Any, Callable[[], Any]], Any]


class Exploration:
    """Grows the best few shapes an event at a time, and rearranges the best, until nothing gains."""

    def __init__(
        self, fitter: Fitter, knowledge: Knowledge, most_events: int, remember: Remember
    ) -> None:
        self._fitter, self._knowledge, self._remember = fitter, knowledge, remember
        self._most_events = most_events
        self.fits: dict[Shape, Fit] = {}
        self.screened = 0  # shapes
        self._grown, self._rearranged = set[Shape](), set[Shape]()
        self._choices = {False: 1, True: 1}  # of events, by whether they move genes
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
            best = self.ranked()[0]
            if growing:
                self._fit([x for fit in growing for x in self._promising(fit)])
            elif best.shape not in self._rearranged:
                self._rearranged.add(best.shape)
                self._fit(moves.rearrangements(best.shape, best.values))
            else:
                return
            best = self.ranked()[0]
            log.debug("%d shapes fitted; best so far: %s", len(self.fits), best.shape)
            leading = [x for x in self.ranked() if not self._is_needless(x)][:_BEAM]
            near = [x for x in leading if self.merit(x) > self.merit(best) - _NEAR]
            growing = [x for x in near if x.shape not in self._grown]

    def _cost(self, events: Iterable[Event]) -> float:
        """Noise alone gains about log n for the best of n events."""
        return sum(math.log(self._choices[x.kind in shapes.FLOWS]) for x in events)

    def merit(self, fit: Fit) -> float:
        """The held-out log-likelihood, less what the choice of its events would gain by chance."""
        return fit.rival.held_out / self._dispersion - self._cost(fit.shape.events)

    def ranked(self) -> list[Fit]:
        return sorted(self.fits.values(), key=self.merit, reverse=True)

    def _is_needless(self, fit: Fit) -> bool:
        """Whether it only adds to a shape of more merit."""
        simpler = (x for x in self.fits.values() if x.shape.is_within(fit.shape))
        return any(self.merit(x) > self.merit(fit) for x in simpler)

    def _promising(self, fit: Fit) -> list[Start]:
        """The events that the score tests favour, each at its best time."""
        self._grown.add(fit.shape)
        trials = [x for x in moves.additions(fit.shape, fit.values) if self._allows(x[1].shape)]
        found = self._remember(list[Prospect], partial(self._fitter.prospects, fit, trials))
        best = {x.start.shape: x for x in sorted(found, key=lambda x: x.gain)}
        if found and not self.screened:
            flows = sum(bool(x.flows) for x in best)
            self._choices = {True: max(flows, 1), False: max(len(best) - flows, 1)}
            self._dispersion = max(float(np.median([x.noise for x in found])), 1.0)
        self.screened += len(best)

        def merit(x: Prospect) -> float:
            return (fit.rival.held_out + x.gain) / self._dispersion - self._cost(x.start.shape.events)

        floor = self.merit(fit) - _NEAR / 2
        chosen = sorted((x for x in best.values() if merit(x) > floor), key=merit, reverse=True)
        return [x.start for x in chosen if x.start.shape not in self.fits][:_TRIED]

    def _allows(self, shape: Shape) -> bool:
        return len(shape.events) <= self._most_events and self._knowledge.allows(shape)

    def _fit(self, starts: Iterable[Start], is_whole: bool = False) -> None:
        """Unless `is_whole`, a fit stops once it cannot come near the best."""
        new = {x.shape: x for x in starts if x.shape not in self.fits and self._allows(x.shape)}
        reach = -math.inf if is_whole or not self.fits else self.merit(self.ranked()[0]) - 3 * _NEAR

        def fit(start: Start) -> Fit | None:
            optimism = len(start.shape.branches) * 1.5
            floor = self._dispersion * (reach + self._cost(start.shape.events) + optimism)
            return self._fitter.fit(start, floor)

        fits = partial(parallel.map, fit, new.values(), label=f"Fitting {len(new)} models")
        self.fits |= {x.shape: x for x in self._remember(list[Fit | None], fits) if x}

    def verdicts(self) -> list[tuple[Fit, float]]:
        """The best fit of each tree and set of flows, with its p-value against the best of all.

        One that adds flows to a model of more merit is left out, unless those flows are significant
        when tested alone.
        """
        found: dict[Shape, Fit] = {}
        for fit in self.ranked():
            simpler = [x for x in found.values() if x.shape.outline.is_within(fit.shape)]
            if all(self._adds_to(x, fit) for x in simpler):
                found[fit.shape.outline] = fit
        best, *others = found.values()
        return [(best, 1.0), *((x, self._p_value(x, best)) for x in others)]

    def _adds_to(self, simpler: Fit, fit: Fit) -> bool:
        if simpler.shape.outline == fit.shape.outline or not simpler.shape.is_within(fit.shape):
            return False
        return rivals.p_value(simpler.rival, fit.rival, is_nested=True) < LEVEL

    def _p_value(self, fit: Fit, best: Fit) -> float:
        """The best model's extra events were picked from many, and the test allows for that."""
        extra = max(self._cost(best.shape.events) - self._cost(fit.shape.events), 0)
        return rivals.p_value(
            fit.rival,
            best.rival,
            is_nested=fit.shape.is_within(best.shape),
            allowance=self._dispersion * extra,
        )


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
