"""The evidence for a set of changes, by a general optimiser and numerical derivatives."""

import numpy as np
from scipy.optimize import least_squares


def coordinates(logs, hazards):
    survival, found = 1.0, []
    for log, hazard in zip(logs[:-1], hazards):
        survival *= np.exp(-hazard / np.exp(log))
        found.append(survival)
    return np.array([*found, logs[-1]])


def cost(rows, target, hazards, shapes, deviations):
    """Minus the log evidence by Laplace's method, and the best amounts."""

    def residuals(amounts):
        return np.r_[target - coordinates(amounts @ shapes, hazards) @ rows, amounts / deviations]

    best = least_squares(residuals, np.zeros(len(shapes)))
    volume = np.linalg.slogdet(best.jac.T @ best.jac)[1] / 2 + np.log(deviations).sum()
    return best.cost + volume, best.x
