"""Versioned stats and result files, written atomically and never over someone else's file."""

import glob
import os
import re
import secrets
import zipfile
from collections.abc import Collection, Iterable, Iterator, MappingView
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import msgspec
import numpy as np

from coalscope.core.errors import InputError, listing
from coalscope.core.provenance import sha256
from coalscope.core.text import as_printed

FilePath = str | os.PathLike[str]

FORMAT_VERSION = 1
_KINDS = (
    "stats",
    "result",
    "spectrum",
    "page",
    "model",
    "simulation",
    "errors",
    "figure",
    "segments",
    "cells",
)
STATS, RESULT, SPECTRUM, PAGE, MODEL, SIMULATION, ERRORS, FIGURE, SEGMENTS, CELLS = (
    f"coalscope-{x}" for x in _KINDS
)

# Every output names its kind in its first bytes, after what its layout puts there: an .npz does so
# as the name of its first member. A user's file that merely mentions the name is not one.
_LEADS = (
    r"\APK\x03\x04.{26}",
    '"format": ?"',
    "\\A(?:\ufeff)?# ",  # an editor may add a byte order mark
    "##source=",
    "<!-- ",
    "\n%",
    "Software\0",
    r"\A\x1f\x8b.{8}",  # a gzip file's record of its name
)
_SIGNATURE = re.compile(
    f"(?s)(?:{'|'.join(_LEADS)})(coalscope-(?:{'|'.join(_KINDS)}))(?![a-z-])".encode()
)
# The endings that promise a format, with the outputs that are in it.
_ENDINGS = {
    ".npz": [STATS],
    ".json": [RESULT, CELLS],
    ".geojson": [CELLS],
    ".html": [PAGE],
    ".yaml": [MODEL],
    ".fs": [SPECTRUM],
    ".tsv": [SEGMENTS, ERRORS, SPECTRUM],
    **{x: [FIGURE] for x in (".svg", ".pdf", ".png")},
    **{x: [] for x in (".csv", ".xlsx", ".docx", ".jpg", ".vcf")},
}
_CONVERSIONS = {
    RESULT: " From it, `coalscope report` makes a page, `plot` a figure and `show --tsv` a table.",
    PAGE: " A browser can print the page as a PDF.",
}
_REMAKE = "Make it again from its inputs."
_RENAME = "Choose another name for the output."

STANDARD_INPUT = Path("-")


def existing(path: FilePath) -> Path:
    """Return the path of an input, after checking that it exists. `-` is standard input."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a file's path, not {type(path).__name__}.")
    path = Path(path)
    if not (path.exists() or path == STANDARD_INPUT):
        raise InputError("no such file.", _where_else(path), file=path)
    if path.is_dir():
        raise InputError("this is a folder.", "Name a file.", file=path)
    return path


def _where_else(absent: Path) -> str:
    """The remedy for a name that no file has. PLINK's users leave out the ending."""
    if absent.parts[0] == "~":
        return "Write out the folder in place of ~."
    if longer := sorted(x.name for x in absent.parent.glob(f"{glob.escape(absent.name)}.*")):
        return f"Give its whole name: the folder has {listing(longer, 5)}."
    return "Check the name and the folder."


def listed(given: Any) -> list[Any]:
    """Make a list from None, from one item, or from a list, a set or a generator."""
    if isinstance(given, set | frozenset):
        return sorted(given, key=str)
    is_several = isinstance(given, list | tuple | Iterator | MappingView)
    return list(given) if is_several else [] if given is None else [given]


def each_once(sources: Any) -> list[Any]:
    """The inputs as a list. A file that is given twice is refused, since it would count twice."""
    sources = listed(sources)
    seen = set()
    for path in (source for source in sources if isinstance(source, str | os.PathLike)):
        if (resolved := existing(path).resolve()) in seen:
            raise InputError("this file is given twice.", "Give it once.", file=path)
        seen.add(resolved)
    return sources


def kind_of(path: FilePath) -> str | None:
    """Which of coalscope's outputs a file is, if it is one."""
    if not existing(path).is_file():
        return None
    with Path(path).open("rb") as file:
        found = _SIGNATURE.search(file.read(100))
    return found[1].decode() if found else None


def _check_named(output: Path) -> None:
    if output == STANDARD_INPUT:
        remedy = "Give it a name. --json and `show --tsv` print for other programs."
        raise InputError("an output cannot go to standard output.", remedy)


def _is_taken(path: Path, inputs: Iterable[FilePath]) -> bool:
    """Whether writing here would replace a file. Refuses an impossible path, or an input's."""
    _check_named(path)
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist.", "Create it.", file=path)
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError("its folder cannot be written to.", _RENAME, file=path)
    if not path.exists():
        return False
    if any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError("this is an input, so it will not be replaced.", _RENAME, file=path)
    return not path.is_file() or path.stat().st_size > 0


def check_output(path: FilePath, kind: str, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse an output that cannot be written, or whose writing would destroy something, or whose
    name promises another format.
    """
    if (
        _is_taken(path := Path(path), inputs)
        and (found := path.is_file() and kind_of(path)) != kind
    ):
        why = "is another kind of output" if found else "exists and coalscope did not write it"
        raise InputError(f"this {why}, so it will not be replaced.", _RENAME, file=path)
    if kind not in _ENDINGS.get(path.suffix.lower(), [kind]):
        usual = next(ending for ending, kinds in _ENDINGS.items() if kind in kinds)
        remedy = f"Name it {path.with_suffix(usual).name}.{_CONVERSIONS.get(kind, '')}"
        raise InputError(f"this output is not a {path.suffix} file.", remedy, file=path)


@contextmanager
def replacing(path: FilePath, kind: str | None) -> Iterator[IO[bytes]]:
    """Write to a temporary file, and rename it to `path` only once it is complete.

    It replaces only an earlier output of the same `kind`. If `kind` is None, the caller has already
    checked that the path may be replaced.
    """
    if kind is not None:
        check_output(path, kind)
    target = Path(path).resolve()
    partial = target.with_name(f".coalscope-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        cause = f"could not be written: {error.strerror}."
        raise InputError(cause, "Free some space, or choose another folder.", file=path) from error
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Folder:
    """A folder of output files whose names the command chooses.

    A file is replaced only if it is unchanged since coalscope wrote it. A hidden file in the folder
    holds the checksums, in the format of `sha256sum`.
    """

    path: Path
    command: str
    names: Collection[str]
    inputs: Collection[FilePath] = ()

    @property
    def _ledger(self) -> Path:
        return self.path / f".coalscope-{self.command.replace(' ', '-')}.sha256"

    def _recorded(self) -> dict[str, str | None]:
        text = self._ledger.read_text("utf-8", "replace") if self._ledger.exists() else ""
        return {name: digest for digest, name in re.findall(r"(\w{64})  (.+)", text)}

    def claim(self) -> None:
        """Make the folder, and refuse it if writing would destroy something."""
        _check_named(self.path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError("this is a file, not a folder.", _RENAME, file=self.path)
        if not self.path.exists() and self.path.suffix.lower() in _ENDINGS:
            cause = f"`{self.command}` writes a folder, not a {self.path.suffix} file."
            raise InputError(cause, f"Name it {self.path.stem}.", file=self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        recorded = self._recorded()
        for name in self.names:
            if not _is_taken(file := self.path / name, self.inputs):
                continue
            if name not in recorded:
                why = f"`{self.command}` has no record of writing this"
            elif recorded[name] != sha256(file):
                why = f"this has changed since `{self.command}` wrote it"
            else:
                continue
            remedy = "Move it away, or choose another folder."
            raise InputError(f"{why}, so it will not be replaced.", remedy, file=file)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Claim the folder, and record the files written in this context, even after a failure."""
        self.claim()
        try:
            yield self.path
        finally:
            digests = self._recorded() | {name: sha256(self.path / name) for name in self.names}
            if lines := [f"{digest}  {name}\n" for name, digest in digests.items() if digest]:
                with replacing(self._ledger, None) as file:
                    file.write("".join(lines).encode())


class _Versioned(msgspec.Struct):
    format_version: int


class _Envelope(_Versioned):
    method: str


def to_document(kind: str, fields: dict[str, Any]) -> bytes:
    """JSON that opens with its kind and format version."""
    document = {"format": kind, "format_version": FORMAT_VERSION, **fields}
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


@contextmanager
def _whole(path: FilePath) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # zipfile and numpy have a dozen ways to say so
        raise InputError(f"the file is damaged ({error}).", _REMAKE, file=path) from error


def check_version(version: int, path: FilePath) -> None:
    if version > FORMAT_VERSION:
        cause = f"format version {version} is newer than this release can read."
        raise InputError(cause, "Upgrade coalscope.", file=path)


def _header(path: FilePath, kind: str, method: str = "") -> tuple[str, bytes]:
    """The method and the JSON header of a stats or result file that this release can read."""
    if kind_of(path) != kind:
        if kind == RESULT:
            remedy = "Give the .json file that a command such as `fit` or `history` saves with -o."
            raise InputError("not a coalscope result file.", remedy, file=path)
        command = f"coalscope {method} stats" if method else "stats"
        remedy = f"Run `{command}` on the data first, and give the .npz file that it writes."
        raise InputError("not a coalscope stats file.", remedy, file=path)
    with _whole(path), Path(path).open("rb") as file:
        header = np.load(file)[STATS].tobytes() if kind == STATS else file.read()
        check_version(msgspec.json.decode(header, type=_Versioned).format_version, path)
        return msgspec.json.decode(header, type=_Envelope).method, header


def method_of(path: FilePath, kind: str) -> str:
    return _header(path, kind)[0]


def _header_for(method: str, path: FilePath, kind: str) -> bytes:
    found, header = _header(path, kind, method)
    if found != method:
        cause = f"this file belongs to the {found} method, not to {method}."
        raise InputError(cause, f"Use `coalscope {found}`.", file=path)
    return header


class ResultFile(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of a fit or a test, stored as JSON."""

    method: ClassVar[str]
    __repr__ = as_printed

    def doubts(self) -> list[str]:
        """Every reason for doubt, as the terminal, the JSON and the page all state them."""
        return []

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        return {"method": self.method, **msgspec.to_builtins(self), "doubts": self.doubts()}

    def to_json(self) -> bytes:
        """What `save` writes."""
        return to_document(RESULT, self.summary())

    def save(self, path: FilePath) -> None:
        """Write JSON, which is enough to redraw every figure. Only a result is ever replaced."""
        with replacing(path, RESULT) as file:
            file.write(self.to_json())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Open what `save` or a command's -o wrote, in this release or an earlier one."""
        with _whole(path):
            return msgspec.json.decode(_header_for(cls.method, path, RESULT), type=cls)


class StatsFile(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """A method's summary of its data. Arrays are members of an .npz, and the rest its header."""

    method: ClassVar[str]
    __repr__ = as_printed

    def save(self, path: FilePath) -> None:
        """Write an .npz file. It replaces only an earlier stats file."""
        fields = msgspec.structs.asdict(self)
        arrays = {k: fields.pop(k) for k, x in list(fields.items()) if isinstance(x, np.ndarray)}

        def member(nested: np.ndarray) -> str:
            """Store an array as a member of the .npz, and leave its name in the header."""
            arrays[name := f"nested-{len(arrays)}"] = nested
            return name

        fields = msgspec.to_builtins(fields, enc_hook=member)
        header = to_document(STATS, {"method": self.method, **fields})
        members: dict[str, Any] = {STATS: np.frombuffer(header, np.uint8), **arrays}
        with replacing(path, STATS) as file:
            np.savez(file, allow_pickle=False, **members)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Open a file that this release, or an earlier one, wrote."""
        header = _header_for(cls.method, path, STATS)
        with _whole(path), np.load(path, allow_pickle=False) as archive:
            # numpy stops reading where an array's own header says, and so may miss the checksum.
            if name := archive.zip.testzip():
                raise zipfile.BadZipFile(f"{name} fails its checksum")
            fields = msgspec.json.decode(header) | dict(archive)
            return msgspec.convert(
                fields, cls, dec_hook=lambda _, x: fields[x] if isinstance(x, str) else x
            )
