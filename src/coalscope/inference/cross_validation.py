"""Choosing how complex a model may be, by how well it predicts data that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Problem

FOLDS = 10


def held_out_errors(problem: Problem, space: Space, point: FloatArray) -> FloatArray:
    """Each fold's misfit, after a refit from `point` to the rest of the data."""
    refits = [(fold, climb(fold.training, space, point)) for fold in problem.folds(FOLDS)]
    return np.array([fold.error(space.values(refit.point)) for fold, refit in refits])


def simplest(errors: Sequence[FloatArray], least_gain: float = 0.0) -> int:
    """The first candidate whose held-out error is within a standard error of the smallest.

    Candidates are ordered from the simplest. Two that predict almost the same can differ by a tiny
    but consistent amount, so each step in complexity may also be required to gain `least_gain`.
    """
    best = int(np.sum(errors, axis=1).argmin())
    excess = np.subtract(errors, errors[best])
    noise = np.sqrt(excess.shape[1]) * excess.std(axis=1, ddof=1)
    slack = np.maximum(noise, least_gain * (best - np.arange(len(errors))))
    return int(np.argmax(excess.sum(axis=1) <= slack))
