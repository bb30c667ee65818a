"""A search among models, in words."""

from coalscope.core.text import counted, joined, rounded
from coalscope.ld.searching.results import Search
from coalscope.report import account, ld_causes
from coalscope.report.account import Account, Table
from coalscope.report.citations import DEMES, HELD_OUT, NON_NESTED, TWO_LOCUS


def describe(found: Search) -> Account:
    count, best = len(found.supported), found.best
    models = "one model" if count == 1 else f"{count} models"
    return Account(
        subject="The search for a model, from two-locus statistics",
        answer=" ".join(found.agreed) or "The supported models have nothing in common.",
        details=[
            f"The data support {models}. The best is {best.tree}, with {best.story}.",
            *found.undecided,
            *ld_causes.sentences(found.causes),
        ],
        basis=f"From {counted(found.fitted, 'model')}, fitted to {best.data}.",
        tables=[_models(found), _estimates(found), *ld_causes.tables(found.causes)],
        doubts=found.doubts(),
        assumptions="The method assumes neutrality and unrelated samples, all from the present. It "
        "judges only the models that it visited, and weak events escape it. Sizes and times scale "
        "inversely with the recombination rate.",
        methods=_methods(found),
    )


def _models(found: Search) -> Table:
    rows = [
        [
            f"{x.model}: {x.tree}",
            x.story,
            "best" if x is found.best else "supported" if x.supported else "rejected",
            "" if x is found.best else account.p_value(x.p_value),
            "" if x.fit_p_value is None else account.p_value(x.fit_p_value),
        ]
        for x in found.models
    ]
    return Table("Models", ["model", "verdict", "p against the best", "goodness of fit"], rows)


def _estimates(found: Search) -> Table:
    rows = [
        [name, f"{found.meanings[name]} ({x.unit})", rounded(x.estimate), account.interval(x)]
        for name, x in found.estimates.items()
    ]
    header = ["parameter", "best model", "95% interval, over the supported models"]
    return Table("Estimates that allow for the choice of model", header, rows)


def _methods(found: Search) -> str:
    best, options = found.best, found.provenance.options
    known = [f"{options['outgroup']} split first"] * bool(options.get("outgroup"))
    for key, claim in ("together", "form a clade"), ("apart", "exchanged no genes"):
        groups = (x if isinstance(x, str) else joined(x) for x in options.get(key) or ())
        known += [f"{x} {claim}" for x in groups]
    sentences = [
        f"We searched among histories, expressed in Demes ({DEMES}), for those that explain the "
        f"two-locus statistics ({TWO_LOCUS}) of {joined(best.populations)}, using {best.data}.",
        *account.quality_check(best),
        *[f"We assumed that {joined(known)}."] * bool(known),
        f"Score tests screened {counted(found.screened, 'candidate')}, and {found.fitted} were "
        f"fitted. They were ranked by their composite likelihood on held-out blocks ({HELD_OUT}), "
        "less a penalty for the number of events among which each was chosen.",
        "A model counts as supported unless a test that allows for linkage and for models that are "
        f"not nested ({NON_NESTED}) rejected it against the best at 5%.",
        "Each interval is the union of the 95% block-jackknife intervals of the supported models.",
        *ld_causes.methods(found.causes),
    ]
    return " ".join([*sentences, account.version(found.provenance)])
