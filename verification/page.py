"""Runs the named suites, prints each one's table, and with --write puts it in the manual."""

import argparse
import importlib
import os
import platform
from pathlib import Path

from llvmlite import binding

ROOT = Path(__file__).parents[1]
TABLES = ROOT / "docs" / "tables"


def hardware():
    name = os.environ.get("NUMBA_CPU_NAME")
    has_512 = not name and binding.get_host_cpu_features().get("avx512f")
    chip = f"{name or binding.get_host_cpu_name()}, {'with' if has_512 else 'without'} AVX-512"
    return f"{os.cpu_count()} cores ({chip}); Python {platform.python_version()}"


def suites_in(package):
    """The modules that define `run`."""
    return [x.stem for x in sorted((ROOT / package).glob("*.py")) if "\ndef run(" in x.read_text()]


def main(package, target, header, rows_of):
    """`rows_of(module)` yields each row's cells. A module with COLUMNS has its own header."""
    suites = suites_in(package)
    parser = argparse.ArgumentParser(prog=f"python -m {package}")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(suites))
    parser.add_argument("--write", nargs="?", const=TABLES, type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    for name in arguments.names or suites:
        module = importlib.import_module(f"{package}.{name}")
        about = " ".join(module.__doc__.split())
        lines = [f"# {name}", "", about, "", f"`make {target} ONLY={name}`, on {hardware()}.", ""]
        columns = getattr(module, "COLUMNS", header)
        lines += [_row(columns), "|---" * len(columns) + "|"]
        print(*lines, sep="\n", flush=True)
        for cells in rows_of(module):
            lines.append(_row(cells))
            print(lines[-1], flush=True)
        print()
        if arguments.write:
            (arguments.write / f"{name}.md").write_text("\n".join([*lines, ""]))


def _row(cells):
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"
