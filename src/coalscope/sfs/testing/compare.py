"""`sfs compare`: changing size, or multiple mergers?"""

import logging
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from coalscope.core import provenance
from coalscope.core.arguments import checked
from coalscope.core.errors import listing
from coalscope.inference import goodness
from coalscope.inference.engine import Settings
from coalscope.inference.simulated import monte_carlo
from coalscope.sfs.fitting.data import Data, Options, split
from coalscope.sfs.fitting.fit import Job
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models.catalogue import CHANGING_SIZE
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.results.comparisons import (
    ANY_HISTORY,
    LEVEL,
    NO_EVIDENCE,
    Comparison,
    Outcome,
    TailTest,
    Test,
)
from coalscope.sfs.results.fits import Result
from coalscope.sfs.testing import hypotheses, linked, smooth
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
    """Test changing size against multiple mergers, and rank models by their fit to the spectrum.

    Stats from genotypes are tested by their pairs of linked sites, against every history of sizes.
    A bare spectrum is tested against a smooth history, which it can seldom reject.

    Args:
        spectrum: Stats, a spectrum, a file of either, or the counts in classes 1..n-1.
        null: A model or a list of them, to be tested on the spectrum alone. "smooth" is any smooth
            history of sizes, and "kingman" has exponential growth.
        alternative: Likewise; by default the Beta and Dirac coalescents and their four-fold forms.
        growth: Whether the alternative's models grow too.
        tail_from: The first class of the tail in the singleton-tail test, which is made on several
            loci against a `null` without epochs.
        **options: Those of `fit`, which describes `folded`, `sample_size`, `format`, `rows`,
            `population`, `loci`, `lump` and `mask_classes`. The models have no intervals unless
            you ask.

    Returns:
        The `Comparison`, with its `conclusion` and `p_value`.

    Examples:
        >>> found = sfs.compare([60, 21, 12, 8, 5, 4, 3], sample_size=8, replicates=50)
        >>> found.conclusion
        'undecided'
    """
    call = provenance.Call.of("sfs.compare", locals(), by_name=_MODELS, without=["spectrum"])
    reading, fitting = split(options)
    data = Data(spectrum, **reading)
    data.require_linkage()
    data.require_one_date()
    settings = Settings(**{"starts": 1, "intervals": "none", **fitting})
    rivals = Hypotheses.of(null, alternative, data.classes, settings, growth=growth)
    rivals.check_tail(tail_from, data.design)
    record = call.record([spectrum], settings.seed)
    pairs = "a --null was chosen" if null is not None else data.pairs()
    tests: dict[str, Any]
    with settings.workers():
        models, fit_test = _ranked(rivals, data, settings, record)
        if isinstance(pairs, str):
            tests = _on_spectrum(rivals, data, tail_from, settings) | {"why_no_pairs": pairs}
            doubts = _doubts(fit_test, tests["test"], rivals)
            outcome = _outcome(rivals, models, tests["test"], is_misfit=bool(doubts))
        else:
            found, doubts = linked.test(pairs, data), []
            test = Test(statistic=found.statistic, p_value=found.p_value, under=ANY_HISTORY)
            tests = {"null": [ANY_HISTORY], "test": test, "pairs": found}
            outcome = linked.outcome(found, folded=pairs.folded)
    for warning in (warnings := data.warnings + doubts):
        log.warning(warning)
    return Comparison(
        alternative=[x.label for x in rivals.alternatives],
        **outcome._asdict(),
        **tests,
        models=models,
        goodness_of_fit=fit_test,
        data=models[0].data,
        sample_size=models[0].sample_size,
        folded=models[0].folded,
        sites=models[0].sites,
        loci=models[0].loci,
        warnings=warnings,
        provenance=record,
    )


def _ranked(
    rivals: Hypotheses, data: Data, settings: Settings, record: provenance.Provenance
) -> tuple[list[Result], Test]:
    """The models' fits, best first, and the test of the best one's fit."""
    families = [x for x in rivals.nulls + rivals.alternatives if x.name != smooth.NAME]
    problems = [FixedS.of(x, data, settings.seed) for x in families]
    done = [Job(x, data, replace(settings, start={}), record, Clock()).run() for x in problems]
    # Of two models that fit equally well, the smaller comes first.
    done.sort(key=lambda x: 0.01 * len(x[0].free) - x[0].log_likelihood)
    best, test = done[0]
    simulated = test.simulated.round(3).tolist()
    stored = Test(
        statistic=test.deviance, p_value=test.p_value, under=best.label, simulated=simulated
    )
    return [fit for fit, _ in done], stored


def _on_spectrum(
    rivals: Hypotheses, data: Data, tail_from: int | None, settings: Settings
) -> dict[str, Any]:
    """The fields of a `Comparison` that hold the tests on single sites."""
    contest = Contest.between(rivals, data.design, tail_from, settings.seed)
    counts = contest.design.observed(data.spectrum)
    fits = contest.fitted_nulls(counts[None])
    nulls = [(x.family, x.family.space.values(points[0])) for x, points in fits]
    observed = contest.statistics(counts[None])[0]
    simulated, _ = contest.simulate(nulls, settings.replicates, [settings.seed], "Testing the null")
    by_null = simulated.swapaxes(0, 1)
    p_values = hypotheses.p_values(observed, by_null).max(axis=0)
    worst = monte_carlo.p_values(observed, by_null).argmax(axis=0)

    def outcome(test: int) -> dict[str, Any]:
        return {
            "statistic": float(observed[test]),
            "p_value": float(p_values[test]),
            "under": nulls[worst[test]][0].label,
            "simulated": simulated[worst[test], :, test].round(3).tolist(),
        }

    found: dict[str, Any] = {"null": [x.label for x in rivals.nulls], "test": Test(**outcome(0))}
    for null, points in fits:
        if isinstance(null, smooth.Smooth):
            classes, sites = contest.design.classes, counts.sum() * null.shares(points)[0]
            widths = classes.add_up(np.ones(len(classes.group)))
            found["smooth"] = (sites / widths).tolist()
    if tail := contest.tail:
        singletons, share = tail.summaries(counts[None])[0].tolist()
        facts: dict[str, Any] = {"singletons": singletons, "tail": share}
        found["singleton_tail"] = TailTest(
            **outcome(1), **facts, tail_from=tail.tail_from, clouds=tail.likeliest(counts)
        )
    return found


def _doubts(fit_test: Test, test: Test, rivals: Hypotheses) -> list[str]:
    if fit_test.p_value >= goodness.POOR or (rivals.is_smooth and test.statistic <= NO_EVIDENCE):
        return []
    return [
        f"Even the best model, {fit_test.under}, does not fit (p = {fit_test.p_value:.2g}), so the "
        "test chooses between wrong models. Suspect structure, selection, errors in the calls, "
        "or loci that are not independent."
    ]


def _outcome(rivals: Hypotheses, models: list[Result], test: Test, *, is_misfit: bool) -> Outcome:
    """A spectrum can reject every history of sizes, but it can never rule out multiple mergers."""
    labels, p_value = [x.label for x in rivals.alternatives], f"(p = {test.p_value:.2g})"
    rival = next((x for x in models if x.label in labels), None)
    is_sizes = all(x.name in (*CHANGING_SIZE, smooth.NAME) for x in rivals.nulls)
    is_usual = is_sizes and rival is not None and rival.model not in CHANGING_SIZE
    null = (
        "changing size" if is_usual and rivals.is_smooth else listing(x.label for x in rivals.nulls)
    )
    if test.p_value > LEVEL:
        verdict = f"This spectrum does not reject {null} {p_value}." + is_usual * (
            " Nor can it rule out multiple mergers, since some history of sizes imitates almost "
            "any spectrum. Pairs of linked sites can decide."
        )
        verdict += is_misfit * " But even the best model does not fit."
        return Outcome(test.p_value, "undecided", verdict)
    favoured = rival.label if rival else labels[0]
    verdict = f"This spectrum rejects {null} in favour of {favoured} {p_value}."
    if is_misfit:
        return Outcome(test.p_value, "undecided", f"{verdict} But that model does not fit either.")
    if is_usual and rivals.is_smooth:
        verdict += " Structure and selection can imitate multiple mergers too."
        return Outcome(test.p_value, "multiple-mergers", verdict)
    verdict += is_usual * " Other histories of size, structure and selection could explain it too."
    return Outcome(test.p_value, "undecided", verdict)
