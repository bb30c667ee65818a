"""A map of dispersal and density in words."""

from coalscope.core.text import counted, rounded
from coalscope.ibd import Map
from coalscope.ibd.mapping.results.contents import UNEVEN, Barrier, Contrast
from coalscope.ibd.models.catalogue import SIGMA_UNIT
from coalscope.report import account
from coalscope.report.account import Account, Table, amount, stated_p_value
from coalscope.report.citations import AL_ASADI, RINGBAUER
from coalscope.report.ibd import errors_in_words, screening_in_words


def describe(result: Map) -> Account:
    sigma, density = (result.averages[x] for x in ("sigma", "density"))
    verdict = "The data do not show an uneven landscape"
    if result.is_uneven:
        verdict = "The landscape is uneven"
    if result.uneven_p_value is not None:
        verdict += f" ({stated_p_value(result.uneven_p_value)})"
    return Account(
        subject="A map of dispersal and density, from shared segments",
        answer=f"{verdict}. On average, dispersal is {amount(sigma, SIGMA_UNIT)}, and "
        f"the effective density was {amount(density, f'diploids {result.per_area}')} some "
        f"{rounded(result.age, 2)} generations ago.",
        details=[
            *_ranges(result),
            *map(_barrier, result.barriers),
            *map(_contrast, result.contrasts[:3]),
            *_change(result),
        ],
        basis=f"From {len(result.cells):,} cells of {rounded(result.spacing_km, 2)} km, fitted to "
        f"{result.data}. Ranges are 95% intervals.",
        tables=_tables(result),
        doubts=result.doubts(),
        assumptions="The map assumes a landscape that kept its pattern while the segments arose. "
        "Past movements of whole populations, and admixture, are drawn as if they were dispersal.",
        methods=_methods(result),
    )


def _ranges(result: Map) -> list[str]:
    """Only a field in which some two cells' intervals lie apart is said to vary."""
    found = []
    for field, unit in (("sigma", SIGMA_UNIT), ("density", result.per_area)):
        low, high = (getattr(x, field) for x in result.extremes(field))
        tops, bottoms = (
            [getattr(x, f"{field}_{end}") for x in result.cells] for end in ("upper", "lower")
        )
        if min(tops) < max(bottoms):
            span = f"{rounded(low, 2)} to {rounded(high, 2)} {unit}"
            found.append(f"Among the cells, {field} runs from {span}.")
        else:
            found.append(f"No two cells clearly differ in {field}.")
    return found if result.is_uneven else []


def _barrier(found: Barrier) -> str:
    strength = amount(found.strength, "km")
    if found.p_value >= UNEVEN / 2:  # the test is one-sided
        return f"Line {found.name} is not shown to be a barrier: its strength is {strength}."
    return f"Crossing barrier {found.name} is as hard as crossing {strength} of the land beside it."


def _contrast(found: Contrast) -> str:
    return (
        f"In {found.regions[0]}, sigma is {amount(found.sigma_ratio)} times that in "
        f"{found.regions[1]}, and density is {amount(found.density_ratio)} times."
    )


def _change(result: Map) -> list[str]:
    if (p := result.change_p_value) is None:
        return []
    verdict = "differ" if p < UNEVEN else "are not shown to differ"
    return [f"The patterns of the recent and the older segments {verdict} ({stated_p_value(p)})."]


def _tables(result: Map) -> list[Table]:
    fields = f"sigma ({SIGMA_UNIT})", f"density ({result.per_area})"
    means = [("the sampled cells", "", result.averages["sigma"], result.averages["density"])]
    means += [(x.name, "", x.sigma, x.density) for x in result.regions]
    means += [
        (name, f"{rounded(x.age, 2)} generations ago", x.averages["sigma"], x.averages["density"])
        for name, x in result.periods.items()
    ]
    barriers = [
        (x.name, "", amount(x.strength), account.p_value(x.p_value)) for x in result.barriers
    ]
    ratios = [
        (" over ".join(x.regions), "", amount(x.sigma_ratio), amount(x.density_ratio))
        for x in result.contrasts
    ]
    found = [
        Table(
            "Averages", ("over", *fields), [(a, b, amount(c), amount(d)) for a, b, c, d in means]
        ),
        Table("Barriers", ("line", "strength (km)", "p-value"), barriers),
        Table("Ratios between regions", ("regions", "sigma", "density"), ratios),
    ]
    return [table for table in found if table.rows]


def _methods(result: Map) -> str:
    grid = "square cells" if result.dimensions == 2 else "stretches of river"
    sentences = [
        f"We mapped dispersal and density from the sharing of identity-by-descent segments "
        f"({RINGBAUER}; {AL_ASADI}), using {result.data}.",
        f"Lineages moved among {grid} of {rounded(result.spacing_km, 2)} km"
        f"{', within a reflecting coast' * bool(result.coast and result.dimensions == 2)}, and "
        f"density followed one power law in time, with beta {amount(result.averages['beta'])}.",
        "Counts of segments, by pair of cells and by length, were fitted by a Poisson likelihood "
        "with a penalty on differences between neighbouring cells. The penalty spares sharp steps, "
        "and its weights were chosen by cross-validation over places.",
        f"Cells over {rounded(result.reach_km, 2)} km from every sample are shown as unknown.",
        errors_in_words(result.provenance.options, result.mended, result.calling),
        screening_in_words(result.provenance.options, result.left_out),
        "The 95% intervals, and a score test against an even landscape, use the variation among "
        "samples and among chromosomes. The intervals also allow for the smoothing.",
    ]
    if result.barriers:
        lines = counted(len(result.barriers), "line")
        sentences.append(f"The strength of {lines} as a barrier was fitted with the map.")
    return " ".join([*sentences, account.version(result.provenance)])
