"""Groups within a named population: a few migrants, or structure that looks like inbreeding.

Principal components find groups even in noise. So they are found in one half of the genome, and
measured in the other.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genotypes.counts import between_people, within_people
from coalscope.genotypes.quality.dosages import (
    FEWEST_BLOCKS,
    FEWEST_PEOPLE,
    Dosages,
    frequency,
    is_clear,
)
from coalscope.genotypes.quality.findings import Population
from coalscope.genotypes.quality.outliers import standing_out

# Structure adds about F_ST^2 to r^2 between unlinked sites, as a size of 1 / (3 F_ST^2) would.
_LEAST_STRUCTURE = 0.01
_LEAST_INBREEDING = 0.005
_MIGRANT_AXES = 3


class _Halves(NamedTuple):
    """One population's axes from the first half of the blocks, and its calls in the second."""

    axes: FloatArray
    centred: FloatArray
    calls: IntArray
    starts: IntArray  # of the blocks
    are_unlinked: bool  # if not, people who share a long haplotype are a group in both

    @classmethod
    def of(cls, dosages: Dosages, a: int, own: slice) -> "_Halves | None":
        """Split the blocks in halves. None if there is too little genome."""
        if len((common := dosages.common).blocks) < 2 * FEWEST_BLOCKS:
            return None
        starts = common.blocks[common.blocks[:, 0] >= common.middle, 0]
        centred, calls = common.centred[a][starts[0] :], common.calls[starts[0] :, own]
        are_unlinked = common.middle in common.unlinked[:, 0]
        return cls(common.first_half_axes[a], centred, calls, starts - starts[0], are_unlinked)

    def by_block(self, values: np.ndarray) -> FloatArray:
        return np.add.reduceat(values, self.starts, dtype=float)

    def variances(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """By block, in proportion to F_ST, 1 - F_IS and 1 + F_IS, each times the diversity."""
        people, leverage = len(self.axes), (self.axes**2).sum(axis=1)
        rest, squares = (1 - leverage - 1 / people).astype(np.float32), self.centred**2
        on_axes = ((self.centred @ self.axes) ** 2).sum(axis=1)
        # Each sample's own variance is taken away, or an inbred one would count as a group.
        among = (on_axes - squares @ leverage * people / (people - 1)) / people
        within = (self.calls == 1).astype(np.float32) @ rest / rest.sum()
        between = (squares.sum(axis=1) - on_axes) / rest.sum()
        return self.by_block(among), self.by_block(within), self.by_block(between)

    def population(self, tests: int) -> Population | None:
        """F_IS and F_ST, if there is structure."""
        among, within, between = self.variances()
        f_st = among.sum() / max((among + within + between).sum(), 1)
        if f_st < _LEAST_STRUCTURE or not is_clear(among, tests):
            return None
        return Population(_clear_share(between - within, between + within), float(f_st))

    def has_one_main_axis(self) -> bool:
        """Whether the leading axis has nearer all the variance among groups than an even share."""
        leading = self._replace(axes=self.axes[:, :1]).variances()[0].sum()
        return bool(leading >= self.variances()[0].sum() * (1 + 1 / len(self.axes.T)) / 2)

    def apart(self, group: BoolArray) -> tuple[FloatArray, float]:
        """By block, how much more a group differs from the rest than within each; and F_ST."""
        p, diversity, is_known = [], [], np.ones(len(self.calls), bool)
        for side in group, ~group:
            counts = np.array([(self.calls[:, side] == x).sum(1) for x in range(3)])
            is_known &= counts.sum(axis=0) >= 2
            # Kin are alike, but their own two genomes differ as much as anyone's.
            diversity.append((between_people(*counts), within_people(*counts)))
            p.append(frequency(counts))
        across = (p[0] + p[1] - 2 * p[0] * p[1]) * is_known
        inside = sum(max(x, key=lambda y: y @ is_known) for x in diversity) / 2 * is_known
        return self.by_block(across - inside), float(1 - inside.sum() / max(across.sum(), 1))


def migrants(dosages: Dosages) -> dict[str, str]:
    """Small groups from populations that were not sampled, where the rest are far more alike."""
    found = dict[str, str]()
    for a, name, own in dosages.populations(fewest=8):
        halves, sums = _Halves.of(dosages, a, own), dosages.block_sums[a]
        # An outbred sample's own two genomes tell a shared haplotype from shared ancestry.
        is_outbred = sums.heterozygotes.sum() > sums.distance.sum() / 2
        if halves is None or not (halves.are_unlinked or is_outbred):
            continue
        tests = 2 * _MIGRANT_AXES * len(dosages.members)
        axes = halves.axes.T[:_MIGRANT_AXES]
        for group in (standing_out(sign * x, len(x)) for x in axes for sign in (1, -1)):
            if group.sum() < 2:
                continue
            by_block, f_st = halves.apart(group)
            if f_st < 2 * _LEAST_STRUCTURE or not is_clear(by_block, tests):
                continue
            reason = f"a migrant: one of {group.sum()} with F_ST {f_st:.2f} from the rest of {name}"
            named = {x: reason for x, is_in in zip(dosages.samples[own], group) if is_in}
            rest = population(dosages.common.without(named), a, with_families=True)
            if f_st > 2 * rest.structure:
                found |= named
                break
    return found


def population(dosages: Dosages, a: int, *, with_families: bool = False) -> Population:
    """Whether population a lacks heterozygotes, and why.

    A random sample of a small population holds cousins and half siblings, who form groups on many
    axes. Groups that mate apart also lack a share F_ST of the heterozygotes (Wahlund's effect), and
    families do not. Families count as structure only `with_families`.
    """
    own = slice(*dosages.starts[a : a + 2])
    is_haploid = 2 * len(dosages.haploids.intersection(dosages.samples[own])) > own.stop - own.start
    sums = dosages.block_sums[a]
    within, between = sums.heterozygotes.sum(axis=1), sums.distance.sum(axis=1)
    total = 0.0 if is_haploid else _clear_share(between - within, between)
    halves = _Halves.of(dosages, a, own) if own.stop - own.start >= FEWEST_PEOPLE else None
    # If the halves are linked, carriers of one long haplotype form a group in both. Structure then
    # needs a lack of heterozygotes as evidence, and that says nothing in a selfer or on one locus.
    can_tell = halves is not None and (
        halves.are_unlinked or (0 < total < 0.9 and dosages.has_many_genealogies)
    )
    if not (halves and can_tell and (found := halves.population(len(dosages.members)))):
        return Population(total)
    # An excess of heterozygotes, as a filter on quality leaves, could hide Wahlund's effect.
    departure = max(total, _clear_share(within - between, between))
    may_mate_apart = is_haploid or departure > found.structure / 2 or halves.has_one_main_axis()
    structure = found.structure if may_mate_apart or with_families else 0.0
    return Population(min(found.inbreeding, total), structure)


def _clear_share(part: FloatArray, whole: FloatArray) -> float:
    share = float(part.sum() / max(whole.sum(), 1))
    return share if share > _LEAST_INBREEDING and is_clear(part) else 0.0
