"""Uneven landscapes by msprime, on a tilted grid of hexagons that no map is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import msprime
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from coalscope import ibd

SPACING, RADIUS, SAMPLED = 9.0, 115.0, 72.0  # km: the habitat and its sampled part are discs
CHROMOSOMES, CHROMOSOME_CM = 10, 100
ACROSS = np.array([0.8, 0.6])  # the normal of the line through the centre that parts two sides
LINE = [[90.0, -120.0], [-90.0, 120.0]]


def side(km):
    """The distance from that line, negative on its south-west side."""
    return km @ ACROSS


@dataclass(frozen=True)
class Landscape:
    sigma: Callable = lambda km: np.full(len(km), 4.0)
    density: Callable = lambda km: np.full(len(km), 0.3)
    barrier_km: float = 0.0  # crossing the line is as hard as crossing so much open land


LANDSCAPES = {
    "even": Landscape(),
    "barrier": Landscape(barrier_km=150),
    "dispersal": Landscape(sigma=lambda km: np.where(side(km) < 0, 2.2, 4.4)),
    "density": Landscape(density=lambda km: np.where(side(km) < 0, 0.2, 0.6)),
    "hills": Landscape(
        sigma=lambda km: 3.5 * np.exp(0.25 * np.sin(km[:, 0] / 22) * np.cos(km[:, 1] / 30)),
        density=lambda km: 0.35 * np.exp(0.4 * np.sin(km[:, 1] / 25 + km[:, 0] / 50)),
    ),
}


def _demes():
    a, b = np.indices((41, 41)).reshape(2, -1) - 20
    points = SPACING * (a + b * np.exp(1j * np.pi / 3) + 0.3) * np.exp(0.2j)
    points = points[np.abs(points) < RADIUS]
    return np.column_stack([points.real, points.imag])


def _demography(landscape, km):
    history = msprime.Demography.isolated_model(
        np.round(landscape.density(km) * SPACING**2 * np.sqrt(3) / 2)
    )
    a, b = KDTree(km).query_pairs(1.1 * SPACING, output_type="ndarray").T
    resistance = (landscape.sigma(km[a]) ** -2 + landscape.sigma(km[b]) ** -2) / 2
    crosses, normal_km = side(km[a]) * side(km[b]) < 0, np.abs(side(km[a]) - side(km[b]))
    resistance *= 1 + crosses * landscape.barrier_km / normal_km
    history.migration_matrix[a, b] = history.migration_matrix[b, a] = 1 / (
        3 * SPACING**2 * resistance
    )
    return history


def pool(name, seed):
    """Segments and samples: a diploid from each inner deme, and a second in twelve clumps.

    All the chromosomes pass through one pedigree.
    """
    km, rng = _demes(), np.random.default_rng(seed)
    inner = np.flatnonzero(np.hypot(*km.T) < SAMPLED)
    centres = km[rng.choice(inner, 12, replace=False)]
    is_clumped = KDTree(centres).query(km[inner])[0] < 1.1 * SPACING
    bases = CHROMOSOME_CM * 10**6
    starts = (bases + 1) * np.arange(CHROMOSOMES)
    trees = msprime.sim_ancestry(
        dict(zip(inner.tolist(), (1 + is_clumped).tolist())),
        demography=_demography(LANDSCAPES[name], km),
        recombination_rate=msprime.RateMap(
            position=np.column_stack([starts, starts + bases]).ravel(),
            rate=np.tile([1e-8, np.log(2)], CHROMOSOMES)[:-1],
        ),
        model="dtwf",
        coalescing_segments_only=False,
        end_time=70,  # 0.4% of the segments over 4 cM are older
        random_seed=seed,
    )
    own = km[inner].repeat(1 + is_clumped, axis=0)
    ids = [f"tsk_{i}" for i in range(len(own))]
    samples = pd.DataFrame({"id": ids, "x_km": own[:, 0], "y_km": own[:, 1]})
    parts = [trees.keep_intervals([[x, x + bases]], simplify=False).trim() for x in starts]
    return ibd.stats(parts, samples=samples, rate=1e-8, jobs=1)


def _in_clumps(km):
    return KDTree(km).query(km, 2)[0][:, 1] == 0


def _spread(km):
    """One sample from about 60% of the demes."""
    firsts = np.unique(km, axis=0, return_index=True)[1]
    return np.isin(np.arange(len(km)), np.random.default_rng(0).permutation(firsts)[:144])


# Which of the pool's samples are kept. The gap is 40 km wide, and crosses the line at 53 degrees.
DESIGNS = {"spread": _spread, "clumped": _in_clumps, "gap": lambda km: np.abs(km[:, 1]) > 20}


def sampled(stats, design):
    is_kept = DESIGNS[design](stats.coordinates)
    own = is_kept[stats.ends].all(axis=1)
    return msgspec.structs.replace(
        stats,
        ids=np.array(stats.ids)[is_kept].tolist(),
        coordinates=stats.coordinates[is_kept],
        ends=(np.cumsum(is_kept, dtype=stats.ends.dtype) - 1)[stats.ends[own]],
        **{x: getattr(stats, x)[own] for x in ("chromosome", "length_cm", "start_cm")},
    )
