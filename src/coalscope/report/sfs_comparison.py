"""An sfs comparison or power curve in words."""

import re

from coalscope.core.text import joined, rounded
from coalscope.report import account
from coalscope.report.account import Account, Table, amount
from coalscope.report.citations import BIRKNER_BLATH, KOSKELA
from coalscope.report.sfs import ASSUMED, handling, in_full
from coalscope.sfs import Comparison, Power
from coalscope.sfs.results.pair_tests import PairTest

_ENOUGH_POWER = 0.8
_ASSUMED_BY_PAIRS = (
    "The test assumes unrelated samples of one date, from one population that receives no "
    "migrants, and sites that were not chosen by their frequency."
)


def describe(found: Comparison | Power) -> Account:
    return _comparison(found) if isinstance(found, Comparison) else _power(found)


def _in_full(labels: list[str]) -> str:
    smooth = "Kingman's coalescent with any smooth history of sizes"
    return joined(smooth if label == "smooth" else in_full([label]) for label in labels)


def _test(found: Comparison | Power) -> str:
    tail = (
        f" A second test used the mean shares of singletons and of the tail over loci ({KOSKELA})."
    )
    return (
        f"The null hypothesis held {_in_full(found.null)}. The alternative held "
        f"{_in_full(found.alternative)}. The statistic was the ratio of the two sides' highest "
        f"composite likelihoods, following {BIRKNER_BLATH}.{tail * bool(found.singleton_tail)}"
    )


def _comparison_tables(found: Comparison) -> list[Table]:
    best = found.models[0]
    outcomes = [
        (name, f"of {null}", rounded(statistic), f"{p_value:.2g}")
        for name, null, statistic, p_value in found.tests()
    ]
    models = [
        (
            x.label,
            ", ".join(f"{name} {amount(x.parameters[name])}" for name in x.free),
            "alternative" if x.label in found.alternative else "null",
            f"{best.log_likelihood - x.log_likelihood:z,.1f}".replace("-", "\N{MINUS SIGN}"),
        )
        for x in found.models
    ]
    return [
        Table("Tests", ("test", "statistic", "p"), outcomes),
        Table(
            "Models of the spectrum, best first", ("model", "side", "log-likelihood behind"), models
        ),
    ]


def _on_pairs(pairs: PairTest) -> list[str]:
    return [
        f"To test for multiple mergers ({BIRKNER_BLATH}), we used {pairs.describe()}, classed by "
        "how many of 12 genomes carry each allele and both, without using phase. "
        "The null held Kingman's coalescent with any history of sizes, "
        "any recombination, uneven mutation, wrong ancestral alleles and errors of calling. The "
        "statistic was a weighted count of pairs whose mean is not positive under that null. Its "
        "weights were chosen on other parts of the genome than those they were applied to, and its "
        f"standard error came from {pairs.stretches} sets of blocks. A second such test had as its "
        f"null the four-fold Beta coalescent with alpha = {pairs.rival_alpha:g}, whose mean effect "
        f"is about the least that alpha = {pairs.stated_alpha:g} leaves on one genome."
    ]


def _on_spectrum(found: Comparison) -> list[str]:
    return [
        _test(found),
        f"Null distributions came from {len(found.test.simulated):,} data sets simulated under "
        "each fitted model of the null, and we report the largest p-value. The best model's fit "
        f"was tested by its deviance, against {len(found.goodness_of_fit.simulated)} refits.",
    ]


def _comparison(found: Comparison) -> Account:
    answer, *rest = re.split(r"(?<=\.) (?=[A-Z])", found.verdict, maxsplit=1)
    held = {k: p.estimate for x in found.models for k, p in x.parameters.items() if p.fixed}
    methods = [
        f"We compared coalescent models on {found.data}.",
        *handling(found.models[0]),
        *(_on_pairs(found.pairs) if found.pairs else _on_spectrum(found)),
        *account.holding(held),
        account.version(found.provenance),
    ]
    fitted = f"{len(found.models)} models, fitted to {found.data}"
    return Account(
        subject="Changing size or multiple mergers",
        answer=answer,
        details=rest,
        basis=f"From {found.pairs.describe() if found.pairs else fitted}.",
        tables=_comparison_tables(found),
        doubts=found.doubts(),
        assumptions=_ASSUMED_BY_PAIRS if found.pairs else ASSUMED,
        methods=" ".join(methods),
    )


def _planning(found: Power) -> list[str]:
    truth = in_full([found.model])
    truth += f" at each of {len(found.truths)} values of {found.varied}" * bool(found.varied)
    form, level = "folded" if found.folded else "unfolded", f"the {100 * found.level:g}% level"
    if found.genomes:
        return [
            f"We computed the power at {level} of the test on {form} pairs of linked sites, for "
            f"{found.study}, under {truth}. The expected counts came from two-locus theory, and "
            "their noise from a genome simulated with msprime. Power was averaged over "
            f"{found.replicates:,} histories of large families, which all chromosomes shared."
        ]
    return [
        f"We simulated {found.replicates:,} studies of {found.study}, with {form} spectra, under "
        f"{truth}, and tested each at {level}.",
        _test(found),
        *account.holding(found.provenance.options.get("fix") or {}),
        "Null distributions were simulated at the fits to a subset of the studies, and each other "
        "study used that of the nearest.",
    ]


def _power(found: Power) -> Account:
    main = f"{max(found.genomes.megabases):g} Mb" if found.genomes else "likelihood ratio"
    powers, study = found.tests[main], f"{main} of " * bool(found.genomes) + found.study
    truths = [", ".join(f"{k} {x:g}" for k, x in truth.items()) for truth in found.truths]
    best = powers.index(max(powers))
    at = f", at {truths[best]}" * bool(truths[best])
    enough = [
        f"{truth[found.varied]:g}"
        for truth, x in zip(found.truths, powers)
        if found.varied and x >= _ENOUGH_POWER
    ]
    detail = f"It reaches {_ENOUGH_POWER:.0%} " + (
        f"where {found.varied} is {joined(enough)}." if enough else "at none of the values tried."
    )
    rows = [
        (truth or found.model, "", *(f"{x:.0%}" for x in shares))
        for truth, *shares in zip(truths, *found.tests.values())
    ]
    test = "pairs of linked sites" if found.genomes else "the likelihood ratio"
    return Account(
        subject="What a study of multiple mergers could detect",
        answer=f"With {study}, the chance of rejecting the null is "
        f"{'at best ' * (len(powers) > 1)}{powers[best]:.0%}{at}.",
        details=[detail] * (len(powers) > 1),
        basis=f"By {test}, if the truth is {found.model} and the null is {joined(found.null)}.",
        tables=[Table("Power", ("truth", *found.tests), rows)],
        doubts=found.doubts(),
        assumptions="These chances hold if the truth is the model simulated, and the study is "
        "analysed with the same options.",
        methods=" ".join([*_planning(found), account.version(found.provenance)]),
    )
