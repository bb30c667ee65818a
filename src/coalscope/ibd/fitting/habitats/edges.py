"""Edges that the user did not mention.

The habitat is taken to be a box round the samples, each side of which may be anywhere from the
outermost sample to infinity. Samples near an edge share more with each other than samples inland.
Only pairs at like distances are compared, so that a wrong history of density cannot pass for an
edge, and the noise is measured among places, so that a patch seldom does.

Where the samples span little, lineages would soon fill a box round them, which changes the fall of
sharing with distance and length too. That evidence is then added, for boxes with one margin.

A mirror image is two margins away. So sharing is almost linear in a side's nearness, which is
exp(-2 margin / reach) and runs from 0 to 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.fitting import places
from coalscope.ibd.fitting.habitats.belief import ALL_ROUND, Belief
from coalscope.ibd.fitting.habitats.cells import COARSE, FINE, Cells
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.fitting.residuals import equal_parts
from coalscope.ibd.models.habitats import Box, Habitat, Tabled
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import linearise
from coalscope.inference.uncertainty import TooFewUnits, invert, sandwich

_VARIANCES = np.geomspace(0.08, 40, 7)  # at which gains are tabled, over the reach squared
_FILLED = 5  # the samples' span, over the reach, below which lineages could fill a box round them
_TRIED = np.linspace(0, 1, 5) ** 2  # the nearness of the boxes with one margin that are fitted
_MOST_ROUNDS = 8
_ROUGH = 3.0  # the log-likelihood left to gain, from which a quadratic predicts the rest
SURE = 0.95  # the chance of some edge, above which the fit has one


class Found(NamedTuple):
    box: Box
    chance: float  # that the habitat has any edge within reach of the samples
    doubts: Tabled  # [independent doubt, row]: one standard deviation of the log gain
    point: FloatArray  # the power law's, in this box


class _Fit(NamedTuple):
    problem: SharingProblem
    gains: Tabled  # [cell]
    point: FloatArray
    height: float  # the log-likelihood


def search(
    problem: SharingProblem, space: Space, point: FloatArray, endless: Habitat
) -> Found | None:
    """Look for edges, starting from the power law's optimum on an endless plane.

    Returns None if there are too few places to compare.
    """
    assert isinstance(endless, Box)
    reach = problem.sharing.lengths.reach_km(space.values(point)["sigma"])
    evidence, survey = 0 * ALL_ROUND, partial(_Survey.of, problem, endless, reach)
    try:
        places.check_enough(problem.data.geography.links[problem.used_links])
        if np.ptp(endless.km, axis=0).max() < _FILLED * reach:
            evidence = (fine := survey(FINE)).evidence(problem, space, point)
        elif (found := _moved(survey(COARSE), problem, space, point, evidence, 1)).chance < SURE:
            return found
        else:
            fine = survey(FINE)
        return _moved(fine, problem, space, point, evidence, _MOST_ROUNDS)
    except TooFewUnits:
        return None


def _moved(
    survey: "_Survey",
    problem: SharingProblem,
    space: Space,
    point: FloatArray,
    evidence: FloatArray,
    rounds: int,
) -> Found:
    """Move the edges in from infinity, and refit the power law, until they stay."""
    nearness: FloatArray = np.zeros(survey.endless.edges.size)
    gains, chance = survey.gains(nearness), 0.0
    for left in reversed(range(rounds)):
        steps = np.select([nearness == 0, nearness < 0.5], [0.5, 0.1], -0.1)
        slopes = survey.slopes(nearness, gains, steps)
        step, covariance = survey.step(problem, space, point, gains, slopes)
        belief = Belief.of(nearness + step, covariance, evidence)
        chance = max(chance, belief.chance)
        if chance < SURE or not left or np.abs(belief.choice - nearness).max() < 0.03:
            break
        nearness = belief.choice
        problem, gains, point, _ = survey.refitted(problem, space, point, nearness)
    # The gains are far from linear in a box that lineages can fill, so each kind has its own.
    kinds = [
        np.sqrt(belief.weights[k]) * (survey.gains(belief.means[k]).logs - gains.logs)
        for k in belief.likely
    ]
    doubts = Tabled(
        gains.variances, np.vstack([np.tensordot(belief.errors, slopes.logs, 1), kinds])
    )
    return Found(survey.box(nearness), chance, survey.cells.changes_by_row(doubts), point)


@dataclass(frozen=True)
class _Survey:
    """The segments in each cell, and what a box would make of them."""

    endless: Box
    reach_km: float
    variances: FloatArray
    cells: Cells
    observed: FloatArray  # [cell]

    @classmethod
    def of(
        cls, problem: SharingProblem, box: Box, reach: float, grain: tuple[float, int]
    ) -> "_Survey":
        cells, (link, cell, count) = Cells.of(data := problem.data, *grain), data.tally
        row = cell // data.shape[1]
        fitted = count * (row >= problem.sharing.first)
        observed = np.bincount(cells.cell_of[link, row], fitted, len(cells.link)).astype(float)
        return cls(box, reach, reach**2 * _VARIANCES, cells, observed)

    def box(self, nearness: FloatArray) -> Box:
        with np.errstate(divide="ignore"):
            margins = -self.reach_km / 2 * np.log(nearness).reshape(-1, 2)
        return Box(km=self.endless.km, edges=self._outermost + margins * [-1, 1])

    @cached_property
    def _outermost(self) -> FloatArray:
        return np.array([(x.min(), x.max()) for x in self.endless.km.T])

    def gains(self, nearness: FloatArray) -> Tabled:
        return self.cells.gains(self.box(nearness), self.variances)

    def refitted(
        self, problem: SharingProblem, space: Space, point: FloatArray, nearness: FloatArray
    ) -> _Fit:
        """The power law in another box. Edges make repeated meetings likelier too."""
        gains = self.gains(nearness)
        problem = problem.on(replace(problem.data.geography, gains=self.cells.by_row(gains)))
        point = climb(problem, space, point, tolerance=_ROUGH).point
        problem = replace(problem, sharing=problem.sharing.meeting_once(space.values(point)))
        near = climb(problem, space, point, tolerance=_ROUGH)
        height, score, information = near.quadratic
        step = np.linalg.lstsq(information, score)[0]
        point = np.clip(near.point + step, space.low, space.high)
        return _Fit(problem, gains, point, height + min(float(score @ step) / 2, _ROUGH))

    def evidence(self, problem: SharingProblem, space: Space, point: FloatArray) -> FloatArray:
        """For each box of `ALL_ROUND`, from distance and length: a log quasi-likelihood ratio.

        A box that fits better, but still badly, may only stand in for some other fault.
        """
        sides, height = self.endless.edges.size, problem.log_likelihood(space.values(point))
        fits = [_Fit(problem, self.gains(np.zeros(sides)), point, height)]
        for nearness in np.outer(_TRIED[1:], np.ones(sides)):
            fits.append(self.refitted(fits[-1].problem, space, fits[-1].point, nearness))
        heights = np.array([x.height for x in fits])
        rises = Tabled(np.exp(np.sqrt(_TRIED)), heights - heights[0])
        problem, gains, point, _ = fits[best := int(heights.argmax())]
        beside = fits[best - 1 if best > 1 else best + 1].gains
        change = self.cells.changes_by_row(Tabled(self.variances, (gains.logs - beside.logs)[None]))
        noise = _overdispersion(problem, space, point, change)
        misfit = self._misfit(problem, gains, space.values(point))
        return rises.at(np.exp(np.sqrt(ALL_ROUND))) / max(noise, misfit, 1)

    def _misfit(self, problem: SharingProblem, gains: Tabled, values: Values) -> float:
        """The overdispersion among links, or in four rings by four classes of length if more."""
        expected = problem.pairs[:, None] * problem.sharing.at(values).rates
        rings, classes = (np.eye(4)[equal_parts(expected.sum(axis=x), 4)] for x in (1, 0))
        by_cell = self.observed, self.expected(problem, gains, values)[0]
        tables = (
            [rings.T @ x @ classes for x in (problem.counts, expected)],
            [np.bincount(self.cells.link, x) for x in by_cell],
        )
        return max(
            ((seen - due)[due > 1] ** 2 / due[due > 1]).sum() / max((due > 1).sum() - 4, 1)
            for seen, due in tables
        )

    def slopes(self, nearness: FloatArray, gains: Tabled, steps: FloatArray) -> Tabled:
        """Of the log gains [side, cell] in each side's nearness, over these steps."""
        slopes = [(self.gains(nearness + x).logs - gains.logs) / x.sum() for x in np.diag(steps)]
        return Tabled(self.variances, np.array(slopes))

    def expected(
        self, problem: SharingProblem, gains: Tabled, values: Values
    ) -> tuple[FloatArray, FloatArray]:
        """Segments [cell], and the true ones by their age [cell, time]."""
        sharing, members = problem.sharing, self.cells.members[:, problem.sharing.first :]
        history, kernel, chance, rates = sharing.at(values)
        variance = sharing.variance(history, kernel.times)
        by_age = chance[:, :-1] * kernel.by_bin[:-1].sum(axis=1)
        called = members @ rates.sum(axis=1) + 1e-100
        pooled = sharing.geography.gains
        plain = by_age / np.exp(pooled.at(variance)[sharing.first :]) if pooled else by_age
        own = members @ plain * np.exp(gains.at(variance))
        false = members.sum(axis=1) * kernel.by_bin[-1].sum() + 1e-100
        return called * (own.sum(axis=1) + false) / (members @ by_age.sum(axis=1) + false), own

    def step(
        self,
        problem: SharingProblem,
        space: Space,
        point: FloatArray,
        gains: Tabled,
        slopes: Tabled,
    ) -> tuple[FloatArray, FloatArray]:
        """One scoring step in nearness, with a free level for each ring, and its covariance."""
        cells, sharing = self.cells, problem.sharing
        expected, by_age = self.expected(problem, gains, values := space.values(point))
        history, kernel, _, _ = sharing.at(values)
        changes = slopes.at(sharing.variance(history, kernel.times))
        effects = np.einsum("sct,ct->cs", changes, by_age) / expected[:, None]
        if sharing.geography.gains:  # a nearer edge is fitted by a smaller sigma, which offsets it
            pulls = problem.pulls(space, point, cells.changes_by_row(slopes))
            moves = pulls @ invert(problem.quadratic(space, point).information)
            own = linearise(lambda x: self.expected(problem, gains, x)[0], space, point)[1]
            effects += (moves @ own / expected).T

        in_ring = (cells.ring == np.unique(cells.ring)[:, None]) * expected
        in_ring /= in_ring.sum(axis=1, keepdims=True)
        expected = ((in_ring > 0) @ self.observed) @ in_ring
        effects -= (in_ring > 0).T @ (in_ring @ effects)
        return self._scored(problem, expected, effects)

    def _scored(
        self, problem: SharingProblem, expected: FloatArray, effects: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        geography, sides = problem.data.geography, effects.shape[1]
        in_link = (self.cells.link == problem.used_links[:, None]).astype(float)
        products = expected[:, None, None] * effects[:, :, None] * effects[:, None]
        informations = np.tensordot(in_link, products, 1) + 1e-4 * np.eye(sides)
        scores = in_link @ ((self.observed - expected)[:, None] * effects)
        links = places.ByLink(
            places=geography.links[problem.used_links],
            observed=in_link @ self.observed,
            expected=in_link @ expected,
            scores=scores,
            informations=informations,
        )
        step = np.linalg.solve(total := informations.sum(axis=0), scores.sum(axis=0))
        # Chance makes neighbouring places share more together, which moves all the sides at once.
        return step, _covariance(links, problem, total.sum(axis=1))


def _overdispersion(
    problem: SharingProblem, space: Space, point: FloatArray, change: Tabled
) -> float:
    """The variance of the estimated size of a `change` in the gains, over Poisson's.

    Such a change is smooth in distance and length, and so is the noise that a small population's
    pedigree makes. It is measured among places and among chromosomes, and the larger is taken.
    """
    tables = problem.log_slopes(space, point, change)
    links = problem.by_link(space, point, tables)
    fisher = invert(information := links.informations.sum(axis=0))[-1]
    among_places = _covariance(links, problem, information[space.names.index("density")])[-1, -1]
    along_genome = problem.among_chromosomes(np.tensordot(fisher, tables, 1))
    return float(max(among_places, along_genome) / fisher[-1])


def _covariance(links: places.ByLink, problem: SharingProblem, of_patch: FloatArray) -> FloatArray:
    """That of the estimates, measured among places. A patch moves the score along `of_patch`."""
    total = links.informations.sum(axis=0)
    scores = links.scores - links.informations @ invert(total) @ links.scores.sum(axis=0)
    centres = problem.data.geography.centres
    spread = links._replace(scores=scores).score_spread(centres, of_patch, [])
    freedom = len(np.unique(links.places)) - 1  # the variance is that of Student's t
    return sandwich(total, spread.covariance) * freedom / (freedom - 2)
