"""Opening users' text files and workbooks."""

import itertools as it
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from coalscope.core.errors import InputError
from coalscope.core.storage import STANDARD_INPUT, FilePath, existing

WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_MEASURED_LINES = 100


def read_lines(path: FilePath, longest: int = -1) -> Generator[str]:
    """Yield a file's lines. With `longest`, refuse a file that begins with a line so long."""
    with _opened(path) as file:
        first = it.islice(iter(partial(file.readline, longest), ""), _MEASURED_LINES)
        for number, line in enumerate(first, 1):
            if len(line) == longest:
                remedy = "Check that this is the right file."
                raise InputError(f"over {longest:,} characters.", remedy, file=path, line=number)
            yield line
        yield from file


def read_text(path: FilePath, most: int = -1) -> str:
    """All of a file, or its first `most` characters."""
    with _opened(path) as file:
        return file.read(most)


@contextmanager
def _opened(path: FilePath) -> Iterator[IO[str]]:
    """A UTF-8 file or pipe, which may be compressed."""
    from xopen import xopen

    is_stdin = existing(path) == STANDARD_INPUT
    with open(0 if is_stdin else path, "rb", closefd=not is_stdin) as raw:
        try:
            with xopen(raw, "rt", encoding="utf-8-sig", threads=0) as file:
                yield file
        except InputError:
            raise
        except UnicodeError as error:
            raise InputError("this is not UTF-8 text.", "Save it as UTF-8.", file=path) from error
        except Exception as error:  # each decompressor has its own class of error
            cause = f"the file is cut short or damaged ({error})."
            raise InputError(cause, "Copy or make it again.", file=path) from error


def read_workbook(path: FilePath) -> list[list[Any]]:
    """The first sheet that holds a table, and not just notes."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(existing(path)) as workbook:
            shown = [x for x in workbook.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
            sheets = (workbook.get_sheet_by_name(x.name, load_merged_cells=False) for x in shown)
            sheet = next((x for x in sheets if min(x.width, x.height) > 1), None)
            sheet = sheet or workbook.get_sheet_by_index(0, load_merged_cells=False)
            return sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"not a workbook ({error}).", "Save it again.", file=path) from error
