"""The formats of genotypes. No code outside this folder knows one from another."""

from os import PathLike
from pathlib import Path
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.storage import existing
from coalscope.genotypes.formats import bcf, fasta, text, trees, vcf
from coalscope.genotypes.source import Source


def source_of(given: Any, copy: Path | None = None) -> Source:
    """A format is known by a file's name or else by its first bytes. Any other file is a VCF."""
    if trees.is_trees(given):
        return trees.Trees(given, copy)
    if not isinstance(given, str | PathLike):
        cause = f"expected a file of genotypes or a tree sequence, not {type(given).__name__}."
        raise InputError(cause, "Write the calls as a VCF. An array of counts goes to `sfs.fit`.")
    with text.open_text(copy or existing(given), str(given)) as file:
        *_, start = next(file.chunks(0), (0, 1, b""))
    if fasta.SUFFIX.search(str(given)) or start.startswith((b">", b"\xef\xbb\xbf>")):
        return fasta.Fasta(given, copy)
    return (bcf.Bcf if start.startswith(b"BCF\2") else vcf.Vcf)(given, copy)


def holds_genotypes(given: Any) -> bool:
    """Whether a file's name, or an object's type, says that it does."""
    name = str(given).lower() if isinstance(given, str | PathLike) else ""
    is_named = name.endswith((".vcf", ".vcf.gz", ".bcf")) or fasta.SUFFIX.search(name)
    return bool(is_named) or trees.is_trees(given)
