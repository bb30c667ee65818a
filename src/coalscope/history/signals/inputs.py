"""Which kind of data each input is, and the signals that they give for one population."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from coalscope import ibd, ld, sfs
from coalscope.core import parts, storage
from coalscope.core.errors import InputError, listing
from coalscope.core.tables.reading import Sheet, TableSource
from coalscope.genome.samples import Samples, read_samples
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import NoSpectrumError, is_named_spectrum, read_spectrum
from coalscope.genotypes.dataset import EVERYONE
from coalscope.genotypes.formats import holds_genotypes
from coalscope.genotypes.formats.vcf import READABLE
from coalscope.history import long_range
from coalscope.history.long_range.likelihood import inbreeding
from coalscope.history.signal import Signal, require_one_age
from coalscope.history.signals import inversions, segments, short_range, spectrum
from coalscope.ibd.calling.calls import holds_calls
from coalscope.ibd.data.layouts import FORMATS
from coalscope.sfs.fitting.classes import masking

log = logging.getLogger(__name__)

GENOTYPES, SEGMENTS, SPECTRUM = "genotypes", "segments", "a spectrum"
_STATS: dict[str, Any] = {x.method: x for x in (long_range.Stats, ibd.Stats, ld.Stats, sfs.Stats)}
_SHORT_RANGE = 1e-3  # Morgans: where long-range LD takes over


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's options, with `fit`'s meanings."""

    samples: Any
    population: str | None
    mutation_rate: float | None
    callable_length: float | None
    calls: str
    errors: Any
    screen: bool
    of_genotypes: dict[str, Any]  # for `long_range.stats`
    of_segments: dict[str, Any]  # for `ibd.stats`
    of_spectrum: dict[str, Any]  # for `read_spectrum`

    def mutations(self, known_length: float | None) -> float | None:
        """In a generation, over all of the callable genome."""
        if self.mutation_rate is None:
            return None
        if (length := self.callable_length or known_length) is None:
            raise InputError(
                "--mutation-rate needs --callable-length, the bases at which a site would be seen.",
                "An all-sites VCF, a gVCF or --keep shows that length.",
            )
        return self.mutation_rate * length


@dataclass
class Study:
    """The signals of one population."""

    population: str | None
    signals: list[Signal] = field(default_factory=list)
    stats: list[Any] = field(default_factory=list)  # that they came from

    def choose(self, populations: Sequence[str]) -> str:
        """The population to use, among those that some stats hold."""
        if len(populations) == 1 and (self.population is None or populations[0] == EVERYONE):
            if populations[0] != EVERYONE:
                self.population = populations[0]
            return populations[0]
        if self.population not in populations:
            cause = (
                f"no population {self.population}." if self.population else "several populations."
            )
            raise InputError(
                f"the data have {cause}", f"Give --population: {listing(populations)}."
            )
        return str(self.population)


def study(inputs: Sequence[Any], request: Request) -> Study:
    by_kind = defaultdict(list)
    for source in inputs:
        by_kind[kind_of(source)].append(source)
    for one, other in ((GENOTYPES, "history"), (SEGMENTS, "ibd"), (SPECTRUM, "sfs")):
        if one in by_kind and other in by_kind:
            raise InputError(f"both {one} and {other} stats are given.", "Give one or the other.")
    _warn_of_unused(request, by_kind)
    found = Study(request.population)
    table = None if request.samples is None else read_samples(request.samples)
    if table and table.populations:
        found.choose(list(table.members()))
    stats = {x: _merged(x, by_kind[x]) for x in _STATS if x in by_kind}
    if GENOTYPES in by_kind:
        stats["history"] = _of_genotypes(by_kind[GENOTYPES], table, found.population, request)
    if SEGMENTS in by_kind:
        stats["ibd"] = segments.read(by_kind[SEGMENTS], table, **request.of_segments)
    found.stats += stats.values()
    _add_ld(found, stats.get("history"), stats.get("ld"), request)
    if "ibd" in stats:
        own = _members(stats["ibd"], found)
        found.signals.append(segments.signal(own, request.errors, request.screen))
    if spectra := [stats["sfs"]] if "sfs" in stats else by_kind[SPECTRUM]:
        _add_spectrum(found, spectra, request)
    elif request.mutation_rate and not any(x.name == short_range.NAME for x in found.signals):
        log.warning("--mutation-rate was not used: it needs short-range LD or a spectrum.")
    return found


def kind_of(source: Any) -> str:
    """A kind of data, or the method whose stats it is."""
    if isinstance(source, storage.StatsFile):
        return source.method
    if holds_genotypes(source):
        return GENOTYPES
    if isinstance(source, Spectrum | np.ndarray):
        return SPECTRUM
    if isinstance(source, str | PathLike):
        if not Path(source).is_file():  # a pipe cannot be looked into
            return GENOTYPES
        if (kind := storage.kind_of(source)) == storage.STATS:
            return storage.method_of(source, kind)
        if is_named_spectrum(source):
            return SPECTRUM
        if kind not in (None, storage.SEGMENTS):
            remedy = "Give genotypes, segments, a spectrum or a stats file."
            raise InputError("this is not data that a history can come from.", remedy, file=source)
    if holds_calls(source):
        return SEGMENTS
    with Sheet(source) as sheet:
        layout = next(filter(None, (x.layout(sheet) for x in FORMATS.values())), None)
        # A spectrum's counts and mask can look like two segments among numbered samples.
        rows = sum(row.line >= layout.first_line for row in sheet.head) if layout else 0
        return SEGMENTS if layout and (layout.header or rows > 2) else SPECTRUM


def _merged(method: str, sources: list[Any]) -> Any:
    kind = _STATS[method]
    named = [
        (f"stats {i}", x) if isinstance(x, kind) else (str(x), kind.load(x))
        for i, x in enumerate(sources, 1)
    ]
    return (parts.merge(named) if len(named) > 1 else named[0][1]).whole()


def with_populations(samples: TableSource, table: Samples, population: str | None) -> TableSource:
    """The `table` that was read from `samples`, in a form that `stats` can read again.

    That needs a column of populations, and cannot read a pipe a second time.
    """
    is_pipe = isinstance(samples, str | PathLike) and not Path(samples).is_file()
    if table.populations and not is_pipe:
        return samples
    import pandas

    names = table.populations or population or EVERYONE
    ages = {} if table.ages is None else {"age_generations": table.ages}
    return pandas.DataFrame({"id": table.ids, "population": names, **ages})


def _of_genotypes(
    genotypes: list[Any], table: Samples | None, population: str | None, request: Request
) -> long_range.Stats:
    samples = with_populations(request.samples, table, population) if table else None
    chosen = [population] if population else None
    return long_range.stats(genotypes, samples=samples, populations=chosen, **request.of_genotypes)


def _warn_of_unused(request: Request, kinds: Collection[str]) -> None:
    """Stats and spectra are already sums, so no choice of samples, sites or map can change them."""
    given = request.of_genotypes | {"samples": request.samples}
    if request.mutation_rate and (SPECTRUM in kinds or "sfs" in kinds):
        given["rate"] = None  # it says how tightly the spectrum's sites are linked
    for name in "samples", "map", "rate", "mask", "region", "keep":
        users = [GENOTYPES] if name in ("region", "keep") else [GENOTYPES, SEGMENTS]
        if given[name] is not None and not any(x in kinds for x in users):
            log.warning("--%s was not used: it applies only to %s.", name, " and ".join(users))


def _add_ld(
    found: Study, far: long_range.Stats | None, near: ld.Stats | None, request: Request
) -> None:
    """Add short-range LD. It is optional beside long-range LD, unless the user gave it."""
    is_given, wrong, inbred = near is not None, None, None
    if far is not None:
        name = found.choose(far.populations)
        far, near, doubts = inversions.left_out(far, near or far.short_range, name)
        signal = long_range.signal(far, name, request.calls)
        found.signals.append(replace(signal, doubts=[*signal.doubts, *doubts]))
        wrong, inbred = far.sums[far.populations.index(name)].wrong_calls(), inbreeding(far, name)
    if near is None:
        return
    own = short_range.one_population(near, found.choose(near.populations))
    require_one_age(own.ages_in(own.populations[0]))
    mutations = request.mutations(own.callable_length)
    farthest = _SHORT_RANGE if far else None
    try:
        found.signals.append(
            short_range.signal(own, mutations, farthest, request.calls, wrong, inbred)
        )
    except InputError as error:
        if is_given:
            raise
        log.info("Fitting without short-range LD, since %s", str(error).splitlines()[0])


def _members(stats: ibd.Stats, found: Study) -> ibd.Stats:
    if not stats.populations or (stats.by_population and len(set(stats.populations)) == 1):
        return stats
    name = found.choose(list(dict.fromkeys(stats.populations)))
    return segments.among(stats, np.array(stats.populations) == name)


def _add_spectrum(found: Study, sources: list[Any], request: Request) -> None:
    if len(sources) > 1:
        raise InputError("several spectra are given.", "Give one, or the stats of each part.")
    source, length, doubts = sources[0], None, []
    if isinstance(source, sfs.Stats):
        name = found.choose(source.populations)
        require_one_age(source.genomes_by_age(name))
        length, doubts = source.callable_length(name), source.warnings
        doubts += source.length_doubts * bool(request.mutation_rate)
        source = source.spectrum(name, folded=request.of_spectrum["folded"])
    try:
        read = masking(read_spectrum(source, **request.of_spectrum), None)
    except NoSpectrumError:
        cause = "found no genotypes, segments or spectrum."
        remedy = "A table of samples goes after --samples, and a genetic map after --map."
        raise InputError(cause, f"{remedy} {READABLE}", file=source) from None
    if (mutations := request.mutations(length)) is None and not found.signals:
        raise InputError(
            "a spectrum alone shows the shape of a history, but not its sizes or times.",
            "Give --mutation-rate and --callable-length, or give the genotypes with a map.",
        )
    rate = request.of_genotypes["rate"]
    per_crossover = request.mutation_rate / rate if request.mutation_rate and rate else None
    found.signals.append(spectrum.signal(read, mutations, per_crossover, doubts))
