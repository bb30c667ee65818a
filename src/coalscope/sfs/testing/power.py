"""`sfs power`: what a study of a given size could detect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coalscope.core import parallel, provenance
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Values
from coalscope.inference.results import given
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.models import catalogue, coalescents
from coalscope.sfs.results import LEVEL, Power
from coalscope.sfs.testing import hypotheses
from coalscope.sfs.testing.compare import named
from coalscope.sfs.testing.hypotheses import Contest

_CURVES = {
    "alpha": (1, 1.25, 1.5, 1.7, 1.9, 2),
    "psi": (0, 0.02, 0.05, 0.1, 0.3, 0.6),
    "concentration": (1, 3, 10, 30, 100, 300),
}
_NULL_REPLICATES = 400
_MOST_NULLS = 30  # at which each of the null's models is simulated


def power(
    *,
    sample_size: int = 100,
    sites: int | None = None,
    loci: int = 1,
    model: Any = None,
    values: Mapping[str, float | Sequence[float]] | None = None,
    null: Any = None,
    alternative: Any = None,
    growth: bool = False,
    folded: bool = False,
    lump: int | None = None,
    mask_classes: Sequence[int] = (),
    tail_from: int | None = None,
    level: float = LEVEL,
    fix: Values | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    replicates: int = 1000,
    seed: int = 1,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Power:
    """How often `compare` would reject its null, with `sites` variable sites over all `loci`.

    There are 50 sites to a locus by default. The truth is `model` at `values`, one of which may be
    a list; by default it is the Beta coalescent over a range of alpha, four-fold if there are
    several loci. The other keywords are those of `compare`.
    """
    chosen = dict(locals()) | {"model": given(model), "null": named(null)}
    chosen["alternative"] = named(alternative)
    coalescents.check_sample_size(sample_size, coalescents.LambdaCoalescent.largest_sample)
    sites = 50 * loci if sites is None else sites
    check_range("sites", sites, 1, 1e12)
    check_range("level", level, 0.005, 0.5)
    settings = Settings(fix=fix or {}, bounds=bounds or {}, replicates=replicates, seed=seed)
    blank = Spectrum.of(np.ones(sample_size - 1), sample_size)
    classes = Classes.of(masking(blank.fold() if folded else blank, mask_classes), lump)
    if len(classes) < 2:
        raise InputError("a test needs two classes or more to compare.")
    design = Design.equal(classes.pooled(), sites, loci, by_locus=True)
    model = ("beta" if loci == 1 else "xi-beta") if model is None else model
    varied, truths = _truths(model, values or {})
    built = [catalogue.build(model, _own(truth)) for truth in truths]
    coalescents.check_coalescent(built[0])
    nulls, others = hypotheses.hypotheses(null, alternative, classes, settings, growth=growth)
    with parallel.workers(jobs, scheduler):
        between = Contest.between(nulls, others, design, classes, tail_from, seed)

        def studies(task: tuple[int, int, int]) -> tuple[FloatArray, FloatArray]:
            i, j, size = task
            error, rng = truths[i].get("misorientation", 0), np.random.default_rng([seed, 5, i, j])
            counts = between.design.simulate(built[i], error, size, rng)
            return between.statistics(counts), counts.sum(axis=1, keepdims=True)

        sizes = parallel.batches(replicates, hypotheses.BATCH)
        tasks = [(i, j, size) for i in range(len(truths)) for j, size in enumerate(sizes)]
        found = parallel.map(studies, tasks, label="Simulating studies", threads=True)
        statistics, counts = map(np.concatenate, zip(*found))
        p_values = _p_values(between, statistics, counts, level, seed)
    rejected = (p_values <= level).reshape(len(truths), replicates, -1).mean(axis=1).T.tolist()
    return Power(
        null=[x.label for x in nulls],
        alternative=[x.label for x in others],
        sample_size=sample_size,
        folded=folded,
        sites=sites,
        loci=loci,
        model=catalogue.name_of(model),
        varied=varied,
        truths=truths,
        level=level,
        replicates=replicates,
        likelihood_ratio=rejected[0],
        singleton_tail=rejected[1] if between.tail else None,
        provenance=provenance.record("sfs.power", [], chosen, seed),
    )


def _own(truth: Values) -> Values:
    check_range("misorientation", truth.get("misorientation", 0), 0, 1)
    return {name: x for name, x in truth.items() if name != "misorientation"}


def _truths(model: Any, values: Mapping[str, Any]) -> tuple[str | None, list[dict[str, float]]]:
    curves = {name: _CURVES[name] for name in catalogue.parameter_names(model) & _CURVES.keys()}
    lists = {name: np.ravel(x).astype(float).tolist() for name, x in {**curves, **values}.items()}
    varied = [name for name, x in lists.items() if len(x) != 1]
    if len(varied) > 1 or not all(lists.values()):
        raise InputError("only one of the truth's parameters can have several values.")
    first = {name: x[0] for name, x in lists.items()}
    return (
        (varied[0], [first | {varied[0]: x} for x in lists[varied[0]]])
        if varied
        else (None, [first])
    )


def _p_values(
    between: Contest, statistics: FloatArray, counts: FloatArray, level: float, seed: int
) -> FloatArray:
    """`compare` simulates at each data set's own fitted nulls. Here a few data sets stand for all.

    Each of the others borrows the distribution of the one whose fitted spectrum is nearest to its
    own, shifted by the difference between those two spectra's statistics.
    """
    rng, p_values = np.random.default_rng([seed, 6]), np.where(statistics > 0, 0.0, 1.0)
    count = max(_NULL_REPLICATES, round(10 / level))
    positive = np.flatnonzero((statistics > 0).any(axis=1))
    for surface, fits in between.fitted_nulls(counts[positive]) if len(positive) else []:
        if not (is_open := (p_values[positive] <= level).any(axis=1)).any():
            break
        rows, points = positive[is_open], fits[is_open]
        shares, family = surface.shares(points), surface.family
        centres = between.statistics(between.design.sites * shares[:, None])
        few = rng.permutation(len(rows))[:_MOST_NULLS]
        nearest = few[(np.sqrt(shares) @ np.sqrt(shares[few]).T).argmax(axis=1)]
        used = np.unique(nearest)
        nulls = [(family, family.space.values(point)) for point in points[used]]
        for i, simulated in zip(used, between.null_distributions(nulls, count, seed)):
            near, shifts = rows[nearest == i], centres[nearest == i] - centres[i]
            found = hypotheses.p_values(statistics[near], simulated + shifts[:, None])
            p_values[near] = np.maximum(p_values[near], found)
    return between.guarded(p_values)
