import numpy as np


def sharing(walk, times, segments):
    """[deme, deme, class], from the matrix exponential of the walk at each time."""
    from scipy.linalg import expm

    rates = np.zeros((len(walk.weights),) * 2)
    for (a, b), flow in zip(walk.edges, walk.flows):
        rates[a, b] += flow / walk.weights[a]
        rates[b, a] += flow / walk.weights[b]
    rates -= np.diag(rates.sum(axis=1))
    found = 0
    for t, own in zip(times, segments):
        moved = expm(t * rates)
        found = found + np.multiply.outer(moved / (2 * walk.diploids) @ moved.T, own)
    return found
