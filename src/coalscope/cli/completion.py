"""What the shell offers for each option and argument: the library's own choices, or files."""

import pkgutil
import re
from collections.abc import Iterable

import click
from click.shell_completion import CompletionItem

# By command, method or neither, and then the option. A name is imported only when it is asked for.
CHOICES: dict[str, str | tuple[str, ...]] = {
    "ibd model": "coalscope.ibd.models.catalogue:MODELS",
    "ibd dispersal": "coalscope.ibd.models.catalogue:DISPERSALS",
    "ibd format": "coalscope.ibd.data.layouts:FORMATS",
    "ibd resample": "coalscope.ibd.fitting.fit:RESAMPLED",
    "ibd layout": "coalscope.ibd.simulation.simulate:LAYOUTS",
    "ibd kernel": "coalscope.ibd.simulation.landscapes:KERNELS",
    "ibd errors": ("none", "fastibd"),
    "ibd edges": ("torus", "reflecting"),
    "ld model": "coalscope.demography.catalogue:MODELS",
    "ld covariance": "coalscope.ld.fitting.request:COVARIANCES",
    "ld calls": "coalscope.genotypes.quality.calls:KINDS",
    "sfs model": "coalscope.sfs.models.catalogue:MODELS",
    "sfs null": "coalscope.sfs.models.catalogue:EXACT",
    "sfs alternative": "coalscope.sfs.models.catalogue:EXACT",
    "sfs likelihood": "coalscope.sfs.fitting.fit:LIKELIHOODS",
    "sfs calls": "coalscope.sfs.data.site_counts:KINDS",
    "plot format": "coalscope.plotting.figures:FORMATS",
    "format": "coalscope.genome.spectrum_files:FORMATS",
    "rows": "coalscope.genome.spectrum_files:ROWS",
    "optimiser": "coalscope.inference.optimise:OPTIMISERS",
}
_FILE = re.compile(r"FILE|BED|DIR|\w\.[a-z]")


class _Completed(click.types.StringParamType):
    def __init__(self, choices: str | tuple[str, ...], fallback: str | None) -> None:
        self._choices, self._fallback = choices, fallback

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        found = [CompletionItem(x) for x in words(self._choices) if x.startswith(incomplete)]
        if not found and self._fallback:
            return [CompletionItem(incomplete, type=self._fallback)]
        return found


class Listed(click.Option):
    """An option whose help has `{choices}` in place of the names that it completes."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        assert record is not None and isinstance(self.type, _Completed)
        return record[0], record[1].replace("{choices}", ", ".join(words(self.type._choices)))


def words(choices: str | tuple[str, ...]) -> Iterable[str]:
    return pkgutil.resolve_name(choices) if isinstance(choices, str) else choices


def attach(command: click.Command, under: str) -> None:
    """Give completions to the text parameters of a command, or of all those in a group."""
    for inner in getattr(command, "commands", {}).values():
        attach(inner, under)
    for parameter in (x for x in command.params if x.type is click.STRING):
        choices = CHOICES.get(f"{under} {parameter.name}") or CHOICES.get(f"{parameter.name}", ())
        is_file = isinstance(parameter, click.Argument) or _FILE.search(parameter.metavar or "")
        kind = "dir" if parameter.metavar == "DIR" else "file" if is_file else None
        parameter.type = _Completed(choices, kind)
