"""`sfs power`: what a study of a given size could detect."""

import itertools as it
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coalscope.core import parallel, provenance
from coalscope.core.arguments import checked
from coalscope.core.arrays import BoolArray
from coalscope.core.errors import InputError, check_range
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Space, Values
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.models import catalogue, coalescents
from coalscope.sfs.models.catalogue import MISORIENTATION, Family
from coalscope.sfs.results.comparisons import LEVEL, Power
from coalscope.sfs.testing import hypotheses
from coalscope.sfs.testing.hypotheses import Contest, Hypotheses

_NULL_REPLICATES = 400
_MOST_NULLS = 30  # at which each of the null's models is simulated


class _Truths(NamedTuple):
    family: Family
    varied: str | None  # the parameter in which they differ
    values: list[dict[str, float]]


@checked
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
    call = provenance.Call.of("sfs.power", locals(), by_name=["model", "null", "alternative"])
    settings = Settings(fix=fix or {}, bounds=bounds or {}, replicates=replicates, seed=seed)
    classes = _classes(sample_size, folded, mask_classes, lump)
    design = Design.equal(
        classes.pooled(), 50 * loci if sites is None else sites, loci, by_locus=True
    )
    truths = _truths(("beta" if loci == 1 else "xi-beta") if model is None else model, values or {})
    rivals = Hypotheses.of(null, alternative, classes, settings, growth=growth)
    with parallel.workers(jobs, scheduler):
        contest = Contest.between(rivals, design, tail_from, seed)
        rejected = _rejected(contest, truths, level, settings).mean(axis=1).T.tolist()
    return Power(
        null=[x.label for x in rivals.nulls],
        alternative=[x.label for x in rivals.alternatives],
        sample_size=sample_size,
        folded=folded,
        sites=design.sites,
        loci=loci,
        model=truths.family.name,
        varied=truths.varied,
        truths=truths.values,
        level=level,
        replicates=replicates,
        likelihood_ratio=rejected[0],
        singleton_tail=rejected[1] if contest.tail else None,
        provenance=call.record([], seed),
    )


def _classes(sample_size: int, folded: bool, masked: Sequence[int], lump: int | None) -> Classes:
    coalescents.check_sample_size(sample_size, coalescents.LambdaCoalescent.largest_sample)
    blank = Spectrum.of(np.ones(sample_size - 1), sample_size)
    classes = Classes.of(masking(blank.fold() if folded else blank, masked), lump)
    if len(classes) < 2:
        raise InputError("a test needs two classes or more to compare.")
    return classes


def _truths(model: Any, values: Mapping[str, Any]) -> _Truths:
    name, entry = catalogue.find(model)
    usual = {p.name: p.truths for p in entry.parameters if p.truths}
    lists = {key: np.ravel(x).astype(float).tolist() for key, x in {**usual, **values}.items()}
    varied = [key for key, x in lists.items() if len(x) != 1]
    if len(varied) > 1 or not all(lists.values()):
        raise InputError("only one of the truth's parameters can have several values.")
    truths = [dict(zip(lists, x)) for x in it.product(*lists.values())]
    for truth in map(dict, truths):
        check_range(MISORIENTATION.name, truth.pop(MISORIENTATION.name, 0), 0, 1)
        coalescents.check_coalescent(catalogue.build(entry.make, truth))
    return _Truths(Family(name, entry.make, Space([])), next(iter(varied), None), truths)


def _rejected(contest: Contest, truths: _Truths, level: float, settings: Settings) -> BoolArray:
    """Whether [truth, replicate, test] rejects the null.

    `compare` simulates at each data set's own fitted nulls. Here a few data sets stand for all.
    Each of the others borrows the distribution of the one whose fitted spectrum is nearest to its
    own, shifted by the difference between those two spectra's statistics.
    """
    check_range("level", level, 0.005, 0.5)
    seed, count = settings.seed, max(_NULL_REPLICATES, round(10 / level))
    studies = [(truths.family, values) for values in truths.values]
    found = contest.simulate(studies, settings.replicates, [seed, 5], "Simulating studies")
    statistics, spectra = map(np.concatenate, found)
    rng, p_values = np.random.default_rng([seed, 6]), np.where(statistics > 0, 0.0, 1.0)
    positive = np.flatnonzero((statistics > 0).any(axis=1))
    for null, fits in contest.fitted_nulls(spectra[positive, None]) if len(positive) else []:
        if not (is_open := (p_values[positive] <= level).any(axis=1)).any():
            break
        rows, points = positive[is_open], fits[is_open]
        shares, family = null.shares(points), null.family
        centres = contest.statistics(contest.design.sites * shares[:, None])
        few = rng.permutation(len(rows))[:_MOST_NULLS]
        nearest = few[(np.sqrt(shares) @ np.sqrt(shares[few]).T).argmax(axis=1)]
        used = np.unique(nearest)
        nulls = [(family, family.space.values(point)) for point in points[used]]
        for i, simulated in zip(
            used, contest.simulate(nulls, count, [seed], "Testing the null")[0]
        ):
            near, shifts = rows[nearest == i], centres[nearest == i] - centres[i]
            borrowed = hypotheses.p_values(statistics[near], simulated[:, None] + shifts)
            p_values[near] = np.maximum(p_values[near], borrowed)
    return (p_values <= level).reshape(found[0].shape)
