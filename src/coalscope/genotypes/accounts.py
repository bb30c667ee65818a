"""The records that every method's stats keep: what was left out, and how many bases were called."""

import logging
from collections.abc import Sequence
from typing import Any

from msgspec import field
from msgspec.structs import replace

from coalscope.core import parts
from coalscope.core.errors import InputError, listing
from coalscope.core.text import aligned
from coalscope.genotypes import callable_bases
from coalscope.genotypes.callable_bases import CallableBases
from coalscope.genotypes.calling.findings import Calling
from coalscope.genotypes.quality.findings import ORGANELLE, PARALOG, SEX_LINKED, Screening

log = logging.getLogger(__name__)

_SLIGHT_LOSS = 0.01  # of the sites
_UNCHECKED = (
    "Some of these stats were made before coalscope checked samples and sites. "
    "Run `coalscope check` on the genotypes."
)


class Accounts(parts.Mergeable, frozen=True, kw_only=True):
    dropped: dict[str, int]  # records, by reason
    calls_dropped: dict[str, int] = field(default_factory=dict)  # taken as missing, by reason
    callable_bases: CallableBases = field(default_factory=CallableBases)
    screening: Screening | None = None  # None in a task's result, and in a file from 0.2.0
    calling: Calling | None = None  # likewise
    kinship: Any = None  # an array in a file from 0.2.0, and otherwise unused

    @property
    def samples_left_out(self) -> dict[str, str]:
        """The samples that the quality check left out, each with the reason."""
        return self.screening.samples_left_out if self.screening else {}

    @property
    def sites_left_out(self) -> dict[str, int]:
        """The sites that the quality check left out, by reason."""
        return {x: n for x, n in self.dropped.items() if x in (SEX_LINKED, ORGANELLE, PARALOG)}

    @property
    def warnings(self) -> list[str]:
        """The warnings of the quality check."""
        found = self.screening.warnings if self.screening else [_UNCHECKED]
        return [*dict.fromkeys(found + (self.calling.doubts if self.calling else []))]

    @property
    def remarks(self) -> list[str]:
        """What was found about the calls, and allowed for."""
        return self.calling.remarks if self.calling else []

    def _length_doubts(self, used: int, others: dict[str, int]) -> list[str]:
        """A length from the user may hold bases whose sites the check left out, or these `others`.

        Only the user knows whether it does, and the sites do not say how many bases they stand for.
        """
        gone = self.sites_left_out | others
        share = sum(gone.values()) / max(used + sum(gone.values()), 1)
        if share < _SLIGHT_LOSS or self.callable_bases.counted or self.callable_bases.kept:
            return []
        return [
            f"{share:.0%} of the sites were left out ({listing(gone)}). If --callable-length "
            "counts their bases, sizes and times are too small by about that share. Subtract "
            "them, or give the callable bases with --keep."
        ]

    def _accounts_summary(self) -> dict[str, Any]:
        names = "dropped", "calls_dropped", "samples_left_out", "sites_left_out", "warnings"
        return {name: getattr(self, name) for name in (*names, "remarks")}

    def _accounts_text(self) -> list[str]:
        tables: dict[str, dict[str, Any]] = {
            "samples left out": self.samples_left_out,
            "records left out": self.dropped,
            "calls taken as missing": self.calls_dropped,
        }
        found = [aligned([(title, ""), *x.items()]) for title, x in tables.items() if x]
        return found + self.remarks


def report(screening: Screening | None) -> None:
    screening = screening or Screening()
    for name, reason in screening.samples_left_out.items():
        log.warning("Left out sample %s: %s.", name, reason)
    for warning in screening.warnings:
        log.warning("%s", warning)


def report_calling(calling: Calling) -> None:
    for remark in calling.remarks:
        log.info("%s", remark)
    for doubt in calling.doubts:
        log.warning("%s", doubt)


def add(many: Sequence[Accounts]) -> dict[str, Any]:
    """The fields of `Accounts` for several tasks, parts or runs together."""
    return {
        "dropped": parts.all_dropped(x.dropped for x in many),
        "calls_dropped": parts.all_dropped(x.calls_dropped for x in many),
        "callable_bases": callable_bases.add([x.callable_bases for x in many]),
        "screening": _screening_of(many),
        "calling": _calling_of(many),
    }


def _calling_of(many: Sequence[Accounts]) -> Calling | None:
    """The findings on calls of the run that read most, among those that lacked heterozygotes."""
    found = [(x.calling, x.screening.sites_seen) for x in many if x.calling and x.screening]
    return max(found, key=lambda x: (bool(x[0].homozygosity), x[1]))[0] if found else None


def _screening_of(many: Sequence[Accounts]) -> Screening | None:
    """The quality check of the run that read most, with all warnings and the strictest filter."""
    if not (found := [x.screening for x in many if x.screening]):
        return None
    filters = [x.frequency_filter for x in found if x.frequency_filter]
    return replace(
        max(found, key=lambda x: x.sites_seen),
        warnings=[*dict.fromkeys(warning for x in many for warning in x.warnings)],
        frequency_filter=max(filters, key=lambda x: x.frequency, default=None),
    )


def check_same_samples(runs: Sequence[Any]) -> None:
    """Refuse runs whose separate quality checks left out different samples."""
    left_out = [set(run.samples_left_out) for run in runs]
    kept = [{name: set(x) for name, x in run.samples.items()} for run in runs]
    if all(x == kept[0] for x in kept):
        return
    if not (disputed := sorted(set.union(*left_out) - set.intersection(*left_out))):
        raise InputError("these files have their samples in different populations.")
    raise InputError(
        f"the quality check left out {listing(disputed)} in some of these runs, and not in others.",
        "Give every job all the chromosomes, and share the work with --part I/N: all the parts "
        "then leave out the same samples.",
    )
