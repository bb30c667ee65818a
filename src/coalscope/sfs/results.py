"""What `sfs fit`, `sfs compare` and `sfs power` return and store."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from coalscope.core import storage
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, number, printable
from coalscope.inference import results
from coalscope.plotting.figures import Drawable, Figure
from coalscope.sfs import plots

LEVEL = 0.05  # at which a verdict is given


class Band(msgspec.Struct, frozen=True):
    """Where 95% of spectra simulated from the fit lie, at each point of its series."""

    low: list[float]
    high: list[float]


class Profile(msgspec.Struct, frozen=True):
    """How far the log-likelihood of the pooled classes falls, with a parameter at each value."""

    values: list[float]
    falls: list[float]


class Result(results.Result, frozen=True, kw_only=True):
    """A fitted coalescent. Its one series is the sites in a class, with neighbours averaged."""

    method: ClassVar[str] = "sfs"

    sample_size: int
    folded: bool
    sites: float
    likelihood: str = "fixed-s"
    loci: int = 1
    callable_share: float = 1.0  # of the bases searched, that whose sites the spectrum held
    masked_classes: list[int] = msgspec.field(default_factory=list)
    band: Band | None = None
    profiles: dict[str, Profile] = msgspec.field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.model + " with growth" * ("growth" in self.free)

    def figures(self) -> dict[str, Figure]:
        return plots.of_result(self)


class Results(dict[str, Result], Tabular):
    """Fits of one model to several spectra, by name."""

    def columns(self) -> Columns:
        tables = [
            {"spectrum": [name] * len(x.columns()["parameter"]), **x.columns()}
            for name, x in self.items()
        ]
        return {key: [cell for table in tables for cell in table[key]] for key in tables[0]}

    def summary(self) -> list[dict[str, Any]]:
        return [{"spectrum": name, **result.summary()} for name, result in self.items()]

    def save(self, folder: storage.FilePath) -> None:
        """Write each as NAME.json."""
        for path, result in zip(self.paths(folder, self), self.values()):
            result.save(path)

    @staticmethod
    def paths(folder: storage.FilePath, names: Iterable[str]) -> list[Path]:
        """Where `save` writes, once it is known that it can."""
        Path(folder).mkdir(exist_ok=True)
        paths = [Path(folder, f"{name}.json") for name in names]
        for path in paths:
            storage.check_output(path, storage.RESULT)
        return paths

    def __str__(self) -> str:
        first = next(iter(self.values()))
        names = list(dict.fromkeys(name for result in self.values() for name in result.free))
        rows = [
            (name, x.sample_size, f"{x.sites:,.0f}", *(_with_interval(x, key) for key in names))
            for name, x in self.items()
        ]
        table = aligned([("spectrum", "genomes", "sites", *names), *rows])
        return f"sfs fits of {printable(first.label)}, with 95% intervals\n\n{table}"


def _with_interval(result: Result, name: str) -> str:
    if (found := result.parameters.get(name)) is None:
        return "-"
    return number(found.estimate) + f" ({found.interval})" * (found.lower is not None)


class _Contested(storage.ResultFile, Tabular, Drawable, frozen=True, kw_only=True):
    """Two hypotheses, and the study in which they are tested."""

    null: list[str]  # the models of each hypothesis
    alternative: list[str]
    sample_size: int
    folded: bool
    sites: float
    loci: int
    provenance: Provenance

    @property
    def _hypotheses(self) -> str:
        rows = [("null", ", ".join(self.null)), ("alternative", ", ".join(self.alternative))]
        return aligned(rows)


class Test(msgspec.Struct, frozen=True, kw_only=True):
    """A statistic that is large under the alternative, and its simulated null distribution.

    That is simulated under each of the null's fitted models. The p-value is the largest of theirs.
    """

    statistic: float
    p_value: float
    under: str  # the model that gave it
    simulated: list[float]

    @property
    def shown(self) -> float:
        """The statistic, where two equal fits leave 0 and not their rounding error."""
        return self.statistic if abs(self.statistic) > plots.NO_EVIDENCE else 0.0


class Cloud(msgspec.Struct, frozen=True, kw_only=True):
    """Simulated shares of singletons and of the tail, under one model."""

    label: str
    singletons: list[float]
    tail: list[float]


class TailTest(Test, frozen=True, kw_only=True):
    tail_from: int  # the tail's first class
    singletons: float
    tail: float
    clouds: list[Cloud]  # under the likeliest null, and the likeliest alternative


class Comparison(_Contested, frozen=True, kw_only=True):
    """Models ranked by likelihood, and a test of the null's against the alternative's."""

    method: ClassVar[str] = "sfs-compare"

    p_value: float
    verdict: str
    models: list[Result]  # best first
    test: Test  # of twice the log-likelihood ratio
    goodness_of_fit: Test  # of the best model's deviance
    singleton_tail: TailTest | None
    data: str
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"models": [model.summary() for model in self.models]}

    def figures(self) -> dict[str, Figure]:
        return plots.of_comparison(self)

    def caption(self) -> str:
        return "\n".join([self.verdict, *(f"Warning: {warning}" for warning in self.warnings)])

    def columns(self) -> Columns:
        rows = [
            (
                x.label,
                len(x.free),
                x.log_likelihood,
                self.models[0].log_likelihood - x.log_likelihood,
                ", ".join(f"{name} {_with_interval(x, name)}" for name in x.free),
            )
            for x in self.models
        ]
        return by_column(("model", "parameters", "log_likelihood", "behind", "estimates"), rows)

    def __str__(self) -> str:
        header = ("model", "parameters", "log-likelihood", "behind", "estimates")
        rows = [
            (a, b, f"{c:.2f}", f"{d:z.2f}", e) for a, b, c, d, e in zip(*self.columns().values())
        ]
        tests = {
            "likelihood ratio": self.test,
            "singleton-tail": self.singleton_tail,
            f"fit of {self.models[0].label}": self.goodness_of_fit,
        }
        outcomes = [(name, x.shown, f"{x.p_value:.2g}") for name, x in tests.items() if x]
        parts = [
            f"sfs comparison on {printable(self.data)}",
            aligned([header, *rows]),
            self._hypotheses,
            aligned([("test", "statistic", "simulated p"), *outcomes]),
            printable(self.verdict),
        ]
        return "\n\n".join(parts)


class Power(_Contested, frozen=True, kw_only=True):
    """How often each test of `sfs compare` rejects the null, under each of several truths."""

    method: ClassVar[str] = "sfs-power"

    model: str
    varied: str | None  # the parameter in which the truths differ
    truths: list[dict[str, float]]
    level: float
    replicates: int
    likelihood_ratio: list[float]
    singleton_tail: list[float] | None

    def figures(self) -> dict[str, Figure]:
        return plots.of_power(self)

    def caption(self) -> str:
        loci = "one locus" if self.loci == 1 else f"{self.loci:,} loci"
        return (
            f"Power at the {100 * self.level:g}% level under {printable(self.model)}: "
            f"{self.sample_size} genomes, {self.sites:,.0f} sites, {loci}"
        )

    def columns(self) -> Columns:
        truths = {name: [truth[name] for truth in self.truths] for name in self.truths[0]}
        tests = {"likelihood_ratio": self.likelihood_ratio, "singleton_tail": self.singleton_tail}
        return truths | {name: powers for name, powers in tests.items() if powers is not None}

    def __str__(self) -> str:
        table = aligned([[*self.columns()], *zip(*self.columns().values())])
        return f"{self.caption()}\n\n{self._hypotheses}\n\n{table}"
