"""Whether inbreeding has gone on all along, as judged by how much the people differ in it.

Lasting inbreeding slows recombination by 1 - F, and inbreeding that began a few generations ago
does not. Where a share of each generation's matings is inbred, some people are outbred and some
come from a long line of such matings, so their heterozygosities are spread in a known way.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray

LINES = 0.94  # samples with a greater F are taken as inbred lines, and not as selfers
HOMOZYGOUS = (
    "The samples have next to no heterozygotes, and are taken as haploids or lines from an "
    "outcrossing population. If the species mostly selfs, multiply the map or rate by 1 - F."
)
_NEGLIGIBLE, _SLIGHT = 0.02, 0.05
_PRIOR = np.array([0.45, 0.2, 0.35])  # of lasting selfing, lasting mating of siblings, and neither
_LOGITS = np.linspace(-1.5, 1.5, 21)  # of the population's F, less that of the sample's
_ROUNDS = 16  # of inbred matings in a row; the last stands for any more
# Deviations of a person's 1 - F = y: relative ones, as from depth; multiples of the root of
# y (1 - y), from segregation in long or short genomes; and what wrong calls add.
_NOISE = np.reshape(np.meshgrid([0.03, 0.06, 0.12, 0.25], [0.1, 0.2, 0.3, 0.45]), (2, -1))
_LEAST = 0.03
_ODD = 0.01  # the share of the people that may have any F
_SURE = 0.975


class Inbreeding(NamedTuple):
    f: float = 0.0
    chance: float = float(_PRIOR[:2].sum())  # that it has gone on all along
    error: float = 0.0  # of log(1 - F) among the ancestors, if it has

    @classmethod
    def of(cls, f: float, heterozygosities: FloatArray) -> Self:
        """From the mean F and each person's heterozygosity, in any unit."""
        if not _NEGLIGIBLE < f < LINES:
            return cls(f, 1.0)
        own = heterozygosities * (1 - f) / heterozygosities.mean()
        tried = 1 / (1 + (1 / f - 1) * np.exp(_LOGITS))
        logs = np.array([[_evidence(own, *x) for x in _causes(y)] for y in tried])
        chances = _PRIOR * np.exp(logs - logs.max()) + 1e-300
        lasting = chances[:, :2].sum(axis=1)
        variance = np.average(np.log((1 - tried) / (1 - f)) ** 2, weights=lasting)
        return cls(f, float(lasting.sum() / chances.sum()), float(np.sqrt(variance)))

    @property
    def lasting(self) -> float:
        """The F of the ancestors, under the likelier cause."""
        return self.f if self.chance > 0.5 and self.f < LINES else 0.0

    def shifts(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws of the log of the true sizes and times, over those that `lasting` gives."""
        if not _NEGLIGIBLE < self.f < LINES:
            return np.zeros(count)
        lasts = np.diff((self.chance * np.arange(count + 1)).round())
        slowing = lasts * rng.normal(math.log1p(-self.f), self.error, count).clip(max=0)
        return math.log1p(-self.lasting) - slowing

    def doubts(self) -> list[str]:
        if self.f >= LINES:
            return [HOMOZYGOUS]
        kinds = (
            "began in the last few generations, as in a captive stock",
            "has gone on all along, by selfing or among kin, which slows recombination",
        )
        doubt = f"The samples are inbred (F = {self.f:.2f}). "
        if max(self.chance, 1 - self.chance) > _SURE:
            doubt += f"From how they differ in that, it seems that it {kinds[bool(self.lasting)]}."
        else:
            doubt += (
                f"The curve takes it that this {kinds[bool(self.lasting)]}. If instead it "
                f"{kinds[not self.lasting]}, sizes and times are "
                f"{(1 - self.f) ** (1 if self.lasting else -1):.2f} times as large. The band "
                "allows for both."
            )
        return [f"{doubt} The last ten generations are known only roughly."] * (self.f > _SLIGHT)


def _causes(f: float) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Each cause's kinds of people: their 1 - F and their shares, both [variant, kind]."""
    rounds, of_siblings = np.arange(_ROUNDS), [1.0, 0.75]
    while len(of_siblings) < _ROUNDS:
        of_siblings.append(of_siblings[-1] / 2 + of_siblings[-2] / 4)
    for k, outbred in (1, 0.5**rounds), (3, np.array(of_siblings)):
        rate = (1 + k) * f / (1 + k * f)
        yield outbred[None], -np.diff(rate**rounds, append=0)[None]
    # Otherwise some share of the people are equally inbred. In half the variants, all are.
    share = np.linspace(f, 2 - f, 20).clip(max=1)
    yield np.c_[1 - f / share, np.ones_like(share)], np.c_[share, 1 - share]


def _evidence(own: FloatArray, outbred: FloatArray, shares: FloatArray) -> float:
    """The log likelihood of each person's 1 - F, averaged over the variants and the noise."""
    y, (relative, segregating) = outbred[..., None], _NOISE[..., None, None, None]
    variance = (relative * y) ** 2 + segregating**2 * y * (1 - y) + _LEAST**2
    densities = np.exp(-((own - y) ** 2) / variance / 2) / np.sqrt(2 * np.pi * variance)
    logs = np.log((shares[..., None] * densities).sum(axis=-2) + _ODD).sum(axis=-1)
    return float(np.logaddexp.reduce(logs, axis=None) - np.log(logs.size))
