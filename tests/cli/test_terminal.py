"""Help, completion, tables and progress."""

import io
import os
import pty
import re
import select
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pandas as pd
import pytest
from click.shell_completion import ShellComplete

import coalscope
from coalscope import ld
from coalscope.cli import completion, main
from tests.clusters import PATIENCE
from tests.helpers import DEMO


def commands(group=main, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name)


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_the_example_in_each_commands_help_runs(cli, demo, command, monkeypatch):
    monkeypatch.chdir(demo)
    text = cli.run(*command, "--help").stdout.replace("\\\n", " ")
    lines = [shlex.split(x) for x in re.findall(r"(?m)^ +coalscope (.*)", text)]
    assert any(tuple(words[: len(command)]) == command for words in lines)
    for words in lines:
        assert cli.run(*(x for w in words for x in (Path().glob(w) if "*" in w else [w]))).stdout


def offered(line):
    *words, last = line.split(" ")
    found = ShellComplete(main, {}, "coalscope", "").get_completions(words, last)
    return [x.value if x.type == "plain" else f"<{x.type}>" for x in found]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("me", ["merge"]),
        ("ld stats --sch", ["--scheduler"]),
        ("ld stats ", ["<file>"]),
        ("ld stats x.vcf --mask ", ["<file>"]),
        ("ld stats x.vcf -o ", ["<file>"]),
        ("ld stats x.vcf --region ", []),
        ("ld simulate -o ", ["<dir>"]),
        ("ld fit x --model split-m", ["split-mig"]),
        ("ld fit x --model my", ["<file>"]),
        ("ibd fit x --model po", ["power", "power-sum"]),
        ("ibd stats x --format ha", ["hap-ibd"]),
        ("sfs fit x --model be", ["beta"]),
        ("sfs fit x --intervals ja", ["jackknife"]),
    ],
)
def test_completion_offers_choices_and_files(line, wanted):
    assert offered(line) == wanted


def test_every_list_of_choices_exists():
    for choices in completion.CHOICES.values():
        assert {type(word) for word in completion.words(choices)} == {str}


def tsv(cli, path):
    return pd.read_csv(io.StringIO(cli.run("show", path, "--tsv").stdout), sep="\t")


def test_tsv_holds_what_the_json_does(cli, demo):
    pairs, facts = tsv(cli, demo / "ld.npz"), cli.json("show", demo / "ld.npz")
    own = pairs[pairs.statistic == "Dz_0_1_1"]
    assert own["sum"].tolist() == pytest.approx(facts["sums"]["Dz_0_1_1"], rel=1e-12)
    assert (own.pairs.tolist(), *set(own.populations)) == (facts["pairs"], "north,south,south")
    segments = tsv(cli, demo / "ibd.npz")
    assert (segments.length_cm < 20).sum() == cli.json("show", demo / "ibd.npz")["segments"]
    assert len(tsv(cli, demo / "ld.json")) >= len(cli.json("show", demo / "ld.json")["parameters"])
    cli.run("show", demo / "ld.npz", "--tsv", "--json", status=2)


def test_names_stay_text_in_tsv_and_in_a_notebook(cli, tmp_path):
    table = pd.read_csv(DEMO / "pops.tsv", sep="\t").replace({"north": "=1+1", "south": "<b>A"})
    stats = ld.stats(DEMO / "genotypes.vcf.gz", samples=table, rate=1e-8)
    stats.save(tmp_path / "x.npz")
    assert tsv(cli, tmp_path / "x.npz").populations[0] == "'=1+1,=1+1"
    assert "<b>" not in stats._repr_html_() and "&lt;b&gt;A" in stats._repr_html_()


def test_a_frame_of_segments_reads_back(demo):
    stats = coalscope.load(demo / "ibd.npz")
    tables = {"samples": demo / "locations.tsv", "chromosomes": demo / "chromosomes.tsv"}
    again = coalscope.ibd.stats(stats.to_frame(), **tables)
    assert (again.ends == stats.ends).all() and (again.length_cm == stats.length_cm).all()


SLOW = """
import sys, logging
from coalscope import api
from coalscope.core import parallel, progress
from coalscope.cli import main
progress.DELAY = 0
def nap(_):
    sys.stdin.read()
def load(_):
    logging.getLogger("coalscope").warning("[b]Mind")
    with parallel.workers(1):
        parallel.map(nap, range(2), label="[b]Napping")
    return bool(progress._display.get())
api.load = load
main(["show", "x", *sys.argv[1:]])
"""


@pytest.mark.parametrize(("at_terminal", "options"), [(True, []), (True, ["--quiet"]), (False, [])])
def test_a_bar_is_drawn_only_on_a_terminals_standard_error(at_terminal, options):
    """The work lasts until its standard input closes, and says whether a bar awaits drawing."""
    ours, theirs = pty.openpty() if at_terminal else os.pipe()
    command, drawn = [sys.executable, "-c", SLOW, *options], b""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
    has_bar = at_terminal and not options
    with subprocess.Popen(command, **pipes, env=os.environ | {"TERM": "xterm"}) as done:
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that it has closed
            while select.select([ours], [], [], PATIENCE)[0] and (more := os.read(ours, 4096)):
                drawn += more
                if b"[b]Napping" in drawn or not has_bar:
                    done.stdin.close()
        os.close(ours)
        done.stdin.close()
        assert done.stdout.read().decode() == f"{has_bar}\n"
    assert b"Warning: [b]Mind" in drawn
    assert (b"[b]Napping" in drawn) == has_bar
