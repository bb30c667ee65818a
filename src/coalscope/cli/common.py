"""Options and output that the commands share."""

import functools
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import click

from coalscope.core import frames
from coalscope.core.text import name_list, printable

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

INTERVALS = ("auto", "fisher", "godambe", "jackknife", "bootstrap", "profile", "simulation", "none")


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError:
            self.fail(f"'{value}' is not of the form {self.name}.", param, ctx)


def _named(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def split(text: str) -> tuple[str, Any]:
        name, value = text.rsplit("=", 1)
        return name.strip(), parse(value)

    return split


def _range(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low), float(high)


def _sample(text: str) -> str | tuple[str, float]:
    name, at, time = text.strip().partition("@")
    return (name, float(time)) if at else name


def _classes(text: str) -> list[int]:
    spans = [[*map(int, x.split("-", 1))] for x in text.split(",") if x.lower() != "none"]
    if any(not 0 <= span[-1] - span[0] <= 100_000 for span in spans):
        raise ValueError
    return [i for span in spans for i in range(span[0], span[-1] + 1)]


NAMES = _Parsed("A,B", name_list)
NUMBERS = _Parsed("X,Y,...", lambda text: [float(x) for x in text.split(",")])
SIZES = _Parsed("N[,N...]", lambda text: [int(x) for x in text.split(",")])
SAMPLES = _Parsed("A,B@TIME", lambda text: [_sample(item) for item in text.split(",")])
SAMPLED = _Parsed("POPULATION=DEME@TIME", _named(_sample))
NAMED_NUMBERS = _Parsed("NAME=X[,Y...]", _named(lambda text: [float(x) for x in text.split(",")]))
CLASSES = _Parsed("I,J,K-L", _classes)
AGES = _Parsed("AGE:GENOMES,...", lambda text: dict(map(_range, text.split(","))))
_VALUE = _Parsed("NAME=VALUE", _named(float))
_BOUNDS = _Parsed("NAME=LOW:HIGH", _named(_range))


def options(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


def by_name(*flags: str, kind: Any = _VALUE, help: str) -> Decorator:
    def collect(_: Any, __: Any, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise click.BadParameter("a parameter is named twice.")
        return dict(pairs)

    return click.option(*flags, type=kind, multiple=True, callback=collect, help=help)


def output(suffix: str, *, required: bool = False) -> Decorator:
    return click.option("-o", "--output", metavar=suffix, required=required, help="File to write.")


set_values = by_name("--set", "values", help="A parameter's value. Repeatable.")
random_seed = click.option("--seed", type=int, help="[default: random]")
genetic_map = click.option(
    "--map", metavar="FILE", multiple=True, help="A genetic map. Repeat for one per chromosome."
)
rate = click.option(
    "--rate", type=float, help="Recombination per base, such as 1e-8, in place of a map."
)
output_folder = click.option(
    "-o", "--output", metavar="DIR", required=True, help="Folder to write."
)
population_table = click.option(
    "--samples", metavar="FILE", help="The table of populations.  [default: all are one]"
)
populations = click.option(
    "--populations", type=NAMES, help="Which to use, in order.  [default: all]"
)
region = click.option("--region", metavar="CHROM[:FROM-TO]", help="1-based and inclusive.")
mask = click.option("--mask", metavar="BED", help="Leave out the sites inside.")
site_choice = options(
    region, click.option("--keep", metavar="BED", help="Use only the sites inside."), mask
)
screen = click.option(
    "--screen/--no-screen",
    default=None,
    help="Leave out what the quality check finds, or keep everything.  [default: leave out]",
)
workers = options(
    click.option("--jobs", type=int, help="Cores to use.  [default: all that are allowed]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster."),
)
scattering = options(
    click.option("--part", metavar="I/N", help="Do one of N shares of the work, for `merge`."),
    click.option(
        "--checkpoints",
        metavar="DIR",
        help="Where a long run keeps finished work, to resume.  [default: beside the output]",
    ),
    workers,
)
spectrum_options = options(
    click.option(
        "--folded/--unfolded", default=None, help="Fold the spectrum, or state that it is unfolded."
    ),
    click.option("--sample-size", type=int, help="Genomes sampled, where the file does not say."),
    click.option("--format", metavar="NAME", help="Such as angsd or plain.  [default: recognised]"),
    click.option(
        "--rows", metavar="KIND", help="What several rows are: blocks, loci or replicates."
    ),
)
limits = options(
    by_name("--fix", help="Hold a parameter at a value. Repeatable."),
    by_name("--bounds", kind=_BOUNDS, help="The range of a parameter's search. Repeatable."),
)
fit_options = options(
    limits,
    by_name("--start", help="Where a parameter's search begins. Repeatable."),
    click.option(
        "--starts",
        type=int,
        help="Number of starting points.  [default: 4; 1 for sfs and for ibd's power laws]",
    ),
    click.option(
        "--optimiser",
        "--optimizer",
        metavar="NAME",
        help="For a model that is not smooth, nelder-mead or powell.  [default: gauss-newton]",
    ),
    click.option(
        "--intervals",
        type=click.Choice(INTERVALS, case_sensitive=False),
        help="How to get the 95% intervals. The default, auto, allows for linkage.",
    ),
    click.option(
        "--replicates",
        type=int,
        help="For bootstrap and simulation.  [default: 1000; 400 for sfs fit on several loci; "
        "250 with --sfs-file]",
    ),
    click.option("--seed", type=int, help="For starts and replicates.  [default: 1]"),
    workers,
    output("RESULT.json"),
)


class _Remarks(logging.Handler):
    """Each is printed once, however many tasks make it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said or record.levelno == logging.DEBUG:
            self._said.add(message)
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            click.echo(prefix + printable(message), err=True)


def reporting(command: Command) -> Command:
    """Add --json, --quiet and --verbose, and pass on only the options that the user gave.

    The library's defaults then stand in one place. The command returns what is to be printed.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @click.option("--quiet", is_flag=True, help="Print warnings, but no other remarks.")
    @click.option("--verbose", is_flag=True, help="Remark on each step.")
    @functools.wraps(command)
    def run(as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> None:
        import msgspec

        from coalscope.core import progress, provenance

        context = click.get_current_context()
        logger = logging.getLogger("coalscope")
        handler = _Remarks()
        logger.setLevel(logging.WARNING if quiet else logging.DEBUG if verbose else logging.INFO)
        logger.addHandler(handler)
        token = provenance.command_line.set(context.meta["command"])
        try:
            with progress.hidden(quiet), progress.bar("Working"):
                shown = command(**{k: v for k, v in arguments.items() if v not in (None, ())})
            for doubt in shown.doubts() if hasattr(shown, "doubts") else ():
                logger.warning(doubt)
        finally:
            logger.removeHandler(handler)
            provenance.command_line.reset(token)
        if as_json:
            summary = msgspec.json.encode(shown.summary(), enc_hook=frames.plain)
            click.echo(msgspec.json.format(summary, indent=1).decode())
        else:
            click.echo(str(shown))

    return run


def saved(
    function: Command, source: Any, arguments: dict[str, Any], *, writer: str = "save"
) -> Any:
    """Call a function on its `source`, if it has one, and write what it returns with the method
    `writer`. Outputs are checked before the work begins.
    """
    from coalscope.core import storage
    from coalscope.core.parts import checkpoints

    flags = {"output": writer, "save_model": "save_model", "geojson": "save_geojson"}
    outputs = {method: arguments.pop(flag) for flag, method in flags.items() if flag in arguments}
    if len({os.path.realpath(path) for path in outputs.values()}) < len(outputs):
        raise click.UsageError("two outputs have the same name.")
    given = [x for value in (source, *arguments.values()) for x in storage.listed(value)]
    by_command = {"stats": storage.STATS, "errors": storage.ERRORS, "call": storage.SEGMENTS}
    own = by_command.get(function.__name__, storage.RESULT)
    kinds = {"save": own, "save_model": storage.MODEL, "write_dadi": storage.SPECTRUM}
    kinds["save_geojson"] = storage.CELLS
    for method, path in outputs.items():
        storage.check_output(path, kinds[method], [x for x in given if isinstance(x, str)])
    with ExitStack() as stack:
        if "checkpoints" in click.get_current_context().params and writer in outputs:
            folder = checkpoints.until_saved(outputs[writer], arguments.get("checkpoints"))
            arguments["checkpoints"] = stack.enter_context(folder)
        made = function(**arguments) if source is None else function(source, **arguments)
        for method, path in outputs.items():
            getattr(made, method)(path)
    return made


class Columns(frames.Tabular):
    """A table that is printed as tab-separated text for other programs, or as JSON."""

    def __init__(self, columns: frames.Columns) -> None:
        self._columns = columns

    def columns(self) -> frames.Columns:
        return self._columns

    def summary(self) -> dict[str, Any]:
        return {name: [*map(frames.plain, column)] for name, column in self._columns.items()}

    def __str__(self) -> str:
        return self.to_tsv().removesuffix("\n")
