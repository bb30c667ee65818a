"""The power and the errors that `ibd call` measured on each stretch of chromosome."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key

STEP_CM = 0.1  # of the tables of lengths
PIECE_CM = 1.0  # of a mosaic pair
LENGTHS_CM = np.arange(1, 30.1, 0.5)  # those from which the shortest length is chosen
FALSE_SHARE = 0.25  # the most that chance may contribute to the calls that are used

_TAIL_RUNS = 200  # the longest runs, whose mean excess continues the distribution


class Stretch(msgspec.Struct, frozen=True, kw_only=True):
    """A chromosome, or a part of one between wide gaps, from its first usable site to its last."""

    chromosome: str
    span_bp: tuple[int, int]
    length_cm: float
    sites: int
    shortest_cm: float  # of its calls
    fewest_mismatches: int  # in 64 sites, to end a run; kept as a record of how it was called
    errors_per_cm: float  # opposite homozygotes within shared segments
    breaks_per_cm: float  # those that end a run
    power: float  # to call half or more of a planted segment, of one to two times `shortest_cm`
    shift_cm: float  # the planted segments' mean overshoot, less what `chance_runs` implies
    chance_runs: list[float]  # in a mosaic pair, by length in steps; the first is always 0

    def starting_at(self, shortest_cm: float) -> "Stretch":
        return msgspec.structs.replace(self, shortest_cm=shortest_cm)


def lengths_by_name(stretches: Sequence[Stretch]) -> dict[str, float]:
    """A stretch has its chromosome's name, with its own bases if there are several."""
    keys = [chromosome_key(x.chromosome) for x in stretches]
    times = Counter(keys)
    return {
        key if times[key] == 1 else "{}:{}-{}".format(key, *x.span_bp): x.length_cm
        for key, x in zip(keys, stretches)
    }


def lengths_from(least_cm: float) -> FloatArray:
    return np.append(least_cm, LENGTHS_CM[least_cm < LENGTHS_CM])


def clear_of_mismatches(runs: FloatArray) -> FloatArray:
    """The chance that so many steps from a random point hold no end of a run.

    It is also the chance that a call overshoots an end of its segment by that much.
    """
    longer = np.cumsum(runs[::-1])[::-1]
    beyond = np.append(np.cumsum(longer[:0:-1])[::-1], 0)
    return beyond / beyond[0]


def mean_overshoot_cm(runs: FloatArray) -> float:
    """At one end."""
    return STEP_CM * float(clear_of_mismatches(runs).sum() - 0.5)


def with_smooth_tail(counts: FloatArray) -> FloatArray:
    """Counts of runs by length, with the longest few spread out as an exponential tail."""
    longer = np.cumsum(counts[::-1])[::-1]
    start = max(int(np.count_nonzero(longer >= _TAIL_RUNS)) - 1, 1)
    steps = np.arange(len(counts) - start)
    excess = steps @ counts[start:] / longer[start]
    tail = (excess / (1 + excess)) ** steps
    return np.append(counts[:start], longer[start] * tail / tail.sum())


def pooled_runs(stretches: Sequence[Stretch]) -> FloatArray:
    """Chance runs of one pair on all these stretches, by length."""
    total = np.zeros(max(len(x.chance_runs) for x in stretches))
    for stretch in stretches:
        total[: len(stretch.chance_runs)] += stretch.chance_runs
    return total


def false_calls(runs: FloatArray, lengths_cm: FloatArray) -> FloatArray:
    """The number of chance `runs` that are at least as long as each of these lengths."""
    longer = np.cumsum(runs[::-1])[::-1] - runs / 2
    return np.interp(lengths_cm, STEP_CM * np.arange(len(runs)), longer, right=0)


def supported_length(
    stretches: Sequence[Stretch], lengths_cm: Sequence[FloatArray], people: int, least_cm: float
) -> float:
    """The shortest length that leaves most true calls, while few are false.

    `lengths_cm` has the calls of each stretch. A stretch serves only from its own shortest length.
    """
    tried, pairs = lengths_from(least_cm), people * (people - 1) / 2
    calls, false = np.zeros((2, len(tried)))
    for stretch, own in zip(stretches, lengths_cm):
        serves = tried >= stretch.shortest_cm
        calls += serves * (len(own) - np.sort(own).searchsorted(tried))
        false += serves * pairs * false_calls(np.array(stretch.chance_runs), tried)
    true = np.where(false <= FALSE_SHARE * calls, calls - false, 0)
    if not true.any():
        raise too_sparse(stretches)
    return float(tried[true.argmax()])


def too_sparse(stretches: Sequence[Stretch]) -> InputError:
    cause = "these genotypes are too sparse to tell shared segments from chance"
    if stretches:
        per_cm = sum(x.sites for x in stretches) / sum(x.length_cm for x in stretches)
        cause += f": they have {per_cm:.2g} usable SNPs per cM, or the samples share too little"
    return InputError(
        f"{cause}.",
        "Segments need about 10 common SNPs per cM, on chromosomes of 30 cM or more, and calls "
        "that show heterozygotes. Check that the map is right. `coalscope ld` needs fewer SNPs.",
    )


def quality(stretches: Sequence[Stretch]) -> dict[str, Any]:
    """The measurements of all the stretches together."""
    shortest_cm = max(x.shortest_cm for x in stretches)
    lengths, runs = np.array([x.length_cm for x in stretches]), pooled_runs(stretches)

    def mean(name: str) -> float:
        return float(np.average([getattr(x, name) for x in stretches], weights=lengths))

    return {
        "shortest_cm": shortest_cm,
        "snps_per_cm": float(sum(x.sites for x in stretches) / lengths.sum()),
        "power": mean("power"),
        "overshoot_cm": 2 * mean_overshoot_cm(runs) + mean("shift_cm"),
        "false_calls_per_pair": float(false_calls(runs, np.array(shortest_cm))),
        "errors_per_cm": mean("errors_per_cm"),
        "breaks_per_cm": mean("breaks_per_cm"),
    }


def breaks_error(stretches: Sequence[Stretch]) -> float:
    """The standard error of the breaks per cM, from their scatter among the stretches.

    One stretch more, with a scatter of half the mean, keeps a few from seeming exact.
    """
    lengths, rates = np.array([(x.length_cm, x.breaks_per_cm) for x in stretches]).T
    mean = (shares := lengths / lengths.sum()) @ rates
    variance = shares @ (rates - mean) ** 2 + (mean / 2) ** 2 / len(rates)
    return float(np.sqrt(variance * shares @ shares))


def quality_rows(measured: dict[str, Any] | None) -> list[tuple[str, Any]]:
    """`quality`, as the terminal shows it."""
    words = {
        "shortest_cm": "shortest length that the data support (cM)",
        "snps_per_cm": "usable SNPs per cM",
        "power": "share of planted segments found",
        "overshoot_cm": "mean overshoot of both ends (cM)",
        "false_calls_per_pair": "false calls per pair",
        "breaks_per_cm": "breaks per cM, from genotyping errors",
    }
    return [(x, float(f"{measured[name]:.3g}")) for name, x in words.items()] if measured else []
