"""Histories of dispersal and density."""

from dataclasses import dataclass

from coalscope.arrays import FloatArray
from coalscope.errors import check_parameters, check_positive, check_range, choose
from coalscope.inference.parameters import Parameter, Space, Values

MODELS = ("power", "constant")
_BETA_RANGE = (-10.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class PowerLaw:
    """A density of `density` x t^-beta diploids per km², t generations ago.

    beta > 0 is growth toward the present. `sigma` is the standard deviation, along one axis, of
    the distance from parent to offspring, in km.
    """

    sigma: float
    density: float
    beta: float = 0.0

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        check_positive("density", self.density)
        check_range("beta", self.beta, *_BETA_RANGE)

    def density_at(self, generations: FloatArray) -> FloatArray:
        return self.density * generations**-self.beta

    def variance_at(self, generations: FloatArray) -> FloatArray:
        """The variance, along one axis, of an ancestor's distance from its descendant."""
        return self.sigma**2 * generations


def build(model: str, values: Values) -> PowerLaw:
    """A model by name."""
    check_parameters(values, parameters(model).names, needed=("sigma", "density"))
    return PowerLaw(**values)


def parameters(model: str, *, sigma: float = 1.0, density: float = 1.0) -> Space:
    """The parameters of a model by name, starting from a guess at each."""
    is_power = choose("model", model, MODELS) == "power"
    sigma_parameter = Parameter(
        name="sigma",
        start=sigma,
        lower=sigma / 1e3,
        upper=sigma * 1e3,
        unit="km per sqrt(generation)",
    )
    density_parameter = Parameter(
        name="density",
        start=density,
        lower=density / 1e9,
        upper=density * 1e12,
        unit="diploids per km²" + is_power * ", one generation ago",
    )
    beta = Parameter(name="beta", start=0, lower=-4, upper=6, log_offset=None, domain=_BETA_RANGE)
    return Space([sigma_parameter, density_parameter, *[beta] * is_power])
