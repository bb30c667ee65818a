"""Runs the named suites, prints each one's table, and with --write puts it in the manual."""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

from llvmlite import binding

PAGE = Path(__file__).parents[1] / "docs" / "figures.md"


def hardware():
    name = os.environ.get("NUMBA_CPU_NAME")
    has_512 = not name and binding.get_host_cpu_features().get("avx512f")
    chip = f"{name or binding.get_host_cpu_name()}, {'with' if has_512 else 'without'} AVX-512"
    return f"{os.cpu_count()} cores ({chip}); Python {platform.python_version()}"


def main(package, target, suites, header, rows_of):
    """`rows_of(module)` yields each row's cells."""
    parser = argparse.ArgumentParser(prog=f"python -m {package}")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(suites))
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, metavar="PAGE")
    arguments = parser.parse_args()
    for name in arguments.names or suites:
        module = importlib.import_module(f"{package}.{name}")
        about = " ".join(module.__doc__.split())
        lines = [f"### {name}", "", about, "", f"`make {target} ONLY={name}`, on {hardware()}.", ""]
        lines += [_row(header), "|---" * len(header) + "|"]
        print(*lines, sep="\n", flush=True)
        for cells in rows_of(module):
            lines.append(_row(cells))
            print(lines[-1], flush=True)
        print()
        if arguments.write:
            _replace(arguments.write, name, "\n".join([*lines, "", ""]))


def _row(cells):
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"


def _replace(page, name, section):
    before, after = re.split(rf"(?ms)^### {name}\n.*?(?=^#|\Z)", page.read_text())
    page.write_text((before + section + after).rstrip() + "\n")
