"""The formats of genotypes. No code outside this folder knows one from another."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.storage import existing
from coalscope.genotypes.formats import bcf, eigenstrat, fasta, plink, text, trees, vcf, vcz
from coalscope.genotypes.source import Source

_BY_ENDING: dict[str, type[Source]] = {
    r"\.bed": plink.Bed,
    r"\.pgen": plink.Pgen,
    r"\.ped(\.gz)?": plink.Ped,
    r"\.(t?|eigenstrat|packedancestrymap)geno": eigenstrat.Eigenstrat,
    r"\.(vcz|zarr)(\.zip)?/?": vcz.Vcz,
}
_CALLS_BESIDE = {".bim": ".bed", ".fam": ".bed", ".map": ".ped", ".pvar": ".pgen", ".psam": ".pgen"}
_CALLS_BESIDE |= {".snp": ".geno", ".ind": ".geno"}
_INDEXES, _TRANSPOSED = (".tbi", ".csi"), (".tped", ".tfam")


def source_of(given: Any, copy: Path | None = None) -> Source:
    """A format is known by a file's name or else by its first bytes. Any other file is a VCF."""
    if trees.is_trees(given):
        return trees.Trees(given, copy)
    if not isinstance(given, str | PathLike):
        cause = f"expected a file of genotypes or a tree sequence, not {type(given).__name__}."
        raise InputError(cause, "Write the calls as a VCF. An array of counts goes to `sfs.fit`.")
    if Path(given, "call_genotype").is_dir():
        return vcz.Vcz(given)
    _refuse_companion(Path(given))
    path = copy or existing(given)
    if kind := _by_ending(str(given)):
        return kind(given, copy)
    with text.open_text(path, str(given)) as file:
        *_, start = next(file.chunks(0), (0, 1, b""))
    if fasta.SUFFIX.search(str(given)) or start.startswith((b">", b"\xef\xbb\xbf>")):
        return fasta.Fasta(given, copy)
    return (bcf.Bcf if start.startswith(b"BCF\2") else vcf.Vcf)(given, copy)


def holds_genotypes(given: Any) -> bool:
    """Whether a file's name, or an object's type, says that it does, or is one of such a set."""
    name = str(given).lower() if isinstance(given, str | PathLike) else ""
    is_named = name.endswith((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf", *_INDEXES, *_TRANSPOSED))
    return bool(is_named or fasta.SUFFIX.search(name) or _by_ending(name)) or trees.is_trees(given)


def holds_genealogies(given: Any) -> bool:
    """Whether the source also holds the samples' true ancestry, as a tree sequence does."""
    return trees.is_trees(given)


def genealogies_of(given: Any) -> trees.Genealogies:
    return trees.Genealogies(trees.load(given))


def _by_ending(name: str) -> type[Source] | None:
    return next((x for end, x in _BY_ENDING.items() if re.search(f"(?i){end}$", name)), None)


def _refuse_companion(path: Path) -> None:
    """Refuse a companion file or a prefix: a set of files is named by the one with the calls."""
    if path.suffix.lower() in _INDEXES:
        raise InputError("this is an index.", f"Give only {path.with_suffix('')}.", file=path)
    if path.suffix.lower() in _TRANSPOSED:
        remedy = "Convert them with `plink --tfile PREFIX --make-bed`."
        raise InputError("PLINK's transposed files cannot be read.", remedy, file=path)
    if ending := _CALLS_BESIDE.get(path.suffix.lower()):
        raise InputError("this holds no calls.", f"Give {path.with_suffix(ending)}.", file=path)
    for calls in (Path(f"{path}{x}") for x in _CALLS_BESIDE.values() if not path.exists()):
        if calls.is_file():
            raise InputError("no such file.", f"Give its whole name, {calls}.", file=path)
