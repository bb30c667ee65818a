"""What is needed to judge an ibd fit: what it left out, its places, its period and assumptions."""

from typing import Any

import msgspec

from coalscope.core.errors import listing
from coalscope.core.text import aligned, number, rounded
from coalscope.inference.goodness import POOR


def is_uneven(p_value: float | None) -> bool:
    """Whether a fit's test among places rejects an even landscape."""
    return p_value is not None and p_value < POOR


class LeftOut(msgspec.Struct, kw_only=True):
    """What the screening removed."""

    chromosomes: list[str] = []  # never searched
    gaps: list[tuple[str, float, float]] = []  # never searched: chromosome, from and to in cM
    regions: list[tuple[str, float, float]] = []  # pile-ups
    samples: list[str] = []  # never searched
    misplaced: list[str] = []
    relatives: list[tuple[str, str]] = []
    crossing: int = 0  # segments between islands, or between separate rivers

    def warnings(self) -> list[str]:
        gaps, regions = (
            [f"{name}:{low:g}-{high:g} cM" for name, low, high in x]
            for x in (self.gaps, self.regions)
        )
        found: dict[str, list[Any]] = {
            "chromosomes with no segment, which were never searched": self.chromosomes,
            "regions with no segment, which were never searched": gaps,
            "regions with a pile-up of segments": regions,
            "samples with no segment, which were never searched": self.samples,
            "samples who share with others far from their coordinates": self.misplaced,
            "pairs of close relatives": [f"{a} and {b}" for a, b in self.relatives],
            "segments between separate parts of the habitat": [self.crossing] * bool(self.crossing),
        }
        return [f"Left out {what}: {listing(x, 6)}." for what, x in found.items() if x]


class Mended(msgspec.Struct, kw_only=True):
    """The caller's faults that its calls showed, and that the fit allowed for."""

    first_length_cm: float | None = None  # where shorter calls were incomplete
    breaks_per_cm: float | None = None  # from the three below, which docs/ibd.md defines
    cuts_per_cm: float | None = None
    flaws_per_cm: float | None = None
    clean_cm: float | None = None
    joined: str | None = None  # "touching" or "overlapping", if such segments were one call

    def warnings(self) -> list[str]:
        found = []
        if self.first_length_cm:
            found.append(
                f"The caller misses segments under {self.first_length_cm:.3g} cM, so the fit "
                "starts there."
            )
        if self.breaks_per_cm:
            found.append(
                f"The caller breaks a segment once in {1 / self.breaks_per_cm:.2g} cM, as the gaps "
                "between its calls show. The fit allows for that."
            )
        if self.joined == "overlapping":
            found.append(
                "The caller joins segments that overlap, as calls without phase or merged ones "
                "do. The fit allows for that."
            )
        return found


class Place(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    coordinates: tuple[float, float]  # of the sample nearest its centre
    samples: int
    sigma_without: float | None  # the estimate with this place left out, by one scoring step

    @property
    def is_cluster(self) -> bool:
        """Whether it is named after a sample, for want of a population."""
        return self.name.startswith("around ")


class Link(msgspec.Struct, frozen=True, kw_only=True):
    places: tuple[int, int]
    observed: int
    expected: float
    residual: float  # 2 (sqrt(observed) - sqrt(expected)): about standard normal, if Poisson


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """Ringbauer et al.'s conditions. One is None where the data cannot tell, without a habitat."""

    habitat_over_10_sigma: bool | None
    samples_over_sigma_from_edge: bool | None
    neighbourhood_over_15: bool

    def warnings(self) -> list[str]:
        found = []
        if not self.neighbourhood_over_15:
            found.append(
                "The neighbourhood size is under 15, where callers join neighbouring segments, "
                "and sigma then comes out too high."
            )
        if self.habitat_over_10_sigma is None:
            found.append(
                "The samples span under 10 sigma. If the habitat is as small, its edges matter, "
                "and the data say little of them: give them with --habitat."
            )
        return found


class Edge(msgspec.Struct, frozen=True, kw_only=True):
    """An edge of the habitat that the data revealed."""

    side: str  # of the samples, such as "north-west"
    margin_km: float  # beyond the outermost sample

    def __str__(self) -> str:
        return f"{rounded(self.margin_km, 2)} km {self.side}"


class Setting(msgspec.Struct, frozen=True, kw_only=True):
    """The habitat, and the samples' ages, as the fit took them."""

    habitat: str = "plane"  # or line, loop, network, rectangle or polygon
    edges: list[Edge] = []
    chance_of_edge: float | None = None  # within reach of the samples; None if it was not sought
    # The youngest sample's age, from which all times count, and the oldest's; in generations.
    sample_ages: tuple[float, float] = (0.0, 0.0)

    @property
    def dimensions(self) -> int:
        return 1 if self.habitat in ("line", "loop", "network") else 2

    @property
    def per_area(self) -> str:
        return "per km" if self.dimensions == 1 else "per km²"

    def warnings(self) -> list[str]:
        found = []
        if self.edges:
            found.append(
                "Sharing rises toward the outermost samples, so the habitat was taken to end "
                f"beyond them: {', '.join(map(str, self.edges))}. If you know its outline, give "
                "it with --habitat."
            )
        if youngest := self.sample_ages[0]:
            found.append(
                f"Times count back from the youngest sample, {number(youngest)} generations ago."
            )
        return found


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    places: list[Place]
    links: list[Link]
    overdispersion: float | None  # the variance of the links' totals, over Poisson's
    ages: dict[str, float]  # generations, by percentile of the fitted segments
    ages_years: dict[str, float] | None
    conditions: Conditions
    setting: Setting = msgspec.field(default_factory=Setting)
    uneven_p_value: float | None = None  # of the links' totals, were the landscape even

    def __str__(self) -> str:
        ages, unit = (self.ages_years, "years") if self.ages_years else (self.ages, "generations")
        span = f"{number(ages['50'])} {unit}; 90% from {number(ages['5'])} to {number(ages['95'])}"
        rows = [("median age of segments", span)]
        if self.overdispersion is not None:
            rows.append(("overdispersion among places", f"{self.overdispersion:.1f} times Poisson"))
        if self.uneven_p_value is not None:
            rows.append(("test of an even landscape", f"p = {self.uneven_p_value:.2g}"))
        if (chance := self.setting.chance_of_edge) is not None:
            rows.append(("chance of an edge near the samples", f"{chance:.0%}"))
        if without := sorted((x.sigma_without, x.name) for x in self.places if x.sigma_without):
            ends = [f"{number(sigma)} ({name})" for sigma, name in (without[0], without[-1])]
            rows.append(("sigma, leaving out each place in turn", " to ".join(ends)))
        return aligned(rows)
