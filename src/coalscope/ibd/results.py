"""The result of an ibd fit."""

from functools import partial
from typing import ClassVar

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import choose
from coalscope.ibd.fitting import pooling
from coalscope.ibd.fitting.diagnosis import Diagnosis
from coalscope.ibd.fitting.preparation import LeftOut
from coalscope.ibd.models import catalogue
from coalscope.ibd.models.histories import History, PowerLaw
from coalscope.ibd.plots import figures as plots
from coalscope.inference import results
from coalscope.inference.parameters import Values
from coalscope.plotting.figures import Figure


class Result(results.Result, frozen=True, kw_only=True):
    """Fitted dispersal and density."""

    method: ClassVar[str] = "ibd"

    min_distance_km: float  # closer pairs were left out
    segments: int  # those that were fitted
    left_out: LeftOut
    diagnosis: Diagnosis
    genome_cm: float | None = None  # what was left after masks and screening
    pooled: pooling.Pooled | None = None
    sample_grid: pooling.SampleGrid | None = None
    own_density: pooling.Course | None = None  # where the model is the user's function

    def __str__(self) -> str:
        return f"{results.Result.__str__(self)}\n\n{self.diagnosis}"

    def figures(self) -> dict[str, Figure]:
        return plots.of_result(self)

    @property
    def has_course(self) -> bool:
        return self.own_density is not None or self.model in catalogue.MODELS

    def course(self, t: FloatArray) -> pooling.Linear:
        """The fitted history at these times. A model of the user's is never run again."""

        def variance(values: Values) -> FloatArray:
            dispersal = {
                name: x for name, x in values.items() if name in History.__dataclass_fields__
            }
            return PowerLaw(density=1, **dispersal).variance_at(t)

        def density(values: Values) -> FloatArray:
            return catalogue.build(
                choose("model", self.model, catalogue.MODELS), values
            ).density_at(t)

        logs = partial(pooling.logs_and_slopes, values=self.values, free=self.free)
        return pooling.Linear(
            logs(variance), logs(density) if self.own_density is None else self.own_density.at(t)
        )
