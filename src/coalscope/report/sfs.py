"""An sfs fit, comparison or power curve in words."""

from collections.abc import Iterable

from coalscope.core.errors import listing
from coalscope.core.text import joined, rounded
from coalscope.report import account
from coalscope.report.account import Account, Table, amount, side_of
from coalscope.report.citations import BIRKNER_BLATH, KOSKELA
from coalscope.sfs import Comparison, Power, Result
from coalscope.sfs.fitting.design import MOST_SIMULATED_LOCI
from coalscope.sfs.fitting.fit import REPLICATES_OF_LOCI
from coalscope.sfs.models.catalogue import CHANGING_SIZE, EXACT, GROWTH, MISORIENTATION, Described

_ENOUGH_POWER = 0.8
_ASSUMED = (
    "The method assumes one neutral population without structure, unrelated samples, and no "
    "recombination within a locus. Structure and selection can imitate multiple mergers."
)
_MEANINGS = {
    "theta": "scaled mutation rate",
    "time_unit": "one coalescent time unit",
    "last_change": "when the size last changed",
    "first_change": "when the size first changed",
    "population_size": "effective size",
    "height": "expected age of the sample's common ancestor",
}
_LIKELIHOODS = {
    "fixed-s": "The composite likelihood was multinomial, given the number of variable sites.",
    "poisson": "The composite likelihood took the classes as independent Poisson counts.",
    "monte-carlo": "The likelihood was averaged over simulated genealogies.",
    "distance": "The criterion was the squared distance between observed and expected shares.",
}


def describe(found: Result | Comparison | Power) -> Account:
    if isinstance(found, Result):
        return _fit(found)
    return _comparison(found) if isinstance(found, Comparison) else _power(found)


def _in_full(labels: Iterable[str]) -> str:
    def one(label: str) -> str:
        name = label.removesuffix(" with growth")
        words = EXACT[name].words if name in EXACT else f"the model {name}"
        return words + " with exponential growth" * (name != label)

    return joined(map(one, labels))


def _described(result: Result) -> dict[str, Described]:
    own = EXACT[result.model].parameters if result.model in EXACT else ()
    return {p.name: p for p in (*own, GROWTH, MISORIENTATION)}


def _fit(result: Result) -> Account:
    first, *rest = _findings(result) + _size(result) or _theta(result)
    name = _in_full([result.model]).partition(" (")[0]
    usual = 1000 if result.loci == 1 else REPLICATES_OF_LOCI
    replicates = result.provenance.options.get("replicates") or usual
    simulated = f"{replicates:,} simulated data sets"
    if result.loci > MOST_SIMULATED_LOCI and result.model not in CHANGING_SIZE:
        simulated += f", with {MOST_SIMULATED_LOCI} loci standing for all"
    intervals = {
        "simulation": "hold the values that a likelihood-ratio test does not reject, with the test "
        f"calibrated on {simulated}",
        "bootstrap": f"come from refits to {simulated}",
    }
    methods = [
        f"We fitted {_in_full([result.label])} to {result.data}, following {BIRKNER_BLATH}.",
        *_handling(result),
        *_clock(result),
        _LIKELIHOODS[result.likelihood],
        account.fitting(result, intervals, is_climbed=result.likelihood in ("fixed-s", "poisson")),
    ]
    return Account(
        subject="Reproduction and growth, from the frequency spectrum",
        answer=f"Under {name}, {first}.",
        details=[f"{text[0].upper()}{text[1:]}." for text in rest] + _real_time(result),
        basis=account.basis(result),
        meanings=_MEANINGS | {name: p.meaning for name, p in _described(result).items()},
        doubts=result.doubts(),
        assumptions=_ASSUMED,
        methods=" ".join(methods),
    )


def _findings(result: Result) -> list[str]:
    own, found = result.parameters, []
    no_skew = {name: p.no_skew for name, p in _described(result).items() if p.no_skew is not None}
    for name, p in own.items():
        if name in no_skew:
            verdicts = {None: "", 0: "the data do not show skewed reproduction: "}
            verdict = verdicts.get(side_of(p, no_skew[name]), "reproduction is skewed: ")
            found.append(f"{verdict}{name} is {amount(p)}, where {no_skew[name]} is no skew")
        elif name == "growth":
            verdicts = {None: "", 0: "the data do not show growth: "}
            verdict = verdicts.get(side_of(p, 0), "the population has grown: ")
            found.append(f"{verdict}the rate of growth is {amount(p, p.unit)}")
        elif name == "time" and result.model in CHANGING_SIZE:
            size = amount(own.get("middle_size") or own["ancient_size"], "times today's")
            found.append(f"the size was {size} until {amount(p, 'coalescent units ago')}")
        elif name == "ancient_size" and result.model == "three-epoch":
            found.append(f"before that epoch it was {amount(p, p.unit)}")
        elif name != "misorientation" and result.model not in CHANGING_SIZE:
            found.append(f"{name} is {amount(p, p.unit)}")
    return found


def _size(result: Result) -> list[str]:
    size = result.derived.get("population_size")
    unit = size.unit.removesuffix(", today") if size else ""
    return [f"the population's size today is {amount(size, unit)}"] if size else []


def _theta(result: Result) -> list[str]:
    theta = result.derived.get("theta")
    return [f"theta is {amount(theta, theta.unit)}" if theta else "there is nothing to estimate"]


def _clock(result: Result) -> list[str]:
    given = result.provenance.options
    if not given.get("mutation_rate"):
        return []
    years = given.get("generation_time")
    parts = [
        f"a mutation rate of {given['mutation_rate']:g} per base and generation",
        f"{given['callable_length']:,.0f} callable bases",
        *([f"a generation time of {years:g} years"] if years else []),
    ]
    share = f" The spectrum held the sites of {result.callable_share:.0%} of those bases."
    return [f"Real times assume {joined(parts)}." + share * (result.callable_share < 0.995)]


def _real_time(result: Result) -> list[str]:
    unit = "_years" * ("height_years" in result.derived)
    events = {
        "last_change": "The size last changed",
        "height": "A locus's common ancestor lived, on average,",
    }
    return [
        f"{event} {amount(found, found.unit + ' ago')}."
        for name, event in events.items()
        if (found := result.derived.get(name + unit))
    ]


def _handling(result: Result) -> list[str]:
    sentences, masked = account.quality_check(result), [str(i) for i in result.masked_classes]
    if population := result.provenance.options.get("population"):
        sentences.append(f"The spectrum was that of {population}.")
    counted = result.stats_provenance.options if result.stats_provenance else {}
    if not result.folded and (outgroup := counted.get("outgroup")):
        sentences.append(f"Ancestral alleles came from {listing(outgroup, 4)}.")
    if masked:
        which = joined(masked) if len(masked) < 8 else f"{len(masked)} in all"
        sentences.append(f"Some classes were left out: {which}.")
    if lump := result.provenance.options.get("lump"):
        sentences.append(f"Classes from {lump} up were added together.")
    if "misorientation" in result.free:
        sentences.append("A fitted share of sites was allowed to have the wrong ancestral allele.")
    return sentences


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
    tests = [
        ("likelihood ratio", found.test),
        ("singleton-tail", found.singleton_tail),
        ("fit of the best model", found.goodness_of_fit),
    ]
    outcomes = [
        (name, f"simulated under {x.under}", rounded(x.shown), f"{x.p_value:.2g}")
        for name, x in tests
        if x
    ]
    models = [
        (
            x.label,
            ", ".join(f"{name} {amount(x.parameters[name])}" for name in x.free),
            "null" if x.label in found.null else "alternative",
            f"{best.log_likelihood - x.log_likelihood:z,.1f}".replace("-", "\N{MINUS SIGN}"),
        )
        for x in found.models
    ]
    return [
        Table("Tests", ("test", "statistic", "p"), outcomes),
        Table("Models, best first", ("model", "side", "log-likelihood behind"), models),
    ]


def _comparison(found: Comparison) -> Account:
    answer, _, rest = found.verdict.partition("). ")
    held = {k: p.estimate for x in found.models for k, p in x.parameters.items() if p.fixed}
    methods = [
        f"We compared coalescent models on {found.data}.",
        *_handling(found.models[0]),
        _test(found),
        *account.holding(held),
        f"Null distributions came from {len(found.test.simulated):,} data sets simulated under "
        "each fitted model of the null, and we report the largest p-value. The best model's fit "
        f"was tested by its deviance, against {len(found.goodness_of_fit.simulated)} refits.",
        account.version(found.provenance),
    ]
    return Account(
        subject="Changing size or multiple mergers, from the frequency spectrum",
        answer=answer + ")." * bool(rest),
        details=[rest],
        basis=f"From {len(found.models)} models, fitted to {found.data}.",
        tables=_comparison_tables(found),
        doubts=found.doubts(),
        assumptions=_ASSUMED,
        methods=" ".join(methods),
    )


def _power(found: Power) -> Account:
    powers = found.likelihood_ratio
    loci = "one locus" if found.loci == 1 else f"{found.loci:,} loci"
    study = f"{found.sample_size:,} genomes and {found.sites:,.0f} variable sites on {loci}"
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
    tests = {"likelihood ratio": powers, "singleton-tail": found.singleton_tail}
    shown = {name: x for name, x in tests.items() if x}
    rows = [
        (truth or found.model, "", *(f"{x:.0%}" for x in shares))
        for truth, *shares in zip(truths, *shown.values())
    ]
    methods = [
        f"We simulated {found.replicates:,} studies of {study}, with "
        f"{'a folded' if found.folded else 'an unfolded'} spectrum, under {_in_full([found.model])}"
        + f" at each of {len(truths)} values of {found.varied}" * bool(found.varied)
        + f", and tested each at the {100 * found.level:g}% level.",
        _test(found),
        *account.holding(found.provenance.options.get("fix") or {}),
        "Null distributions were simulated at the fits to a subset of the studies, and each other "
        "study used that of the nearest.",
        account.version(found.provenance),
    ]
    return Account(
        subject="What a study of the frequency spectrum could detect",
        answer=f"With {study}, the chance of rejecting the null is "
        f"{'at best ' * (len(powers) > 1)}{powers[best]:.0%}{at}.",
        details=[detail] * (len(powers) > 1),
        basis=f"By the likelihood ratio, if the truth is {found.model} and the null is "
        f"{joined(found.null)}.",
        tables=[Table("Power", ("truth", *shown), rows)],
        doubts=found.doubts(),
        assumptions="These chances hold if the truth is the model simulated, and the study is "
        "analysed with the same options.",
        methods=" ".join(methods),
    )
