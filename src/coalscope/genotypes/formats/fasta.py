"""Variable columns of a FASTA alignment, which is one locus."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath
from coalscope.core.tables.cells import plain_name
from coalscope.core.tables.files import read_lines
from coalscope.genotypes.source import UNKNOWN, Records, Request, Source

SUFFIX = re.compile(r"(?i)\.(fa|fas|fasta|fna|fst|fsa|ffn|mfa|afa|aln)(\.b?gz)?$")
_LETTERS = {"A": "AA", "C": "CC", "G": "GG", "T": "TT", "U": "TT"}
_LETTERS |= {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_LETTERS |= dict.fromkeys("NBDHVX-?*~", "")
_FOREIGN = 16

# A letter becomes a set of bases, one bit to each; a set becomes BCF's codes for two alleles.
_SETS = bytes(
    sum({1 << "ACGT".index(base) for base in _LETTERS[letter]}) if letter in _LETTERS else _FOREIGN
    for letter in (chr(i).upper() for i in range(256))
)
_CODES = np.array([(2 * (x & -x).bit_length(), 2 * x.bit_length()) for x in range(16)], np.int8)


class Fasta(Source):
    """Every sequence is read as a diploid, heterozygous where it has a two-base IUPAC code.

    The chromosome is named after the file, and positions are columns. The file is read twice, so
    that only its variable columns are ever held.
    """

    is_alignment = True

    def __init__(self, given: Any, path: Path | None = None) -> None:
        super().__init__(given, path)
        self.locus = self.chromosome = SUFFIX.sub("", self.path.name)

    @cached_property
    def _survey(self) -> tuple[list[str], IntArray]:
        """The sequences' names, and the variable columns."""
        titles = []
        shown: IntArray = np.zeros(1, np.uint8)  # the bases in each column
        for line, title, sets in _records(self.path):
            titles.append((line, title))
            shown = shown | sets
        return _names(titles, self.name), np.flatnonzero(shown & (shown - 1))

    @cached_property
    def samples(self) -> list[str]:
        return self._survey[0]

    def records(self, request: Request) -> Iterator[Records]:
        rows, columns = {name: i for i, name in enumerate(request.samples)}, self._survey[1]
        variable = np.zeros((len(rows), len(columns)), np.uint8)
        for name, (_, _, sets) in zip(self.samples, _records(self.path) if len(columns) else ()):
            if name in rows:
                variable[rows[name]] = sets[columns]
        for first in range(0, len(columns), request.batch_size):
            batch = slice(first, first + request.batch_size)
            codes = _CODES.take(variable[:, batch].T, axis=0).reshape(-1, 2 * len(rows))
            yield Records.plain(str(self.locus), columns[batch] + 1, codes, UNKNOWN)


def _records(path: FilePath) -> Iterator[tuple[int, str, IntArray]]:
    """Each sequence's line, title and sets of bases, once it is known to fit the alignment."""
    length = None
    for line, title, text in _entries(path):
        letters = text.encode()
        sets = letters.translate(_SETS, b" \t\r\n")
        if _FOREIGN in sets:
            letter = next(x for x in text if x.upper() not in _LETTERS and x not in " \t\r\n")
            remedy = (
                "It may mean a gap or the first sequence's base. Write gaps as - and bases in full."
                if letter == "."
                else "Use DNA in IUPAC's letters, with - for gaps and N for unknown bases."
            )
            raise InputError(f"sequence {title} holds '{letter}'.", remedy, file=path, line=line)
        if not sets:
            raise InputError(f"sequence {title} is empty.", "Remove it.", file=path, line=line)
        if len(sets) != (length := length or len(sets)):
            cause = f"sequence {title} has {len(sets):,} columns, and the first has {length:,}."
            remedy = "Align the sequences, one locus to a file, and check that the file is whole."
            raise InputError(cause, remedy, file=path, line=line)
        yield line, title, np.frombuffer(sets, np.uint8)


def _entries(path: FilePath) -> Iterator[tuple[int, str, str]]:
    start, title, parts = 0, "", list[str]()
    with closing(read_lines(path)) as lines:
        for line, text in enumerate(lines, 1):
            if text[0] in " \t\ufeff":  # files joined with `cat` keep their byte-order marks
                text = text.lstrip(" \t\ufeff") or "\n"
            if text[0] == ">":
                if start:
                    yield start, title, "".join(parts)
                start, title, parts = line, plain_name(text[1:]), []
            elif text[0] not in ";#\n":
                if not start:
                    remedy = "Begin each sequence with a line of > and its name."
                    raise InputError("not a FASTA file.", remedy, file=path, line=line)
                parts.append(text)
    if not start:
        raise InputError("the file has no sequences.", "Check the step that wrote it.", file=path)
    yield start, title, "".join(parts)


def _names(titles: list[tuple[int, str]], path: FilePath) -> list[str]:
    """The first word of each title; or the whole title, where sequences share that word."""
    words = [title.split()[0] if title else "" for _, title in titles]
    times, lines = Counter(words), dict[str, int]()
    for word, (line, title) in zip(words, titles):
        name = word if times[word] == 1 else title
        if lines.setdefault(name, line) != line:
            cause = f"sequence {name} is also on line {lines[name]}."
            remedy = "Give each sequence its own name, and each locus its own file."
            raise InputError(cause, remedy, file=path, line=line)
    return list(lines)
