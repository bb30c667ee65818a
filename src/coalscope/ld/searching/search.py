"""`ld search`: the models that the data support."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from coalscope.core import parallel, provenance, storage
from coalscope.core.arguments import checked
from coalscope.core.errors import (
    InputError,
    check_generation_time,
    check_range,
    choose,
)
from coalscope.core.parts import checkpoints
from coalscope.core.provenance import Provenance
from coalscope.core.storage import FilePath
from coalscope.demography import parameter_files
from coalscope.genotypes.quality.calls import KINDS
from coalscope.inference.engine import Settings
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import fit as fitting
from coalscope.ld.fitting.posing import Posed, Study
from coalscope.ld.fitting.request import Request, is_exact, mutations
from coalscope.ld.searching import candidates, consensus, results
from coalscope.ld.searching.candidates import Fitter
from coalscope.ld.searching.exploration import Exploration, Remember, Verdict
from coalscope.ld.searching.moves import Knowledge, Start
from coalscope.ld.searching.results import Candidate, Search

MOST_POPULATIONS = 5
_REJECTED_SHOWN = 2


@checked
def search(
    stats: Stats | FilePath,
    *,
    output: FilePath | None = None,
    outgroup: str | None = None,
    together: Sequence[Sequence[str]] = (),
    apart: Sequence[Sequence[str]] = (),
    events: Sequence[str] | None = None,
    most_events: int = 8,
    calls: str = "auto",
    allow_filtered: bool = False,
    distances: str | None = None,
    bins_from: float | None = None,
    bins_to: float | None = None,
    with_sfs: bool | None = None,
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    generation_time: float | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Search:
    """Find the trees, the gene flow and the changes of size that the data support.

    Args:
        stats: The output of `stats`, for 1 to 5 populations.
        output: A folder for the result, and for each model as Demes YAML with its parameter file.
            A search that is interrupted resumes from there.
        outgroup: The population that split first.
        together: Groups of populations, each of which forms a clade.
        apart: Groups of populations that have exchanged no genes since they split.
        events: The kinds of event to try: "size-change", "growth", "migration", "one-way",
            "secondary-contact", "admixture" and "unsampled". By default all; or "none".
        most_events: The most events that one model may have.
        calls: How the genotypes were called, as in `fit`. By default, this is read from the data.
        allow_filtered: Search although rare alleles seem to be missing.
        distances: "auto", or "exact" to take the map at its word.
        bins_from: The closest bin to use, in Morgans.
        bins_to: The farthest bin to use, in Morgans.
        with_sfs: Whether to use the joint spectrum. By default, if it can be trusted.
        mutation_rate: Per base, to fit absolute heterozygosity.
        callable_length: The bases that were called, if the stats do not hold them.
        generation_time: In years, to add the times in years.
        jobs: Cores to use. By default, all that are allowed.
        scheduler: A Dask scheduler's address, or a Client.

    Returns:
        The models that are not rejected against the best, and what they agree on.

    Examples:
        >>> found = ld.search("ld.npz", events=["migration"])
        >>> found.best.tree, found.best.supported
        ('(north,south)', True)
    """
    call = provenance.Call.of("ld.search", locals(), by_name=["stats", "output"])
    check_range("--most-events", most_events, 0, 30)
    check_generation_time(generation_time)
    source = _searchable(stats)
    knowledge = Knowledge.of(source.populations, events, outgroup, together, apart, most_events)
    if mutation_rate is not None and callable_length is None:
        callable_length = source.callable_length
    request = Request(
        calls=choose("kind of calls", calls, KINDS),
        allow_filtered=allow_filtered,
        is_exact=is_exact(distances, source),
        bins_from=bins_from,
        bins_to=bins_to,
        with_spectrum=with_sfs,
        mutations=mutations(mutation_rate, callable_length, fit_rate=False),
    )
    record = call.record([stats], callable_length=callable_length)
    with parallel.workers(jobs, scheduler), ExitStack() as stack:
        study, kept = Study.of(source, request, Settings(starts=1), {}, None, False), None
        if output is not None:
            results.folder(Path(output)).claim()
            kept = stack.enter_context(checkpoints.until_saved(Path(output, "search"), None))
        found = _run(study, knowledge, record, _memory(kept, study, record))
        if output is not None:
            found.write(output)
    return found


def _searchable(stats: Stats | FilePath) -> Stats:
    if not isinstance(stats, Stats) and storage.kind_of(stats) != storage.STATS:
        cause = "a search holds out blocks of the genome, so it needs the output of `ld stats`."
        raise InputError(cause, "Run that on the genotypes.", file=stats)
    found = stats if isinstance(stats, Stats) else Stats.load(stats)
    if (count := len(found.populations)) > MOST_POPULATIONS:
        cause = f"there are {count} populations; a search is limited to {MOST_POPULATIONS}."
        raise InputError(cause, "Choose among them with `ld stats --populations`.")
    return found


def _memory(folder: Path | None, study: Study, record: Provenance) -> Remember:
    """A search is deterministic, so it resumes by replaying the results of its finished steps."""
    assert study.stats is not None
    data = provenance.data_hash(study.stats.sums, study.stats.spectrum, study.data.means)
    key = msgspec.json.encode([record.version, record.options, study.stats.populations, data])
    kept = checkpoints.Checkpoints(folder, hashlib.sha256(key).hexdigest())
    done = list(kept.resume(None, msgspec.Raw))

    def remember(kind: Any, compute: Callable[[], Any]) -> Any:
        if done:
            return checkpoints.decoded(done.pop(0), kind)
        kept.append(found := compute())
        return found

    return remember


def _run(study: Study, knowledge: Knowledge, record: Provenance, remember: Remember) -> Search:
    fitter, names = Fitter.of(study), study.data.selection.populations
    exploration = Exploration(fitter, knowledge, remember)
    exploration.run(candidates.heterozygosities(study))
    verdicts = exploration.verdicts()
    supported = [x for x in verdicts if x.is_supported]
    shown = supported + [x for x in verdicts if not x.is_supported][:_REJECTED_SHOWN]
    finish = partial(_finished, study, fitter, record)
    models = parallel.map(finish, enumerate(shown, 1), label="Measuring the intervals")
    shapes = [x.fit.shape for x in supported]
    findings, meanings = consensus.findings(shapes, names), shapes[0].meanings(names)
    full = (
        f"The best model has {knowledge.most_events} events, the most allowed. More may fit "
        "better: see --most-events."
    )
    return Search(
        models=models,
        agreed=[text for is_agreed, text in findings if is_agreed],
        undecided=[text for is_agreed, text in findings if not is_agreed],
        gene_flow=consensus.gene_flow(shapes),
        estimates=(estimates := consensus.estimates(models[: len(supported)])),
        meanings={name: meanings[name.removesuffix("_years")] for name in estimates},
        causes=consensus.causes(models[: len(supported)]),
        fitted=len(exploration.fits),
        screened=exploration.screened,
        warnings=[full] * (0 < knowledge.most_events == len(shapes[0].events)),
        provenance=record,
    )


def _finished(
    study: Study, fitter: Fitter, record: Provenance, task: tuple[int, Verdict]
) -> Candidate:
    """The fit that `ld fit` gives for the model's two files, from the search's optimum."""
    rank, verdict = task
    shape, values = verdict.fit.shape, verdict.fit.values
    model, names = fitter.model(Start(shape, values)), study.data.selection.populations
    model.name = f"model-{rank}"
    problem, space = study.pose(model)
    nuisance = {p.name: values[p.name] for p in fitter.nuisance}
    posed = Posed(problem, space.starting_at(nuisance), study.settings, problem)
    files = {"model": f"{model.name}.yaml", "parameters": f"{model.name}.parameters.yaml"}
    result = fitting.solve(
        study,
        posed,
        partial(fitting.derived, posed, False, record.options["generation_time"]),
        msgspec.structs.replace(record, options=record.options | files),
        is_quiet=True,
    )
    limits = candidates.limits(shape, names, fitter.size)
    return Candidate(
        **msgspec.structs.asdict(result),
        supported=verdict.is_supported,
        p_value=verdict.p_value,
        merit=verdict.merit,
        tree=shape.newick(names),
        events=[x.words(names) for x in shape.events],
        shape=shape,
        parameter_file=parameter_files.placed(limits, shape.sketch(fitter.demes, values)),
    )
