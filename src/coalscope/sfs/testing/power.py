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
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.results.comparisons import ANY_HISTORY, LEVEL
from coalscope.sfs.results.powers import Genomes, Power
from coalscope.sfs.testing import hypotheses, planning
from coalscope.sfs.testing.hypotheses import Contest, Hypotheses
from coalscope.sfs.testing.planning import Study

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
    megabases: float | Sequence[float] | None = None,
    diversity: float | None = None,
    recombination: float | None = None,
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
    """How often `compare` would reject its null, in a study of genomes or of a bare spectrum.

    Args:
        sample_size: Genomes, two to a diploid.
        megabases: The length of genome that is called, or several lengths. This plans for the test
            on pairs of linked sites, in unphased diploids, and needs msprime.
        diversity: With `megabases`: pi, per base; by default 0.001.
        recombination: With `megabases`: rho, or 4 Ne r, per base; by default equal to pi.
        sites: For a spectrum: its variable sites over all `loci`; by default 50 to a locus.
        loci: For a spectrum: its unlinked loci.
        model: The truth; by default the Beta coalescent, four-fold unless there is one locus.
        values: The truth's parameters. One may be a list; by default it is a range of alpha.
        null: For a spectrum, as in `compare`.
        alternative: Likewise.
        growth: Likewise.
        folded: Whether ancestral alleles are unknown.
        lump: For a spectrum, as in `fit`.
        mask_classes: Likewise.
        tail_from: For a spectrum, as in `compare`.
        level: That of the tests.
        fix: For a spectrum: parameters of the hypotheses that are held at these values.
        bounds: For a spectrum: their limits.
        replicates: Studies, or histories of large families, under each truth.
        seed: For the simulations.
        jobs: Cores to use; by default all that are allowed.
        scheduler: A Dask scheduler to use in their place.

    Returns:
        The `Power` of each test, under each truth.

    Examples:
        >>> found = sfs.power(sample_size=20, null="kingman", values={"alpha": 1}, replicates=50)
        >>> found.truths
        [{'alpha': 1.0}]
    """
    call = provenance.Call.of("sfs.power", locals(), by_name=["model", "null", "alternative"])
    settings = Settings(fix=fix or {}, bounds=bounds or {}, replicates=replicates, seed=seed)
    check_range("level", level, 0.005, 0.5)
    usual = "beta" if loci == 1 and megabases is None else "xi-beta"
    truths = _truths(usual if model is None else model, values or {})
    with parallel.workers(jobs, scheduler):
        if megabases is not None:
            of_spectrum = sites, loci - 1, null, alternative, growth, lump, tail_from, fix, bounds
            if any(of_spectrum) or len(mask_classes):
                cause = "--megabases plans for pairs of sites, which take no options of a spectrum."
                raise InputError(cause, "Leave out --sites, --loci, --null and the like.")
            pi = 0.001 if diversity is None else diversity
            rho = pi if recombination is None else recombination
            study = Study(people=sample_size // 2, diversity=pi, recombination=rho, folded=folded)
            found = _of_genomes(study, np.ravel(megabases).tolist(), truths, level, settings)
        elif diversity is not None or recombination is not None:
            raise InputError(
                "--diversity and --recombination describe a genome.", "Give --megabases."
            )
        else:
            classes = _classes(sample_size, folded, mask_classes, lump)
            count = 50 * loci if sites is None else sites
            design = Design.equal(classes.pooled(), count, loci, by_locus=True)
            rivals = Hypotheses.of(null, alternative, classes, settings, growth=growth)
            found = _of_spectra(rivals, design, tail_from, truths, level, settings)
    return Power(
        **found,
        sample_size=sample_size,
        folded=folded,
        loci=loci,
        model=truths.family.name,
        varied=truths.varied,
        truths=truths.values,
        level=level,
        replicates=replicates,
        provenance=call.record([], seed),
    )


def _of_genomes(
    study: Study, megabases: list[float], truths: _Truths, level: float, settings: Settings
) -> dict[str, Any]:
    check_range("the number of lengths", len(megabases), 1, 12)
    for length in megabases:
        check_range("--megabases", length, 2, 1e5)
    models = [truths.family.at(values) for values in truths.values]
    if not all(isinstance(x, Tractable) for x in models):
        raise InputError("this model has no formula for its rates.", "Plan with another --model.")
    pilot = study.pilot(settings.seed)

    def under(model: Tractable) -> list[float]:
        rng = np.random.default_rng([settings.seed, 7])
        return planning.powers(study, pilot, model, megabases, level, settings.replicates, rng)

    found = parallel.map(under, models, label="Planning", threads=True)
    genomes = Genomes(
        megabases=megabases,
        diversity=study.diversity,
        recombination=study.recombination,
        powers=np.round(found, 3).T.tolist(),
    )
    return {
        "null": [ANY_HISTORY],
        "alternative": ["multiple mergers"],
        "sites": 0,
        "genomes": genomes,
    }


def _of_spectra(
    rivals: Hypotheses,
    design: Design,
    tail_from: int | None,
    truths: _Truths,
    level: float,
    settings: Settings,
) -> dict[str, Any]:
    contest = Contest.between(rivals, design, tail_from, settings.seed)
    rejected = _rejected(contest, truths, level, settings).mean(axis=1).T.tolist()
    return {
        "null": [x.label for x in rivals.nulls],
        "alternative": [x.label for x in rivals.alternatives],
        "sites": design.sites,
        "likelihood_ratio": rejected[0],
        "singleton_tail": rejected[1] if contest.tail else None,
    }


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
