"""An ld result in words. They come from the fitted graph, and so suit any model."""

import itertools as it
import re
from collections.abc import Iterator
from typing import Any

from coalscope.core.text import joined
from coalscope.inference.results import Estimate
from coalscope.ld.models import basis
from coalscope.ld.results import Result
from coalscope.ld.searching.results import Search
from coalscope.report import account, ld_causes, ld_search
from coalscope.report.account import Account, amount, side_of
from coalscope.report.citations import DEMES, GODAMBE, TWO_LOCUS, UNPHASED

_MOST_TOLD = 3  # events, or rates of migration; the table has the rest
_ESTIMATORS = {
    True: "The estimators used phased haplotypes.",
    False: f"The estimators were those for unphased genotypes ({UNPHASED}).",
}
_NUISANCE = (
    "Recombination that varies below the map's resolution, gene conversion and genotyping error "
    "were fitted with the history, under weak priors."
)


def describe(result: Result | Search) -> Account:
    if isinstance(result, Search):
        return ld_search.describe(result)
    story, has_pairs = _Story(result), bool(result.entries.cells)
    answer, *details = story.sentences()
    return Account(
        subject=f"Population history, from {'two-locus statistics' if has_pairs else 'a spectrum'}",
        answer=answer,
        details=details + ld_causes.sentences(result.causes),
        tables=ld_causes.tables(result.causes),
        basis=account.basis(result),
        meanings=story.meanings(),
        doubts=result.doubts(),
        assumptions="The method assumes neutrality, unrelated samples and the right model. Sizes "
        f"and times scale inversely with the {'recombination' if has_pairs else 'mutation'} rate, "
        "whose own error is not in the intervals.",
        methods=_methods(result) if has_pairs else _spectrum_methods(result),
    )


class _Story:
    def __init__(self, result: Result) -> None:
        self.graph, self.names = result.graph(), result.deme_labels()
        self.parameters, self.time_unit = result.parameters, self.graph.time_units
        for deme in reversed(self.graph.demes):  # one that merely goes on takes its heir's name
            heirs = [x.name for x in self.graph.demes if self._ended_into(x) == [deme.name]]
            if len(heirs) == 1 and self.names[deme.name] not in result.populations:
                self.names[deme.name] = self.names[heirs[0]]

    def _ended_into(self, deme: Any) -> list[str]:
        return [name for name in deme.ancestors if self.graph[name].end_time == deme.start_time]

    def _amount(self, value: float, unit: str = "") -> str:
        """A number of the graph, with the interval of the parameter that set it."""
        found = self._source(value)
        return amount(found, unit) if found else f"{float(f'{value:.3g}'):,.10g} {unit}".strip()

    def _source(self, value: float) -> Estimate | None:
        matches = {p for p in self.parameters.values() if p.estimate == value}
        return matches.pop() if len(matches) == 1 else None

    def _ago(self, time: float) -> str:
        return self._amount(time, f"{self.time_unit} ago")

    def _listed(self, demes: Any) -> str:
        return joined(dict.fromkeys(self.names[name] for name in demes))

    def sentences(self) -> list[str]:
        if len(self.graph.demes) == 1:
            return self._sizes_through_time(self.graph.demes[0])
        events = [text for _, text in sorted(self._events(), key=lambda event: -event[0])]
        if len(events) > _MOST_TOLD + 1:
            events[_MOST_TOLD:] = [f"There were {len(events) - _MOST_TOLD} later events."]
        sizes = [
            f"{self._amount(x.epochs[-1].end_size)} in {self.names[x.name]}"
            for x in self.graph.demes
            if x.end_time == 0
        ]
        today = [f"The effective number of diploids today is {joined(sizes)}."] * bool(sizes)
        return [*events, *today, *self._migration()] or ["The model has no event to report."]

    def _sizes_through_time(self, deme: Any) -> list[str]:
        oldest, *later = deme.epochs
        name, size = self.names[deme.name], self._amount(oldest.end_size, "diploids")
        if not later:
            return [f"The effective size of {name}, taken as constant, is {size}."]
        steps = []
        for before, epoch in it.pairwise(deme.epochs):
            when = self._ago(epoch.start_time)
            if epoch.start_size == epoch.end_size:
                steps.append(f"became {self._amount(epoch.start_size)} about {when}")
                continue
            is_joined = epoch.start_size == before.end_size
            start = "" if is_joined else f" from {self._amount(epoch.start_size)}"
            end = self._amount(epoch.end_size)
            steps.append(f"changed steadily{start} to {end}, beginning {when}")
        return [f"The effective size of {name} was {size}, and {', and then '.join(steps)}."]

    def _events(self) -> Iterator[tuple[float, str]]:
        births: dict[Any, list[str]] = {}
        for deme in (x for x in self.graph.demes if x.ancestors):
            births.setdefault((deme.start_time, *deme.ancestors), []).append(deme.name)
        for (time, *parents), children in births.items():
            who, when = self._listed(children), self._ago(time)
            noun = "population" + "s" * (len(children) > 1)
            if len(parents) > 1 and who in map(self.names.get, parents):
                yield self._pulse(time, children[0], parents, self.graph[children[0]].proportions)
            elif len(parents) > 1:
                share = self._amount(self.graph[children[0]].proportions[0])
                formed = f"The {noun} {who} formed from {self._listed(parents)} {when}"
                yield time, f"{formed}, with a share of {share} from the first."
            elif self.graph[parents[0]].end_time < time:
                yield time, f"The {noun} {who} split from {self._listed(parents)} {when}."
            elif len(children) > 1:
                yield time, f"The populations {who} split {when}."
        for pulse in self.graph.pulses:
            yield self._pulse(pulse.time, pulse.dest, pulse.sources, pulse.proportions)

    def _pulse(self, time: float, dest: str, sources: Any, shares: Any) -> tuple[float, str]:
        parts = (
            f"{self._amount(share)} of its ancestry from {self.names[source]}"
            for source, share in zip(sources, shares)
            if self.names[source] != self.names[dest]
        )
        return time, f"A pulse {self._ago(time)} gave {self.names[dest]} {joined(parts)}."

    def _flows(self) -> Iterator[tuple[float, str]]:
        by_rate: dict[float, set[tuple[str, str]]] = {}
        for x in self.graph.migrations:
            by_rate.setdefault(x.rate, set()).add((x.source, x.dest))
        for rate, pairs in by_rate.items():
            demes = [x.name for x in self.graph.demes if any(x.name in pair for pair in pairs)]
            if pairs == set(it.permutations(demes, 2)):
                among = f"among {self._listed(demes)}"
                among = "among all" if len(demes) == len(self.graph.demes) else among
                yield rate, f"between {self._listed(demes)}" if len(demes) == 2 else among
            else:
                ways = (f"from {self.names[a]} to {self.names[b]}" for a, b in sorted(pairs))
                yield rate, joined(ways)

    def _migration(self) -> list[str]:
        sentences = []
        for rate, where in (flows := list(self._flows())):
            found = self._source(rate)
            if not rate and (not found or found.fixed):
                sentences.append(f"No migration was allowed {where}.")
                continue
            doubt = ", so it may be absent" * bool(found and side_of(found, 0) == 0)
            sentences.append(f"Migration {where} is {self._amount(rate, 'per generation')}{doubt}.")
        return sentences if len(flows) <= _MOST_TOLD else []

    def _roles(self) -> Iterator[tuple[float, str]]:
        for deme in self.graph.demes:
            name, is_plain = self.names[deme.name], len(deme.epochs) == 1
            if deme.ancestors and name not in map(self.names.get, deme.ancestors):
                yield deme.start_time, f"when {name} began"
            elif len(deme.ancestors) > 1:
                yield deme.start_time, f"time of the pulse into {name}"
            if len(deme.ancestors) > 1:
                for source, share in zip(deme.ancestors, deme.proportions):
                    yield share, f"share of {name} from {self.names[source]}"
            for i, epoch in enumerate(deme.epochs):
                period = "" if is_plain else f" in epoch {i + 1} of {len(deme.epochs)}"
                if epoch.start_size == epoch.end_size:
                    yield epoch.start_size, f"size of {name}{period}"
                else:
                    yield epoch.start_size, f"first size of {name}{period}"
                    yield epoch.end_size, f"last size of {name}{period}"
                if i:
                    yield epoch.start_time, f"when epoch {i + 1} of {name} began"
        for pulse in self.graph.pulses:
            yield pulse.time, f"time of the pulse into {self.names[pulse.dest]}"
            for source, share in zip(pulse.sources, pulse.proportions):
                yield share, f"share of {self.names[pulse.dest]} from {self.names[source]}"
        yield from ((rate, f"migration {where}") for rate, where in self._flows())

    def meanings(self) -> dict[str, str]:
        """What each parameter sets in the model, where that can be told from its value."""
        roles, found = list(self._roles()), {}
        for name, p in self.parameters.items():
            own = [role for value, role in roles if value == p.estimate]
            if own and self._source(p.estimate):
                births = [x[1] for role in own if (x := re.fullmatch("when (.*) began", role))]
                found[name] = f"when {joined(births)} began" if births else "; ".join(own[:2])
        return found


def _methods(result: Result) -> str:
    options, design, whom = result.provenance.options, result.design, result.populations
    if design.samples:
        whom = [f"{name} ({count:,} samples)" for name, count in zip(whom, design.samples)]
    chosen = joined(options.get("statistics") or ["D²", "Dz", "π₂", "heterozygosity"])
    bins, span = _fitted_edges(result), "within and between" if design.between_bins else "within"
    distances = f", at {design.rate:g} per base" if design.rate else ", by a genetic map"
    sentences = [
        f"We fitted {account.the_model(result)}, expressed in Demes ({DEMES}), to the two-locus "
        f"statistics ({TWO_LOCUS}) of {joined(whom)}, using {result.data}.",
        *account.quality_check(result),
        f"The statistics were {chosen}, normalised by π₂ and heterozygosity in "
        f"{result.normalised_by}.",
        f"Pairs of sites fell into {len(bins) - 1} bins of distance from {bins[0]:g} to "
        f"{bins[-1]:g} Morgans{distances if design.samples else ''}.",
        *([] if design.phased is None else [_ESTIMATORS[design.phased]]),
        *(x.replace("Allowing", "We allowed", 1) for x in design.remarks),
        *[_NUISANCE] * bool(result.nuisance),
        f"The composite likelihood was Gaussian, with the covariance {span} bins.",
    ]
    if options.get("mutation_rate"):
        sentences.append(
            f"Absolute heterozygosity was fitted too, with a mutation rate of "
            f"{options['mutation_rate']:g} per base over {options['callable_length']:,.0f} bases."
        )
    sentences += ld_causes.methods(result.causes)
    if any(result.curvature.bias):
        sentences.append("Estimates were corrected for the bias that a block jackknife measured.")
    return " ".join([*sentences, account.fitting(result, _intervals(result))])


def _spectrum_methods(result: Result) -> str:
    noise = "allow for linkage, with the spectrum's noise simulated under the fit"
    sentences = [
        f"We fitted {account.the_model(result)}, expressed in Demes ({DEMES}), to {result.data} "
        f"from {joined(result.populations)}.",
        *result.design.remarks,
        "Its expectation was exact, and the likelihood Gaussian.",
        account.fitting(result, {"godambe": noise, "simulation": noise}),
    ]
    return " ".join(sentences)


def _fitted_edges(result: Result) -> list[float]:
    edges, count = result.entries.bins, len(result.entries.bins) - 1
    two_locus = len(basis.names(len(result.populations))[0]) * count
    used = [cell % count for cell in result.entries.cells if cell < two_locus]
    return edges[min(used) : max(used) + 2] if used else edges


def _intervals(result: Result) -> dict[str, str]:
    units = len(result.curvature.scores or ())
    if result.data.startswith("imported"):
        parts, drawn = f"{units} bootstrap sets", "refits to the imported bootstrap sets"
    else:
        parts = f"{units} parts of the genome, of about equal size"
        drawn = f"REPLICATES bootstrap replicates over {parts}"
    is_widened = (result.curvature.degrees_of_freedom or units) < units - 1
    widened = ", and were widened for the noise in the weights" * is_widened
    if result.provenance.options.get("sfs_file"):
        parts, widened = "the spectrum's noise simulated under the fit", ""
    return {
        "jackknife": f"come from a moving-block jackknife over {parts}",
        "godambe": f"come from the Godambe information ({GODAMBE}), with {parts}{widened}",
        "bootstrap": f"come from {drawn}",
        "simulation": f"allow for linkage, with {parts}",
    }
