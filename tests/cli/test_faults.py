"""What goes wrong around a command ends in one message, with no traceback and no partial output."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import coalscope
from coalscope import InputError, ld
from coalscope.core import storage
from tests.clusters import PATIENCE, wait_for
from tests.helpers import DEMO

STATS = ["ld", "stats", DEMO / "genotypes.vcf.gz", "--samples", DEMO / "pops.tsv", "--rate", "1e-8"]
SLOW_MODEL = """
import os, pathlib, time
from coalscope.core import parallel
from coalscope.inference import optimise
parallel.local.START_SECONDS["process"] = optimise._QUICK_SECONDS = 0

def slow(t, level=0.3):
    if parallel.capacity() == 1:
        pathlib.Path(f"{os.getpid()}.busy").touch()
        time.sleep(1200)
    return level + 0 * t
"""


def start(*arguments, **options):
    command = [sys.executable, "-m", "coalscope", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_workers_too(cli, write, tmp_path, number):
    tables = ["--samples", DEMO / "locations.tsv", "--chromosomes", DEMO / "chromosomes.tsv"]
    cli.run("ibd", "stats", DEMO / "segments.tsv.gz", *tables, "-o", tmp_path / "ibd.npz")
    write("model.py", SLOW_MODEL)
    (tmp_path / "out").mkdir()
    command = "ibd fit ibd.npz --model model.py:slow --starts 3 --jobs 2 --quiet -o out/x.json"
    with start(
        *command.split(),
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: len([*tmp_path.glob("*.busy")]) == 2 or process.poll() is not None)
            assert process.poll() is None
            os.killpg(process.pid, number)  # as a terminal or a queue does
            printed = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert printed == ("", "\nInterrupted. No unfinished output was kept.\n")
    assert process.returncode == 128 + number
    assert not any(psutil.pid_exists(int(x.stem)) for x in tmp_path.glob("*.busy"))
    assert not any((tmp_path / "out").iterdir())


BUSY = """
import os, signal, sys, threading, time
from coalscope.cli import interrupts
from coalscope.core import parallel

def task(_):
    time.sleep(0.02)
    return bytes(10**6)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with interrupts.handled(), parallel.workers(3):
        threading.Timer(float(sys.argv[2]), os.killpg, [0, int(sys.argv[1])]).start()
        parallel.map(task, range(10**4), seconds=100, keep=lambda *_: None)
except interrupts.Interrupted as stop:
    sys.exit(stop.exit_code)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("seconds", [0.03, 0.2, 1])
def test_an_interrupt_is_quiet_as_workers_start_or_send_results(number, seconds):
    command = [sys.executable, "-c", BUSY, str(int(number)), str(seconds)]
    done = subprocess.run(command, capture_output=True, start_new_session=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, b"", b"")


@pytest.mark.parametrize("fills", ["the temporary folder", "the output's folder"])
def test_a_full_disk_keeps_the_earlier_output(cli, saved, tmp_path, fills):
    cli.run(*STATS, "-o", output := tmp_path / "x.npz")
    before = output.read_bytes()
    is_piped = fills == "the temporary folder"
    command = [*STATS[:2], "-", *STATS[3:]] if is_piped else ["merge", saved]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    with (
        STATS[2].open("rb") as genotypes,
        start(*command, "--quiet", "-o", output, preexec_fn=limit, stdin=genotypes) as process,
    ):
        _, message = process.communicate()
    assert (process.returncode, message.count("\n")) == (1, 2)
    assert ("set TMPDIR" if is_piped else "could not be written") in message
    assert [x.read_bytes() for x in tmp_path.iterdir()] == [before]


def test_an_install_and_a_home_that_cannot_be_written_to_still_work(tmp_path):
    """A file stands where each cache folder would be, which stops even the superuser."""
    copy = tmp_path / "site" / "coalscope"
    shutil.copytree(Path(coalscope.__file__).parent, copy, ignore=shutil.ignore_patterns("__pyc*"))
    for folder in [x.parent for x in copy.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    environment = {"PYTHONPATH": str(copy.parent), "HOME": str(home), "PATH": os.environ["PATH"]}
    command = "sfs", "stats", DEMO / "genotypes.vcf.gz", "-o", tmp_path / "x.npz"
    with start(*command, env=environment, cwd=tmp_path) as process:
        _, remarks = process.communicate()
    assert process.returncode == 0 and "Compiling" in remarks
    assert coalscope.load(tmp_path / "x.npz").samples


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "x.npz"
    ld.stats(STATS[2], samples=STATS[4], rate=1e-8, region="1", bins=[0, 1e-4]).save(path)
    return path


def test_a_flipped_bit_in_a_stats_file_is_refused_or_changes_nothing(saved, write):
    whole, wanted, refused = saved.read_bytes(), coalscope.load(saved).summary(), 0
    rng = np.random.default_rng(1)
    for place in rng.choice(len(whole), 400, replace=False):
        content = bytearray(whole)
        content[place] ^= 1 << rng.integers(8)
        try:
            assert coalscope.load(write("x.npz", bytes(content))).summary() == wanted
        except InputError:
            refused += 1
    assert refused > 300


def test_stats_of_a_newer_format_are_refused_whatever_their_layout(cli, tmp_path):
    header = b'{"format_version": %d}' % (storage.FORMAT_VERSION + 1)
    np.savez(path := tmp_path / "x.npz", **{storage.STATS: np.frombuffer(header, np.uint8)})
    for command in (["show", path], ["merge", path, "-o", tmp_path / "y.npz"]):
        assert "Upgrade coalscope" in cli.error(*command)


def test_a_stats_file_that_lacks_an_array_is_damaged(cli, saved, tmp_path):
    with np.load(saved) as archive:
        np.savez(tmp_path / "x.npz", **{k: x for k, x in archive.items() if k != "sums"})
    assert "damaged" in cli.error("show", tmp_path / "x.npz")
