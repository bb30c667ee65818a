"""An sfs fit in words."""

from collections.abc import Iterable

from coalscope.core.errors import listing
from coalscope.core.text import joined
from coalscope.report import account
from coalscope.report.account import Account, amount, side_of
from coalscope.report.citations import BIRKNER_BLATH
from coalscope.sfs import Result
from coalscope.sfs.fitting.fit import REPLICATES_OF_LOCI
from coalscope.sfs.models.catalogue import CHANGING_SIZE, EXACT, GROWTH, OF_THE_SAMPLE, Described

ASSUMED = (
    "The method assumes one neutral population without structure, unrelated samples, and no "
    "recombination within a locus. Structure and selection can imitate multiple mergers."
)
_NO_RECOMBINATION, _BLOCKS = "no recombination within a locus", "little linkage between blocks"
_ASSUMES_MERGERS = "This model assumes multiple mergers, so its fit is no evidence that they occur."
_MEANINGS = {
    "theta": "scaled mutation rate",
    "time_unit": "one coalescent time unit",
    "last_change": "when the size last changed",
    "first_change": "when the size first changed",
    "population_size": "effective size",
    "height": "expected age of the sample's common ancestor",
}
_OWN_CRITERIA = ("monte-carlo", "distance", "weighted")
_LIKELIHOODS = {
    "fixed-s": "The composite likelihood was multinomial, given the number of variable sites.",
    "weighted": "The criterion was generalised least squares, with the covariance of simulated "
    "genomes.",
    "poisson": "The composite likelihood took the classes as independent Poisson counts.",
    "monte-carlo": "The likelihood was averaged over simulated genealogies.",
    "distance": "The criterion was the squared distance between observed and expected shares.",
}


def in_full(labels: Iterable[str]) -> str:
    def one(label: str) -> str:
        name = label.removesuffix(" with growth")
        words = EXACT[name].words if name in EXACT else f"the model {name}"
        return words + " with exponential growth" * (name != label)

    return joined(map(one, labels))


def _described(result: Result) -> dict[str, Described]:
    own = EXACT[result.model].parameters if result.model in EXACT else ()
    return {p.name: p for p in (*own, GROWTH, *OF_THE_SAMPLE)}


def describe(result: Result) -> Account:
    first, *rest = _findings(result) + _size(result) or _theta(result)
    is_skewed = result.model not in CHANGING_SIZE
    name = in_full([result.model]).partition(" (")[0]
    usual = 1000 if result.loci == 1 or result.blocks else REPLICATES_OF_LOCI
    replicates = result.provenance.options.get("replicates") or usual
    simulated = f"{replicates:,} simulated data sets"
    if result.blocks:
        simulated += ", with the noise measured between the blocks"
        simulated += " and that of any events which all loci share" * is_skewed
    intervals = {
        "simulation": "hold the values that a likelihood-ratio test does not reject, with the test "
        f"calibrated on {simulated}",
        "bootstrap": f"come from refits to {simulated}",
    }
    methods = [
        f"We fitted {in_full([result.label])} to {result.data}, following {BIRKNER_BLATH}.",
        *handling(result),
        *_clock(result),
        _LIKELIHOODS[result.likelihood],
        *[f"It included a contrast on {result.pairs or 0:,.0f} pairs of linked sites."]
        * bool(result.pairs),
        account.fitting(result, intervals, is_climbed=result.likelihood not in _OWN_CRITERIA),
    ]
    return Account(
        subject="Reproduction and growth, from the frequency spectrum",
        answer=f"Under {name}, {first}.",
        details=[f"{text[0].upper()}{text[1:]}." for text in rest]
        + _real_time(result)
        + [_ASSUMES_MERGERS] * is_skewed,
        basis=account.basis(result),
        meanings=_MEANINGS | {name: p.meaning for name, p in _described(result).items()},
        doubts=result.doubts(),
        assumptions=ASSUMED.replace(_NO_RECOMBINATION, _BLOCKS) if result.blocks else ASSUMED,
        methods=" ".join(methods),
    )


def _findings(result: Result) -> list[str]:
    own, found = result.parameters, []
    no_skew = {name: p.no_skew for name, p in _described(result).items() if p.no_skew is not None}
    for name, p in own.items():
        if name in no_skew:
            # The model assumes the skew, so its fit can only fail to find any.
            verdict = "the data do not show skewed reproduction: " * (
                side_of(p, no_skew[name]) == 0
            )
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


def handling(result: Result) -> list[str]:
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
    if "sampling_span" in result.parameters:
        sentences.append("Each sample entered the genealogy at its own date.")
    if "mutations_per_site" in result.parameters:
        sentences.append("A site was allowed to mutate more than once.")
    if "misorientation" in result.free:
        sentences.append("A fitted share of sites was allowed to have the wrong ancestral allele.")
    return sentences
