"""The outcome of a fit, as every method reports and stores it."""

import itertools as it
import math
from typing import NamedTuple, Self

import msgspec
import numpy as np

from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, joined, number, printable
from coalscope.plotting.figures import Drawable

_WIDE = 10  # the ratio of an interval's ends
_TIED = 0.97  # the correlation of two estimates


class Interval(NamedTuple):
    """The ends of a 95% interval, which are NaN where there is none. It prints as "2.1 to 3.4"."""

    lower: float
    upper: float

    def __str__(self) -> str:
        return "-" if math.isnan(self.lower) else f"{number(self.lower)} to {number(self.upper)}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """One parameter, in physical units. `lower` and `upper` are the ends of its 95% interval."""

    estimate: float
    lower: float | None = None
    upper: float | None = None
    standard_error: float | None = None
    unit: str = ""
    fixed: bool = False
    on_bound: bool = False
    identified: bool = True

    @property
    def interval(self) -> Interval:
        """The 95% interval, as in `lower, upper = estimate.interval`."""
        if self.lower is None or self.upper is None:
            return Interval(math.nan, math.nan)
        return Interval(self.lower, self.upper)

    @property
    def note(self) -> str:
        flags = {
            "fixed": self.fixed,
            "on a bound": self.on_bound,
            "unidentified": not self.identified,
        }
        return ", ".join(name for name, holds in flags.items() if holds)


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """Data beside the fit, for a figure."""

    label: str
    x: list[float]
    observed: list[float]
    fitted: list[float]
    error: list[float] | None = None  # one standard error of each observed value

    def residuals(self) -> FloatArray:
        """The data minus the fit, in standard errors."""
        return np.subtract(self.observed, self.fitted) / np.array(self.error, float)


class Profile(msgspec.Struct, frozen=True):
    """How far the log-likelihood falls, with a parameter at each of these values."""

    values: list[float]
    falls: list[float]


class Starts(msgspec.Struct, frozen=True, kw_only=True):
    """How the searches from several starting points ended."""

    agreed: int  # at the best log-likelihood
    lower: int
    skipped: int  # since the model cannot be computed there

    def __str__(self) -> str:
        skipped = f", {self.skipped} skipped" * bool(self.skipped)
        return f"{self.agreed} of {self.agreed + self.lower + self.skipped} starts agree{skipped}"

    def doubts(self) -> list[str]:
        """A warning if only one start found the best optimum, since a better one may then exist."""
        if self.agreed > 1:
            return []
        others = [f"{self.lower} ended lower"] * bool(self.lower)
        others += [f"the model cannot be computed at {self.skipped}"] * bool(self.skipped)
        return [
            f"Only one start reached this fit; of the others, {joined(others)}. A better fit may "
            "exist: try more --starts."
        ]


class Curvature(msgspec.Struct, frozen=True, kw_only=True):
    """The likelihood near its optimum. Arrays run over the free parameters, in physical units."""

    bounds: list[tuple[float, float]]
    can_vanish: list[str]  # rates and fractions, which a smaller model may leave out
    information: list[list[float]]
    covariance: list[list[float]] | None
    degrees_of_freedom: float | None
    bias: list[float]  # of the peak, which the estimates are corrected for
    scores: list[list[float]] | None  # of each part of the data
    heights: list[float] | None = None  # what each part adds to the log-likelihood


class Result(storage.ResultFile, Tabular, Drawable, frozen=True, kw_only=True):
    """A fitted model. Each method's subclass gives its figures."""

    model: str
    converged: bool
    starts: Starts | None = None  # None where there was only one
    log_likelihood: float
    # The chance of so poor a fit, were the model right. None if the data cannot show their noise.
    fit_p_value: float | None = None
    interval_method: str
    parameters: dict[str, Estimate]
    derived: dict[str, Estimate]  # functions of the parameters
    # Parameters of how the data were observed. They are profiled out of `curvature`.
    nuisance: dict[str, Estimate] = msgspec.field(default_factory=dict)
    warnings: list[str]
    data: str  # what was fitted, in words
    data_hash: str
    curvature: Curvature
    profiles: dict[str, Profile] = msgspec.field(default_factory=dict)  # where they are cheap
    series: list[Series]
    provenance: Provenance
    stats_provenance: Provenance | None = None  # of the stats that were fitted
    samples_left_out: dict[str, str] = msgspec.field(default_factory=dict)  # each with its reason
    sites_left_out: dict[str, int] = msgspec.field(default_factory=dict)  # counted by reason

    @property
    def values(self) -> dict[str, float]:
        """Each parameter's estimate."""
        return {name: found.estimate for name, found in self.parameters.items()}

    @property
    def free(self) -> list[str]:
        """The names of the parameters that were fitted, in the order of `curvature`."""
        return [name for name, found in self.parameters.items() if not found.fixed]

    def holds(self, other: Self) -> bool:
        """Whether another model looks like a special case of this one, so that they are nested."""
        return other.model == self.model or other.parameters.keys() <= self.parameters.keys()

    def correlations(self) -> FloatArray | None:
        """The correlations of the `free` estimates. NaN for a parameter that is unidentified."""
        if self.curvature.covariance is None:
            return None
        covariance = np.reshape(self.curvature.covariance, (len(self.free),) * 2)
        known = [self.parameters[name].identified for name in self.free] & (np.diag(covariance) > 0)
        errors = np.sqrt(np.where(known, np.diag(covariance), np.nan))
        return covariance / np.outer(errors, errors)

    def doubts(self) -> list[str]:
        """The fit's own warnings, and what its intervals show."""
        found, free = list(self.warnings), {name: self.parameters[name] for name in self.free}
        if free and self.interval_method == "none" and "no intervals" not in " ".join(found):
            found.append(
                "No intervals were computed, so nothing shows how precise the estimates are."
            )
        if wide := [name for name, p in free.items() if _is_wide(p)]:
            found.append(
                f"The data say little about the parameter{'s' * (len(wide) > 1)} {joined(wide)}: "
                f"{'its' if len(wide) == 1 else 'each'} interval spans over a factor of {_WIDE}."
            )
        if tied := _tied(self):
            found.append(
                f"Some estimates move together, with a correlation beyond {_TIED}: {joined(tied)}. "
                "Quote neither of a pair without the other."
            )
        return found

    def columns(self) -> Columns:
        """A row for each parameter, and for each quantity derived from them."""
        rows = [
            (name, *msgspec.structs.astuple(found), name in self.derived)
            for name, found in (self.parameters | self.derived).items()
        ]
        return by_column(("parameter", *Estimate.__struct_fields__, "derived"), rows)

    def caption(self) -> str:
        warnings = [f"Warning: {warning}" for warning in self.doubts()]
        return "\n".join([self._heading, self._status, *warnings])

    @property
    def _heading(self) -> str:
        return f"{self.method} fit of {printable(self.model)} to {printable(self.data)}"

    @property
    def _status(self) -> str:
        status = "converged" if self.converged else "DID NOT CONVERGE"
        status += f" ({self.starts})" if self.starts else ""
        status = f"log-likelihood {self.log_likelihood:.2f}; {status}"
        test = "" if self.fit_p_value is None else f"; test of fit: p = {self.fit_p_value:.2g}"
        return f"{status}; intervals: {self.interval_method}{test}"

    def __str__(self) -> str:
        header = ("parameter", "estimate", "95% interval", "unit", "")
        rows = [
            (name, p.estimate, str(p.interval), p.unit, p.note)
            for name, p in (self.parameters | self.derived).items()
        ]
        return f"{self._heading}\n\n{aligned([header, *rows])}\n\n{self._status}"


def _is_wide(p: Estimate) -> bool:
    return bool(p.unit and p.identified and p.lower and p.upper and 0 < _WIDE * p.lower < p.upper)


def _tied(result: Result) -> list[str]:
    if (table := result.correlations()) is None:
        return []
    pairs = it.combinations(enumerate(result.free), 2)
    return [f"{a} with {b}" for (i, a), (j, b) in pairs if abs(table[i, j]) > _TIED]
