"""The outcome of a search: a set of models, and what they have in common."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from coalscope.core import storage
from coalscope.core.documents import write_yaml
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, counted, joined, printable
from coalscope.demography.shapes import Shape
from coalscope.inference import goodness
from coalscope.inference.results import Estimate
from coalscope.ld import history_plots
from coalscope.ld.results import Cause, Result, by_cause
from coalscope.plotting.figures import Drawable, Figure

RESULT_FILE, PAGE_FILE = "search.json", "search.html"
_MOST_DRAWN = 12


class Candidate(Result, frozen=True, kw_only=True):
    """A fit, with its place in a search."""

    supported: bool  # not rejected against the best
    p_value: float  # of that test
    merit: float  # by which models are ranked, less the best's
    tree: str  # in Newick's form
    events: list[str]  # in words
    shape: Shape
    parameter_file: dict[str, Any]

    @property
    def story(self) -> str:
        return joined(self.events) or "no gene flow, and no change of size"


class Search(storage.ResultFile, Tabular, Drawable, frozen=True, kw_only=True):
    """The models that a search found, and what they have in common.

    Attributes:
        models: The supported models, best first, and then the two best that were rejected. Each is
            an `ld.Result`, with `supported`, `p_value` (against the best), `merit` (less the
            best's), `tree` and `events`.
        agreed: Sentences that are true of every supported model.
        undecided: Sentences on what the supported models disagree about.
        gene_flow: True if every supported model has migration or admixture, False if none has, and
            otherwise None.
        estimates: The best model's parameters. Each interval spans those of the supported models.
        meanings: Each of those parameters, in words.
        causes: For inbred samples, such estimates under recent inbreeding and under selfing.
        fitted: The number of models that were fitted.
        screened: The number of further events that were tried by a score test.
        warnings: The search's own reasons for doubt. `doubts()` adds those of the best model.

    Examples:
        >>> found = ld.search("ld.npz", events=["migration"], distances="exact")
        >>> found.best.events
        ['migration between north and south']
        >>> found.estimates["T01"].lower <= found.best.parameters["T01"].lower
        True
    """

    method: ClassVar[str] = "ld-search"

    models: list[Candidate]
    agreed: list[str]
    undecided: list[str]
    gene_flow: bool | None
    estimates: dict[str, Estimate]
    meanings: dict[str, str]
    fitted: int
    screened: int
    warnings: list[str]
    provenance: Provenance
    causes: list[Cause] = msgspec.field(default_factory=list)

    @property
    def best(self) -> Candidate:
        """The model of most merit."""
        return self.models[0]

    @property
    def supported(self) -> list[Candidate]:
        """The models that are not rejected against the best, starting with the best."""
        return [x for x in self.models if x.supported]

    @property
    def data_hash(self) -> str:
        return self.best.data_hash

    def doubts(self) -> list[str]:
        p, own = self.best.fit_p_value, self.best.doubts()
        if not (poor := goodness.doubts(p)):
            return [*self.warnings, *own]
        misfit = (
            f"Even the best model does not fit (p = {p:.1g}). The true history is probably not "
            "among these, and their events may stand in for something else."
        )
        return [misfit, *self.warnings, *(x for x in own if x not in poor)]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"models": [x.summary() for x in self.models]}

    def columns(self) -> Columns:
        """A row for each model."""
        header = "model", "supported", "p_value", "merit", "fit_p_value", "tree", "story"
        return by_column(header, ([getattr(x, key) for key in header] for x in self.models))

    def caption(self) -> str:
        return "\n".join([self._heading, *self.agreed, *(f"Warning: {x}" for x in self.doubts())])

    @property
    def _heading(self) -> str:
        count = counted(len(self.supported), "model")
        return (
            f"ld search of {printable(self.best.data)}: {count} supported, of {self.fitted} fitted"
        )

    def __str__(self) -> str:
        header = "model", "verdict", "merit", "p against best", "test of fit", "tree", "events"
        models = [
            (
                *(x.model, "supported" if x.supported else "rejected", f"{x.merit:.1f}"),
                "-" if x is self.best else f"{x.p_value:.2g}",
                "-" if x.fit_p_value is None else f"{x.fit_p_value:.2g}",
                *(x.tree, "; ".join(x.events) or "none"),
            )
            for x in self.models
        ]
        estimates = [
            (name, x.estimate, x.interval, x.unit, self.meanings[name])
            for name, x in self.estimates.items()
        ]
        lists = {"All supported models agree:": self.agreed, "Left open:": self.undecided}
        sections = [
            self._heading,
            aligned([header, *models]),
            *("\n  ".join([k, *map(printable, lines)]) for k, lines in lists.items() if lines),
            "The best model's estimates, with intervals that span the supported models:\n"
            + aligned([("parameter", "estimate", "95% interval", "unit", "meaning"), *estimates]),
            *by_cause(self.causes),
        ]
        return "\n\n".join(sections)

    def figures(self) -> dict[str, Figure]:
        """Each supported model's history, and then the best one's other figures."""
        drawn, graphs = {}, [x.graph() for x in self.supported[:_MOST_DRAWN]]
        for x, graph in zip(self.supported, graphs):
            own = history_plots.figures(x, graph, x.deme_labels(), x.populations, beside=graphs)
            history, rank = own["history"], "best" if x is self.best else f"p = {x.p_value:.2g}"
            caption = f"With {x.story}." + f" {history.caption}" * (x is self.best)
            drawn[x.model] = replace(history, title=f"{x.model} ({rank})", caption=caption)
        others = {k: x for k, x in self.best.figures().items() if k != "history"}
        return drawn | {k: replace(x, title=f"{x.title}: best model") for k, x in others.items()}

    def write(self, path: storage.FilePath) -> None:
        """Save this result in a folder, with each model as Demes YAML and a parameter file."""
        files = {f"{x.model}.yaml": x.demes for x in self.models}
        files |= {f"{x.model}.parameters.yaml": x.parameter_file for x in self.models}
        with (own := folder(Path(path), *files)).writing():
            for name in own.names:  # an earlier search may have had more models
                (own.path / name).unlink(missing_ok=True)
            for name, document in files.items():
                write_yaml(document, own.path / name)
            self.save(own.path / RESULT_FILE)


def folder(path: Path, *more: str) -> storage.Folder:
    """The files that a search would replace there."""
    old = [
        x.name for x in path.glob("*") if re.fullmatch(r"model-\d+(\.parameters)?\.yaml", x.name)
    ]
    return storage.Folder(path, "ld search", sorted({RESULT_FILE, *old, *more}))
