"""An ibd result in words."""

from collections.abc import Sized
from pathlib import PurePath
from typing import Any

from coalscope.core.text import counted, joined, rounded
from coalscope.ibd.models.catalogue import MODELS, SIGMA_UNIT
from coalscope.ibd.results import Result
from coalscope.ibd.results.diagnosis import LeftOut, Mended
from coalscope.report import account
from coalscope.report.account import Account, amount, side_of
from coalscope.report.citations import GODAMBE, RALPH_COOP, RINGBAUER

_MEANINGS = {
    "sigma": "spread of offspring round their parents, along one axis",
    "sigma_past": "sigma before the change",
    "sigma_change": "when sigma changed",
    "stretch_ew": "log ratio of sigma east-west to north-south",
    "stretch_ne": "log ratio of sigma north-east to north-west",
    "density_at_median_age": "density when the typical segment's ancestor lived",
    "neighbourhood_size": "4π density sigma² (on a line, 2√π density sigma), at that time",
}


def describe(result: Result) -> Account:
    ages, years = result.diagnosis.ages, result.diagnosis.ages_years
    density = result.derived["density_at_median_age"]
    setting = result.diagnosis.setting
    unit = f"diploids {setting.per_area}"
    is_constant = result.built_in is MODELS["constant"]
    when = "" if is_constant else f" some {rounded(ages['50'], 2)} generations ago"
    period = f"{rounded(ages['5'], 2)} to {rounded(ages['95'], 2)} generations"
    if years:
        period += f" ({rounded(years['5'], 2)} to {rounded(years['95'], 2)} years)"
    return Account(
        subject="Dispersal and density, from shared segments",
        answer=f"Dispersal is {amount(result.parameters['sigma'], SIGMA_UNIT)}, along "
        f"{'each axis' if setting.dimensions == 2 else 'the line'}, and the effective density "
        f"{'is' if is_constant else 'was'} "
        f"{amount(result.parameters['density'] if is_constant else density, unit)}"
        f"{when}.",
        details=[*_changes(result), f"Nine in ten segments come from ancestors {period} ago."],
        basis=account.basis(result),
        meanings=_MEANINGS | dict(result.built_in.meanings if result.built_in else {}),
        doubts=result.doubts(),
        assumptions="The method assumes one neutral population that is evenly spread, in which "
        "lineages diffuse. Barriers, patches and long jumps are not modelled, and effective "
        "density is often far below a census.",
        methods=_methods(result),
    )


def _changes(result: Result) -> list[str]:
    found, own = [], result.parameters
    name = result.built_in.trend if result.built_in else None
    if name in own and (side := side_of(own[name], 0)) is not None:
        verdicts = [
            "The data do not show that density changed",
            "Density rose toward the present",
            "Density fell toward the present",
        ]
        found.append(f"{verdicts[side]}: {name} is {amount(own[name])}.")
    if "sigma_past" in own:
        found.append(
            f"Until {amount(own['sigma_change'], 'generations ago')}, dispersal was "
            f"{amount(own['sigma_past'], SIGMA_UNIT)}."
        )
    if "sigma_major" in result.derived:
        major, minor = (
            amount(result.derived[f"sigma_{x}"], SIGMA_UNIT) for x in ("major", "minor")
        )
        bearing = amount(result.derived["bearing"], "degrees east of north")
        if any(side_of(own[x], 0) != 0 for x in ("stretch_ew", "stretch_ne")):
            found.append(f"By direction it is {major} along {bearing}, and {minor} across that.")
        else:
            found.append("The data do not show that dispersal differs by direction.")
    return found


def _methods(result: Result) -> str:
    options, pooled = result.provenance.options, result.pooled
    low, high = pooled.edges_cm[0], pooled.edges_cm[-1]
    lengths = f" of {low:g} to {high:g} cM" if high < 1e9 else f" of {low:g} cM or more"
    dispersal = {"directional": "differs by direction", "changing": "changed once"}.get(
        str(options.get("dispersal")), "is constant and alike in all directions"
    )
    own = f"a density given by the function {PurePath(result.model).name}"
    history = result.built_in.words if result.built_in else own
    sentences = [
        "We estimated dispersal and density from the fall in the sharing of identity-by-descent "
        f"segments with distance ({RINGBAUER}), using "
        f"{result.data.replace(' among', lengths + ' among', 1)}, in {result.genome_cm:,.0f} cM of "
        "genome.",
        f"Lineages were taken to diffuse, with dispersal that {dispersal} and {history}.",
        "Counts of segments by distance and length were treated as independent Poisson variables, "
        "allowing for the ends of chromosomes.",
    ]
    sentences += _setting(result)
    if result.min_distance_km > 1e-9:
        sentences.append(f"Pairs closer than {rounded(result.min_distance_km)} km were left out.")
    sentences += [
        errors_in_words(options, result.mended, result.calling),
        screening_in_words(options, result.left_out),
    ]
    places = len(result.diagnosis.places)
    unit = "segments" if options.get("resample") == "segments" else "pairs of places"
    intervals = {
        "godambe": f"allow for the composite likelihood ({GODAMBE}), using the widest of the "
        f"covariances from leaving out each of {places} places, each pair of places and, where "
        "segments name them, each chromosome",
        "jackknife": "come from a jackknife over chromosomes",
        "bootstrap": f"come from REPLICATES bootstrap replicates over {unit}",
    }
    return " ".join([*sentences, account.fitting(result, intervals)])


def _setting(result: Result) -> list[str]:
    options, setting = result.provenance.options, result.diagnosis.setting
    found = {
        "line": ["The habitat was a line, and distances were measured along it."],
        "loop": ["The habitat was a closed line, and distances were measured along it."],
        "network": ["The habitat was a network of lines, along which lineages moved."],
        "polygon": ["The habitat was a polygon with a reflecting coast."],
    }.get(setting.habitat, [])
    if isinstance(sides := options.get("habitat"), list | tuple):
        found.append(
            "The habitat was a rectangle with reflecting edges, from {:g} to {:g} west to east and "
            "from {:g} to {:g} south to north.".format(*sides)
        )
    if setting.chance_of_edge is not None:
        edges = joined([*map(str, setting.edges)])
        outcome = f"they lay {edges} of the outermost samples" if edges else "none was found"
        found.append(f"Reflecting edges of the habitat were sought in the data, and {outcome}.")
    if selfing := options.get("selfing"):
        found.append(f"The rate of selfing was taken to be {selfing:g}.")
    youngest, oldest = setting.sample_ages
    if oldest > youngest:
        found.append(
            f"The samples' ages, of {rounded(youngest)} to {rounded(oldest)} generations, were "
            "allowed for, and times count back from the youngest."
        )
    return found


def errors_in_words(
    options: dict[str, Any], mended: Mended, calling: dict[str, float] | None
) -> str:
    if (errors := str(options.get("errors")).lower()) == "none":
        return "Segments were taken to be called without error."
    if errors == "auto" and calling is None:
        return _mended(mended)
    if errors == "auto":
        return (
            "Segments were called from unphased genotypes, as runs without opposite homozygotes. "
            "The fit allowed for the runs' overshoot, their joining, breaks at genotyping errors, "
            "and false calls, as measured on mosaics of the same genotypes."
        )
    source = f"the model for fastIBD ({RALPH_COOP})" if errors == "fastibd" else "a table of them"
    return (
        f"Calling errors were allowed for by {source}, with true segments of "
        f"{options.get('shortest_true_cm')} cM or more."
    )


def _mended(mended: Mended) -> str:
    sentences = []
    if mended.first_length_cm:
        sentences.append(
            "The counts showed that the caller missed segments under "
            f"{rounded(mended.first_length_cm)} cM, so those were not used."
        )
    if mended.breaks_per_cm:
        sentences.append(
            "The gaps between calls of the same pair showed that the caller broke a segment once "
            f"in {rounded(1 / mended.breaks_per_cm)} cM. The expected counts allow for the breaks "
            "and for the pieces that they lose."
        )
    else:
        sentences.append("No breaking of segments by the caller was found or allowed for.")
    if mended.joined:
        sentences.append(
            f"Calls of the same pair were seldom {mended.joined}, so the expected counts allow for "
            "the joining of such segments."
        )
    return " ".join(sentences)


def screening_in_words(options: dict[str, Any], gone: LeftOut) -> str:
    if not options.get("screen"):
        return "The calls were not screened."
    kinds: list[tuple[Sized, str, str]] = [
        (gone.chromosomes, "unsearched chromosome", "unsearched chromosomes"),
        (gone.gaps, "unsearched region", "unsearched regions"),
        (gone.regions, "region with a pile-up", "regions with pile-ups"),
        (gone.samples, "unsearched sample", "unsearched samples"),
        (gone.misplaced, "misplaced sample", "misplaced samples"),
        (gone.relatives, "pair of relatives", "pairs of relatives"),
    ]
    found = [counted(len(x), one, many) for x, one, many in kinds if x]
    return f"Screening of the calls removed {joined(found) or 'nothing'}."
