"""`sfs compare`: changing size, or multiple mergers?"""

import logging
from dataclasses import replace
from typing import Any, Unpack

from coalscope.core import provenance
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import listing
from coalscope.inference import goodness
from coalscope.inference.engine import Settings
from coalscope.inference.simulated import monte_carlo
from coalscope.sfs.fitting.data import Data, Options, split
from coalscope.sfs.fitting.fit import Job
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models.catalogue import CHANGING_SIZE
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.results.comparisons import LEVEL, Comparison, TailTest, Test
from coalscope.sfs.results.fits import Result
from coalscope.sfs.testing import hypotheses
from coalscope.sfs.testing.hypotheses import Contest, Hypotheses

log = logging.getLogger(__name__)

_MODELS = "null", "alternative"


@checked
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
    call = provenance.Call.of("sfs.compare", locals(), by_name=_MODELS, without=["spectrum"])
    reading, fitting = split(options)
    data = Data(spectrum, **reading)
    data.require_linkage()
    settings = Settings(**{"starts": 1, "intervals": "none", **fitting})
    rivals = Hypotheses.of(null, alternative, data.classes, settings, growth=growth)
    record, seed = call.record([spectrum], settings.seed), settings.seed
    with settings.workers():
        contest = Contest.between(rivals, data.design, tail_from, seed)
        problems = [FixedS.of(x, data, seed) for x in rivals.nulls + rivals.alternatives]
        done = [Job(x, data, replace(settings, start={}), record, Clock()).run() for x in problems]
        test, tail = _tests(contest, contest.design.observed(data.spectrum), settings)
    # Of two models that fit equally well, the smaller comes first.
    ranked = sorted(done, key=lambda x: 0.01 * len(x[0].free) - x[0].log_likelihood)
    fits, best, fit_test = [fit for fit, _ in done], ranked[0][0], _stored(*ranked[0])
    for warning in (warnings := data.warnings + _doubts(fit_test)):
        log.warning(warning)
    return Comparison(
        null=[x.label for x in rivals.nulls],
        alternative=[x.label for x in rivals.alternatives],
        p_value=test.p_value,
        verdict=_verdict(fits[: len(rivals.nulls)], fits[len(rivals.nulls) :], test, fit_test),
        models=[fit for fit, _ in ranked],
        test=test,
        goodness_of_fit=fit_test,
        singleton_tail=tail,
        data=best.data,
        sample_size=best.sample_size,
        folded=best.folded,
        sites=best.sites,
        loci=best.loci,
        warnings=warnings,
        provenance=record,
    )


def _tests(
    contest: Contest, counts: FloatArray, settings: Settings
) -> tuple[Test, TailTest | None]:
    fits = contest.fitted_nulls(counts[None])
    nulls = [(x.family, x.family.space.values(points[0])) for x, points in fits]
    observed = contest.statistics(counts[None])[0]
    simulated, _ = contest.simulate(nulls, settings.replicates, [settings.seed], "Testing the null")
    by_null = simulated.swapaxes(0, 1)
    p_values = contest.guarded(hypotheses.p_values(observed, by_null).max(axis=0))
    worst = monte_carlo.p_values(observed, by_null).argmax(axis=0)

    def outcome(test: int) -> dict[str, Any]:
        return {
            "statistic": float(observed[test]),
            "p_value": float(p_values[test]),
            "under": nulls[worst[test]][0].label,
            "simulated": simulated[worst[test], :, test].round(3).tolist(),
        }

    if (tail := contest.tail) is None:
        return Test(**outcome(0)), None
    singletons, share = tail.summaries(counts[None])[0].tolist()
    return Test(**outcome(0)), TailTest(
        **outcome(1),
        tail_from=tail.tail_from,
        singletons=singletons,
        tail=share,
        clouds=tail.likeliest(counts),
    )


def _stored(fit: Result, test: monte_carlo.FitTest) -> Test:
    simulated = test.simulated.round(3).tolist()
    return Test(statistic=test.deviance, p_value=test.p_value, under=fit.label, simulated=simulated)


def _doubts(fit_test: Test) -> list[str]:
    if fit_test.p_value >= goodness.POOR:
        return []
    return [
        f"Even the best model, {fit_test.under}, does not fit (p = {fit_test.p_value:.2g}), so the "
        "test chooses between wrong models. Suspect structure, selection, errors in the calls, "
        "or loci that are not independent."
    ]


def _verdict(nulls: list[Result], others: list[Result], test: Test, fit_test: Test) -> str:
    names, rival = {x.model for x in nulls}, max(others, key=lambda x: x.log_likelihood)
    is_usual = names == set(CHANGING_SIZE)
    null = "changing size" if is_usual else listing(x.label for x in nulls)
    if test.p_value > LEVEL:
        verdict = f"These data do not reject {null} (p = {test.p_value:.2g})."
        verdict += " That does not rule out multiple mergers: see `sfs power`." * is_usual
    else:
        verdict = f"These data reject {null} in favour of {rival.label} (p = {test.p_value:.2g})."
        if names <= set(CHANGING_SIZE) and rival.model not in CHANGING_SIZE:
            rest = "Structure and selection" if is_usual else "Other sizes, structure and selection"
            verdict += f" {rest} can imitate multiple mergers too."
    fits = "does not fit" if _doubts(fit_test) else "fits"
    return f"{verdict} The best model, {fit_test.under}, {fits} (p = {fit_test.p_value:.2g})."
