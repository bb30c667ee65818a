"""The manual's examples run as they are written, and give the answers that it quotes."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import coalscope

ROOT = Path(__file__).parents[1]
PAGES = [str(x.relative_to(ROOT)) for x in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
AFTER_THE_DEMO = ["README", "clusters", "fitting", "history", "python", "reports", "spectra"]


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_every_example_runs(cli, demo, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if Path(page).stem in AFTER_THE_DEMO:
        shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    printed, names = [], {}
    for name, text in re.findall(
        r'```\w+ title="(.*?)"\n(.*?)```', (ROOT / page).read_text(), re.S
    ):
        Path(name).write_text(text)
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            pyplot.close("all")
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("coalscope "):
                printed.append(cli.run(*shlex.split(line, comments=True)[1:]).stdout)
    assert all(printed)
    for quotation in re.findall(r"^> (.*)", (ROOT / page).read_text(), re.MULTILINE):
        assert quotation in "".join(printed)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / page).read_text())
    assert [x for x in targets if not ((ROOT / page).parent / x).exists()] == []


def test_the_changelog_and_the_citation_are_of_this_version():
    assert f"\nversion: {coalscope.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {coalscope.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
