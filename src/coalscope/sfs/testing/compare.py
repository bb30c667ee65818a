"""`sfs compare`: changing size, or multiple mergers?"""

import logging
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from coalscope.core import provenance
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import listing
from coalscope.inference.engine import Settings
from coalscope.inference.results import given
from coalscope.sfs.fitting.fit import Data, Options, fitted, split
from coalscope.sfs.fitting.interpolation import Surface
from coalscope.sfs.results import LEVEL, Comparison, Result, TailTest, Test
from coalscope.sfs.testing import hypotheses
from coalscope.sfs.testing.hypotheses import Contest

log = logging.getLogger(__name__)

_FIT_LEVEL = 0.01
_ROUGH = 40  # replicates that only choose where to test


def compare(
    spectrum: Any,
    *,
    null: Any = None,
    alternative: Any = None,
    growth: bool = False,
    tail_from: int | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Rank models by their fit to a spectrum, and test one hypothesis against another.

    Each is a model or a list of them. The `null` is by default Kingman's coalescent with growth,
    two epochs or three; the `alternative` is the Beta and Dirac coalescents and their four-fold
    forms, which with `growth` grow too. `tail_from` is the singleton-tail test's first tail class.
    The other keywords are those of `fit`; the models have no intervals unless you ask.
    """
    reading, fitting = split(options)
    data = Data(spectrum, **reading)
    settings = Settings(**{"starts": 1, "intervals": "none", **fitting})  # type: ignore[arg-type]
    nulls, others = hypotheses.hypotheses(null, alternative, data.classes, settings, growth=growth)
    chosen: dict[str, Any] = {
        "null": named(null),
        "alternative": named(alternative),
        "growth": growth,
    }
    chosen |= {"tail_from": tail_from, **options}
    record = provenance.record("sfs.compare", [spectrum], chosen, settings.seed)
    with settings.workers():
        between = Contest.between(
            nulls, others, data.design, data.classes, tail_from, settings.seed
        )
        surfaces = between.nulls + between.alternatives
        fits = [fitted(data, x.family, replace(settings, start={}), record) for x in surfaces]
        order = sorted(
            range(len(fits)), key=lambda i: 0.01 * len(fits[i].free) - fits[i].log_likelihood
        )
        counts = between.design.observed(data.spectrum)
        test, tail = _tests(between, counts, settings)
        goodness = _goodness_of_fit(between, surfaces[order[0]], counts, settings)
    best, warnings = fits[order[0]], data.warnings
    if goodness.p_value <= _FIT_LEVEL:
        warnings.append(
            f"Even the best model, {best.label}, does not fit (p = {goodness.p_value:.2g}), so the "
            "test chooses between wrong models. Suspect structure, selection, errors in the calls, "
            "or loci that are not independent."
        )
    for warning in warnings:
        log.warning(warning)
    return Comparison(
        null=[x.label for x in nulls],
        alternative=[x.label for x in others],
        p_value=test.p_value,
        verdict=_verdict(between, fits, test, goodness),
        models=[fits[i] for i in order],
        test=test,
        goodness_of_fit=goodness,
        singleton_tail=tail,
        data=data.describe(),
        sample_size=best.sample_size,
        folded=best.folded,
        sites=best.sites,
        loci=best.loci,
        warnings=warnings,
        provenance=record,
    )


def named(models: Any) -> str | None:
    if isinstance(models, list | tuple):
        return ",".join(str(given(model)) for model in models)
    return given(models)


def _tests(
    between: Contest, counts: FloatArray, settings: Settings
) -> tuple[Test, TailTest | None]:
    fits = between.fitted_nulls(counts[None])
    nulls = [(x.family, x.family.space.values(points[0])) for x, points in fits]
    observed = between.statistics(counts[None])[0]
    simulated = between.null_distributions(nulls, settings.replicates, settings.seed)
    p_values = between.guarded(hypotheses.p_values(observed, simulated).max(axis=0))

    def outcome(test: int) -> dict[str, Any]:
        worst = (simulated[..., test] >= observed[test]).sum(axis=1).argmax()
        return {
            "statistic": float(observed[test]),
            "p_value": float(p_values[test]),
            "under": nulls[worst][0].label,
            "simulated": simulated[worst, :, test].round(3).tolist(),
        }

    if between.tail is None:
        return Test(**outcome(0)), None
    singletons, tail = between.tail.summaries(counts[None])[0].tolist()
    return Test(**outcome(0)), TailTest(
        **outcome(1),
        tail_from=between.tail.tail_from,
        singletons=singletons,
        tail=tail,
        clouds=between.tail.likeliest(counts),
    )


def _goodness_of_fit(
    between: Contest, best: Surface, counts: FloatArray, settings: Settings
) -> Test:
    """A model fits if its deviance is ordinary at any value of its parameters.

    Epochs fit a few genealogies' long branches as a history with little noise, and the root's two
    as misorientation. So before they are rejected, other histories without it are tried.
    """
    total = counts.sum(axis=0)[None]

    def test(surface: Surface, held: tuple[int, float] | None, count: int) -> Test:
        family, (heights, points) = surface.family, surface.peaks(total, held)
        values = family.space.values(points[0])
        rng = np.random.default_rng([settings.seed, 4])
        data = between.design.under(family, values, count, rng).sum(axis=1)
        simulated = -2 * surface.peaks(data, held, points.repeat(count, 0)).heights
        return Test(
            statistic=float(-2 * heights[0]),
            p_value=float(hypotheses.p_values(-2 * heights, simulated[:, None])[0]),
            under=family.label,
            simulated=simulated.round(3).tolist(),
        )

    def surprise(trial: tuple[Surface, tuple[int, float]]) -> float:
        rough = test(*trial, _ROUGH)
        return rough.statistic / (np.quantile(rough.simulated, 0.9) + 1)

    own, space = test(best, None, settings.replicates), best.family.space
    if own.p_value > LEVEL or not best.family.has_epochs:
        return own
    trusting = space.starting_at({"misorientation": 0}, fixed=True)
    trials = [
        (surface, (i, x))
        for surface in (best, Surface(replace(best.family, space=trusting), between.design.classes))
        for i, p in enumerate(surface.family.space.free)
        if p.name in ("middle_drift", "ancient_size")
        for x in np.linspace(*p.coordinate_bounds, 9).tolist()
    ]
    others = [test(*trial, settings.replicates) for trial in sorted(trials, key=surprise)[:1]]
    return max([own, *others], key=lambda x: x.p_value)


def _verdict(between: Contest, fits: list[Result], test: Test, goodness: Test) -> str:
    names = [x.family.name for x in between.nulls]
    rival = max(fits[len(names) :], key=lambda x: x.log_likelihood)
    is_usual = set(names) == set(hypotheses.CHANGING_SIZE)
    null = "changing size" if is_usual else listing(x.family.label for x in between.nulls)
    if test.p_value > LEVEL:
        verdict = f"These data do not reject {null} (p = {test.p_value:.2g})."
        verdict += " That does not rule out multiple mergers: see `sfs power`." * is_usual
    else:
        verdict = f"These data reject {null} in favour of {rival.label} (p = {test.p_value:.2g})."
        if (
            set(names) <= set(hypotheses.CHANGING_SIZE)
            and rival.model not in hypotheses.CHANGING_SIZE
        ):
            rest = "Structure and selection" if is_usual else "Other sizes, structure and selection"
            verdict += f" {rest} can imitate multiple mergers too."
    fits_well = "fits" if goodness.p_value > _FIT_LEVEL else "does not fit"
    return f"{verdict} The best model, {goodness.under}, {fits_well} (p = {goodness.p_value:.2g})."
