"""What the result of an ibd fit holds. Its figures and its report need nothing else."""

from functools import partial
from typing import ClassVar

import msgspec

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import choose
from coalscope.ibd.models import catalogue, histories
from coalscope.ibd.results.diagnosis import Diagnosis, LeftOut, Mended
from coalscope.ibd.results.pooled import (
    LinearHistory,
    Pooled,
    SampleGrid,
    TabledDensity,
    logs_and_slopes,
)
from coalscope.inference import results
from coalscope.inference.parameters import Values


class Contents(results.Result, frozen=True, kw_only=True):
    method: ClassVar[str] = "ibd"

    min_distance_km: float  # closer pairs were left out
    segments: int  # those that were fitted
    left_out: LeftOut
    diagnosis: Diagnosis
    genome_cm: float  # what was left after masks and screening
    pooled: Pooled
    sample_grid: SampleGrid
    own_density: TabledDensity | None  # where the model is the user's function
    mended: Mended = msgspec.field(default_factory=Mended)
    calling: dict[str, float] | None = None  # what coalscope measured of its own calls

    def __str__(self) -> str:
        return f"{results.Result.__str__(self)}\n\n{self.diagnosis}"

    @property
    def built_in(self) -> catalogue.Model | None:
        """The catalogue's model, or None for a user's function, whatever its name."""
        if self.own_density is not None:
            return None
        return catalogue.MODELS[choose("model", self.model, catalogue.MODELS)]

    def history_at(self, t: FloatArray) -> LinearHistory:
        """The fitted history at these times. A model of the user's is never run again."""

        def variance(values: Values) -> FloatArray:
            return histories.PowerLaw(density=1, **histories.dispersal_in(values)).variance_at(t)

        def density(values: Values) -> FloatArray:
            assert self.built_in is not None
            return self.built_in.history(**values).density_at(t)

        logs = partial(logs_and_slopes, values=self.values, free=self.free)
        return LinearHistory(
            logs(variance), logs(density) if self.own_density is None else self.own_density.at(t)
        )
