"""What the diagnosis and the residuals of an ibd fit give reason to doubt."""

import numpy as np

from coalscope.core.text import rounded
from coalscope.ibd.models.catalogue import MODELS
from coalscope.ibd.results.contents import Contents
from coalscope.ibd.results.diagnosis import is_uneven

_OVERDISPERSED = 2.0


def of_lengths(result: Contents) -> list[str]:
    """The worst class of length, if its total is off by much and by far more than chance."""
    if result.own_density is None and result.model not in MODELS:
        return []  # a later release's model, which can be shown but not computed
    totals = result.pooled.totals(result.history_at(np.array(result.pooled.times)))
    residuals = {
        name: 2 * abs(seen**0.5 - due**0.5)
        for name, (seen, due) in totals.items()
        if abs(seen - due) > 0.15 * due
    }
    if max(residuals.values(), default=0) < 5:
        return []
    seen, due = totals[worst := max(residuals, key=lambda name: residuals[name])]
    return [
        f"The model misses the segments' lengths: {seen:,.0f} are {worst}, where it expects "
        f"{rounded(due, 2)}. The history of density, or the model of calling errors, may be wrong."
    ]


def of_landscape(uneven_p_value: float | None, is_directional: bool) -> list[str]:
    if not is_uneven(uneven_p_value):
        return []
    direction = " A barrier can look like a direction of dispersal." * is_directional
    return [
        f"The landscape is uneven (p = {uneven_p_value:.1g}): some places share more or less than "
        f"their distance explains. The estimates are only averages.{direction} Run `coalscope ibd "
        "map` to find barriers and differences in dispersal and density."
    ]


def of_places(result: Contents) -> list[str]:
    found, diagnosis, sigma = [], result.diagnosis, result.parameters["sigma"]
    if (
        diagnosis.uneven_p_value is None
        and (excess := diagnosis.overdispersion or 0) > _OVERDISPERSED
    ):
        allowed = " The intervals allow for that." * (result.interval_method == "godambe")
        found.append(
            f"Sharing between places varies {rounded(excess, 2)} times as much as counting noise "
            "would make it. An uneven landscape does that, as do the kin in a dense sample."
            f"{allowed} `ibd map` tests which it is."
        )
    shifts = [
        (abs(x.sigma_without / sigma.estimate - 1), x) for x in diagnosis.places if x.sigma_without
    ]
    shift, place = max(shifts, key=lambda x: x[0], default=(0, None))
    if place and place.sigma_without and shift > 0.15:
        name = f"place {diagnosis.places.index(place) + 1}" if place.is_cluster else place.name
        found.append(
            f"One place weighs heavily. Without the samples of {name}, sigma would be about "
            f"{rounded(place.sigma_without, 2)} km, not {rounded(sigma.estimate, 2)}."
        )
    if diagnosis.conditions.habitat_over_10_sigma is False:
        found.append("The habitat is under 10 sigma wide, so the estimates lean on its edges.")
    if diagnosis.conditions.samples_over_sigma_from_edge is False:
        found.append("Most samples lie within sigma of the habitat's edge.")
    return found
