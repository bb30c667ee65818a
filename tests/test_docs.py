"""The manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/ibd.md",
    "docs/ld.md",
    "docs/moments.md",
    "docs/sfs.md",
    "docs/fitting.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_every_example_runs(cli, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in ("README.md", "docs/fitting.md"):
        cli.run("demo", "-o", ".")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("coalscope "):
                assert cli.run(*shlex.split(line)[1:]).stdout
