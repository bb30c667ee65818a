"""How the estimates vary from place to place, which sets the default intervals.

`verification/ibd_new_designs.py` checks their coverage on cases that did not shape them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.inference.problem import Shifts, Spread
from coalscope.inference.uncertainty import LEVEL, TooFewUnits, invert, jackknife, leave_out

_FEWEST_PLACES = 5
_BEARINGS = 8  # of the cuts between places
_NEIGHBOURHOOD = 0.6  # the width of a Gaussian kernel, over the places' distance from their centre


def check_enough(links: IntArray) -> None:
    if (count := len(np.unique(links))) < _FEWEST_PLACES:
        raise TooFewUnits(
            f"{_FEWEST_PLACES} places are needed to measure how places differ, "
            f"and the samples come from {count}.",
            "--intervals jackknife allows for linkage alone.",
        )


class ByLink(NamedTuple):
    """Each link that has pairs."""

    places: IntArray  # [link, 2]
    observed: FloatArray
    expected: FloatArray
    scores: FloatArray  # [link, parameter]
    informations: FloatArray

    @property
    def overdispersion(self) -> float | None:
        """The variance of the links' totals, over Poisson's."""
        usable = self.expected >= 1
        pearson = ((self.observed - self.expected)[usable] ** 2 / self.expected[usable]).sum()
        freedom = usable.sum() - self.scores.shape[1]
        return float(pearson / freedom) if freedom > 0 else None

    def without_each_place(self) -> tuple[FloatArray, FloatArray]:
        """What each place adds to the score, and the information that is left without it."""
        touches = (np.unique(self.places)[:, None, None] == self.places).any(axis=2).astype(float)
        return touches @ self.scores, np.tensordot(1 - touches, self.informations, 1)

    def without_cuts(self, centres: FloatArray) -> list[FloatArray]:
        """For each straight cut between the places, a covariance from the estimates' shift when
        the links across it are left out.

        A barrier lowers all those links together, so leaving out any one place does not reveal it.
        With half the shift's square, an interval reaches half as far again as the shift.
        """
        angles = np.pi * (np.arange(_BEARINGS) + 0.01) / _BEARINGS
        along = np.array([np.cos(angles), np.sin(angles)]).T[:, : centres.shape[1]] @ centres.T[:2]
        is_beyond = (along[:, None] > along[:, :, None]).reshape(-1, len(centres))
        crosses = np.unique(np.not_equal(*is_beyond[:, self.places].transpose(2, 0, 1)), axis=0)
        left = np.tensordot(~crosses, self.informations, 1)
        return [np.outer(x, x) / 2 for x in leave_out(crosses @ self.scores, left)]

    def score_spread(
        self, centres: FloatArray, of_scaling: FloatArray, others: list[FloatArray]
    ) -> Spread:
        """`of_scaling` is how the score would move if density were scaled at all times. `others`
        are further estimates of the parameters' covariance.
        """
        total, (scores, informations) = self.informations.sum(axis=0), self.without_each_place()
        if not informations.any(axis=(1, 2)).all():
            raise TooFewUnits(
                "one place is in every pair that is fitted.", "Check its coordinates."
            )
        by_link = leave_out(self.scores, total - self.informations)
        by_place = jackknife(Shifts(leave_out(scores, informations)))
        # Leaving out each place leaves out a link between two places twice.
        twice = by_link[self.places[:, 0] != self.places[:, 1]]
        estimates = [by_place.covariance - twice.T @ twice, by_link.T @ by_link, *others]
        covariance = widest(total, estimates)
        # Places near each other draw on the same ancestors, so a patch moves all their totals. The
        # estimates then move along `level`, whichever parameters set the model's density.
        level = invert(total) @ of_scaling
        shifts = scores @ level / (informations @ level @ level + 1e-300)
        patchiness = among_neighbours(shifts, centres[np.unique(self.places)])
        covariance += patchiness * np.outer(level, level)
        return Spread(total @ covariance @ total, by_place.degrees_of_freedom)


def widest(information: FloatArray, covariances: Iterable[FloatArray]) -> FloatArray:
    """A covariance that is, in every direction, at least Fisher's and each of `covariances`.

    Each of them rests on few units and misses some dependence, so any one alone is often too small.
    """
    eigenvalues, vectors = np.linalg.eigh(information)
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    fisher = invert(information)
    found = root.T @ fisher @ root  # in these coordinates Fisher's is the identity
    for covariance in covariances:
        excess, directions = np.linalg.eigh(root.T @ covariance @ root - found)
        found = found + (directions * np.maximum(excess, 0)) @ directions.T
    return fisher @ root @ found @ root.T @ fisher


def among_neighbours(shifts: FloatArray, centres: FloatArray) -> float:
    """The variance that a jackknife misses where places depend on those nearby.

    Products of shifts are weighted by a Gaussian kernel of distance. That leaves fewer degrees of
    freedom (Satterthwaite's), which the variance makes up for.
    """
    from scipy.special import stdtrit

    count = len(shifts)
    squares = ((centres[:, None] - centres) ** 2).sum(axis=2)
    centring = np.eye(count) - 1 / count
    form = centring @ np.exp(-squares / (_NEIGHBOURHOOD**2 * squares.mean())) @ centring
    few, many = stdtrit([form.trace() ** 2 / (form**2).sum(), count - 1], (1 + LEVEL) / 2)
    excess = form * (count - 1) / form.trace() * (few / many) ** 2 - centring
    return max(float(shifts @ excess @ shifts), 0.0)
