"""The features of a landscape that the smoothing hides, which a map's intervals must allow for.

Each field is taken to be a random thin plate: its precision is the square of its penalty's, over
some variance. So it is smooth, except where the sharp penalty has given way to a step or a barrier.
The broad features that the samples can see say how large that variance may be.
"""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.mapping.smoothing import Fitted, solved

_FLAT = 1e8  # a penalty's weight that leaves only a field's mean
# The variances that are tried, as multiples of the noise in the feature that is seen best.
_VARIANCES = np.geomspace(1e-4, 1e10, 160)[:, None]


def pulls_on_fit(fit: Fitted, overdispersion: float) -> FloatArray:
    """A square root [parameter, feature] of the mean square of the penalty's pull on the truth."""
    return np.hstack([_of_field(fit, overdispersion, field) for field in (0, 1)])


def _of_field(fit: Fitted, overdispersion: float, field: int) -> FloatArray:
    penalty, linear = fit.penalty, fit.linear
    point, information = linear.found.point, linear.information
    own = np.unique(penalty.links[penalty.field == field])
    if not len(own):
        return np.zeros((len(point), 0))
    precision, block = penalty.precision(point), np.ix_(own, own)
    stiffness = (precision[block] - np.diag(penalty.ridge[own])) / penalty.weights[field]
    rates, modes = np.linalg.eigh(stiffness)
    is_uneven = rates > 1e-9 * rates[-1]
    rates, modes = rates[is_uneven], modes[:, is_uneven]
    # The score and the information of each mode, if the field is flat and all the rest is refitted.
    precision[block] += _FLAT * stiffness
    shapes, score = modes / rates, linear.score + information @ (point - penalty.centre)
    crossed = information[:, own] @ shapes
    refitted = solved(information + precision, crossed)
    seen = shapes.T @ crossed[own] - crossed.T @ refitted
    scores = shapes.T @ score[own] - refitted.T @ score
    amounts = _amounts(seen / overdispersion, scores / overdispersion)
    found = np.zeros((len(point), len(amounts.T)))
    found[own] = penalty.weights[field] * modes @ amounts
    return found


def _amounts(information: FloatArray, scores: FloatArray) -> FloatArray:
    """A square root of the posterior mean square of effects that share an unknown variance.

    Its prior is flat, which leans toward the larger variances that the data allow.
    """
    gains, directions = np.linalg.eigh(information)
    tried, scores = _VARIANCES / gains[-1], scores @ directions
    variances = tried / (1 + tried * gains.clip(0))  # [tried, direction]
    logs = (scores**2 * variances + np.log(variances / tried)).sum(axis=1) / 2 + np.log(tried[:, 0])
    weights = np.exp(logs - logs.max())
    mean = np.average(means := variances * scores, axis=0, weights=weights)
    spread = np.average(variances + (means - mean) ** 2, axis=0, weights=weights)
    return np.column_stack([directions * np.sqrt(spread), directions @ mean])
