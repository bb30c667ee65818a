"""`coalscope demo`: the real pipeline of each method, on data with a known truth.

The segments and genotypes in `data/` come from `verification/demo_data.py`.
"""

import logging
import shlex
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from coalscope import history, ibd, ld, report, sfs
from coalscope.core import storage
from coalscope.core.text import aligned, printable
from coalscope.genome.spectrum_files import write_dadi
from coalscope.history import figures
from coalscope.history.results import interval
from coalscope.plotting.figures import Figure

log = logging.getLogger(__name__)

TRUTH = {
    "ibd": {"sigma": 10.0, "density": 0.1},
    "ld": {"Na": 10_000.0, "T": 1500.0, "N0": 2000.0, "N1": 20_000.0, "m": 1e-4},
    "sfs": {"alpha": 1.4, "misorientation": 0.03},
}
CRASH, HISTORY = 20, {5: 100.0, 60: 1500.0}  # generations ago; and the sizes after and before
RECOMBINATION_RATE = 1e-8
_SIZE = "size {} generations ago"
_STATS = {
    "ibd": "segments.tsv.gz --samples locations.tsv --chromosomes chromosomes.tsv -o ibd.npz",
    "ld": f"genotypes.vcf.gz --samples pops.tsv --rate {RECOMBINATION_RATE} -o ld.npz",
}
_OUTPUTS = ["ibd.npz", "ld.npz", "spectrum.fs", "report.html"]
_OUTPUTS += [f"{method}.json" for method in ("history", *TRUTH)]


@dataclass(frozen=True)
class Outcome:
    analyses: list[report.Analysis]
    page: Path

    def summary(self) -> dict[str, Any]:
        results = {s.result.method: s.result.summary() | {"truth": s.truth} for s in self.analyses}
        return {"report": str(self.page), **results}

    def __str__(self) -> str:
        curve, *fits = self.analyses
        sizes = {t: curve.result.history.at(t) for t in HISTORY}
        rows = [
            ("history", _SIZE.format(t), HISTORY[t], x.estimate, interval(x), "diploids")
            for t, x in sizes.items()
        ]
        rows += [
            (s.result.method, name, s.truth[name], p.estimate, str(p.interval), p.unit)
            for s in fits
            for name, p in s.result.parameters.items()
        ]
        header = ("method", "parameter", "truth", "estimate", "95% interval", "unit")
        return f"{aligned([header, *rows])}\n\nReport: {printable(str(self.page))}"


def run(folder: storage.FilePath) -> Outcome:
    """Write the inputs, stats, results and a page of figures into `folder`."""
    inputs = {x.name: x.read_bytes() for x in (resources.files(__name__) / "data").iterdir()}
    with storage.Folder(Path(folder), "demo", [*inputs, *_OUTPUTS]).writing() as out:
        for name, content in inputs.items():
            with storage.replacing(out / name, None) as file:
                file.write(content)
        return _analyse(out)


def _analyse(out: Path) -> Outcome:
    analyses, truths = [], TRUTH | {"history": {_SIZE.format(t): x for t, x in HISTORY.items()}}
    for title, analyse in (
        ("One population's size through time", _history),
        ("Dispersal and density, from shared segments", _ibd),
        ("A split with migration, from two-locus statistics", _ld),
        ("Sweepstakes reproduction, from the frequency spectrum", _sfs),
    ):
        log.info("%s ...", title)
        result = analyse(out)
        result.save(out / f"{(method := result.method)}.json")
        command = _stats_command(method, out)
        opening = beside_truth(result) if isinstance(result, history.Result) else None
        analyses.append(report.Analysis(method, result, truths[method], command, opening))
    title = "Four analyses of simulated data, beside the truth"
    return Outcome(analyses, report.write_page(out / "report.html", analyses, title).path)


def beside_truth(result: history.Result) -> Figure:
    """The demo's fitted history, with the one that was simulated."""
    after, before = HISTORY.values()
    truth = [(0, after), (CRASH + 0.5, after), (CRASH + 0.5, before), (float("inf"), before)]
    return figures.beside_truth(result.history, result.generation_time, truth)


def _stats_command(method: str, out: Path) -> str | None:
    if method not in _STATS:
        return None
    words = [str(out / x) if x[0].isalpha() else x for x in _STATS[method].split()]
    return shlex.join(["coalscope", method, "stats", *words])


def _history(out: Path) -> history.Result:
    return history.fit(out / "population.vcf.gz", rate=RECOMBINATION_RATE, generation_time=4)


def _ibd(out: Path) -> ibd.Result:
    ibd.stats(
        out / "segments.tsv.gz", samples=out / "locations.tsv", chromosomes=out / "chromosomes.tsv"
    ).save(out / "ibd.npz")
    return ibd.fit(out / "ibd.npz", model="constant")


def _ld(out: Path) -> ld.Result:
    stats = ld.stats(out / "genotypes.vcf.gz", samples=out / "pops.tsv", rate=RECOMBINATION_RATE)
    stats.save(out / "ld.npz")
    return ld.fit(out / "ld.npz", model=out / "model.yaml", parameters=out / "parameters.yaml")


def _sfs(out: Path) -> sfs.Result:
    alpha, misorientation = TRUTH["sfs"].values()
    counts = sfs.simulate(
        sfs.Beta(alpha=alpha), sample_size=200, sites=5000, misorientation=misorientation, seed=1
    )
    write_dadi(sfs.Spectrum.of(counts[0], 200), out / "spectrum.fs", "from coalscope demo")
    return sfs.fit(out / "spectrum.fs", model="beta")
