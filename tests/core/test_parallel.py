import logging
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError, ibd, ld
from coalscope.core import parallel
from tests.clusters import PATIENCE
from tests.helpers import DEMO, landscape_arguments


def away(tmp_path, action):
    """A task that waits, in this process, until another process has run `action`.

    A worker that is already running can take any of the tasks, the first one too.
    """
    home, mark = os.getpid(), tmp_path / "mark"

    def task(x):
        if os.getpid() != home:
            mark.touch()
            return action(x)
        for _ in range(3000):
            if mark.exists():
                return x
            time.sleep(0.01)
        raise TimeoutError

    return task


def test_results_keep_their_order_across_processes(eager, tmp_path):
    with parallel.workers(2):
        task = away(tmp_path, lambda x: -x)
        found = parallel.map(task, iter(range(50)), keep=lambda *pair: pair)
    assert [(i, abs(x)) for i, x in found] == [(i, i) for i in range(50)]
    assert min(x for _, x in found) < 0


def test_a_process_serves_every_map_and_ends_with_them(eager, tmp_path):
    served = set()
    with parallel.workers(2):
        for _ in range(3):
            served |= {*parallel.map(away(tmp_path, lambda _: os.getpid()), [None] * 2)} - {None}
            (tmp_path / "mark").unlink()
    assert len(served) == 1 and not psutil.pid_exists(served.pop())


def test_work_that_is_known_to_be_long_starts_its_workers_at_once(tmp_path, monkeypatch):
    monkeypatch.setitem(parallel.local.START_SECONDS, "process", 1e6)
    with parallel.workers(2):
        assert -1 in parallel.map(away(tmp_path, lambda x: -x), [1, 1], seconds=1e7)


@given(st.integers(0, 40), st.sets(st.integers(0, 60), max_size=4), st.integers(1, 5))
def test_the_first_failure_is_raised_whatever_the_threads(count, bad, jobs):
    def task(x):
        time.sleep(0.001 * (x % 3))
        if x in bad:
            raise KeyError(x)
        return x

    with parallel.workers(jobs):
        try:
            found = parallel.map(task, range(count), threads=True, seconds=10)
        except KeyError as error:
            found = error.args[0]
    assert found == min(bad & {*range(count)}, default=[*range(count)])


def test_a_short_map_starts_nothing(monkeypatch):
    monkeypatch.setattr(parallel.local, "_executor", lambda: pytest.fail("started"))
    with parallel.workers(8):
        assert (
            parallel.map(lambda _: threading.get_ident(), range(4)) == [threading.get_ident()] * 4
        )


def test_threads_share_the_tasks():
    barrier = threading.Barrier(3, timeout=30)
    with parallel.workers(3):
        assert sorted(parallel.map(lambda _: barrier.wait(), range(3), threads=True)) == [0, 1, 2]


def test_a_nested_map_runs_inline_on_one_blas_thread(eager, tmp_path):
    def inner(_):
        blas = {x["num_threads"] for x in threadpoolctl.threadpool_info()}
        return set(parallel.map(lambda _: os.getpid(), range(3))) == {os.getpid()}, blas <= {1}

    with parallel.workers(2):
        assert (True, True) in parallel.map(away(tmp_path, inner), range(2))


def test_a_function_that_cannot_be_pickled_still_runs(eager):
    lock = threading.Lock()
    with parallel.workers(2):
        assert parallel.map(lambda x: lock and x, range(5)) == list(range(5))


def test_a_workers_error_and_remarks_arrive_as_they_were(eager, tmp_path, caplog):
    def refuse(x):
        logging.getLogger("coalscope.test").warning("100% odd")
        if x == 0:
            return x
        raise InputError("bad.", "Mend it.", file="x.vcf", line=x)

    with parallel.workers(2):
        parallel.map(away(tmp_path, refuse), [0, 0])
        assert set(caplog.messages) == {"100% odd"}
        (tmp_path / "mark").unlink()
        with pytest.raises(InputError, match=r"^x.vcf, line 1: bad.\nMend it.$"):
            parallel.map(away(tmp_path, refuse), [1] * 9)


def test_a_task_that_exits_does_not_hang_the_map(eager, tmp_path):
    with parallel.workers(2), pytest.raises(SystemExit):
        parallel.map(away(tmp_path, sys.exit), range(3))


def test_a_killed_workers_task_is_run_again(eager, tmp_path, caplog):
    with parallel.workers(2):
        task = away(tmp_path, lambda _: os.kill(os.getpid(), signal.SIGKILL))
        assert parallel.map(task, range(3)) == [0, 1, 2]
    assert "A worker process was killed" in caplog.text


def test_a_killed_program_leaves_no_worker_and_no_word(write):
    script = """
import os, signal, time
from coalscope.core import parallel
home = os.getpid()
def task(_):
    if os.getpid() != home:
        os.kill(home, signal.SIGKILL)
    time.sleep(1200)
with parallel.workers(2):
    parallel.map(task, range(2), seconds=10)
"""
    path = write("script.py", script)
    # This returns only when every process that shares the pipes has ended.
    done = subprocess.run([sys.executable, path], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGKILL, b"", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="affinity is Linux's")
def test_the_default_respects_affinity_and_a_script_needs_no_guard(write):
    script = """
import os, time
from coalscope.core import parallel
print("once")
parallel.local.START_SECONDS["process"] = 0
home, stop = os.getpid(), time.monotonic() + 30
def task(_):
    while os.getpid() == home and not os.path.exists("mark") and time.monotonic() < stop:
        time.sleep(0.01)
    open("mark", "w").close()
    return os.getpid()
with parallel.workers(2):
    print(len(set(parallel.map(task, range(2)))))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(parallel.capacity())
"""
    path = write("script.py", script)
    done = subprocess.run([sys.executable, path], cwd=path.parent, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["once", "2", "1"], "")


def assert_same_fit(found, wanted):
    """To rounding: a kernel from the cache, or BLAS on more threads, can add in another order."""
    ours, theirs = (
        [(p.estimate, p.lower, p.upper) for p in x.parameters.values()] for x in (found, wanted)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("intervals", ["bootstrap", "profile"])
def test_fits_do_not_depend_on_the_workers(scheduler, intervals):
    segments, _, samples, _, chromosomes = landscape_arguments()
    shared = ibd.stats(segments, samples=samples, chromosomes=chromosomes)
    pairs = ld.stats(DEMO / "genotypes.vcf.gz", samples=DEMO / "pops.tsv", rate=1e-8)
    options = {"starts": 3, "replicates": 50, "intervals": intervals}
    for fit, data, model in ((ibd.fit, shared, "constant"), (ld.fit, pairs, "split-mig")):
        alone = fit(data, model=model, jobs=1, **options)
        spread = fit(data, model=model, scheduler=scheduler, **options)
        assert_same_fit(spread, alone)
        assert "scheduler" not in spread.provenance.options


def test_a_users_function_runs_on_the_workers(scheduler, write):
    segments, _, samples, _, chromosomes = landscape_arguments()
    shared = ibd.stats(segments, samples=samples, chromosomes=chromosomes)
    path = write("mine.py", "def flat(t, level=0.3):\n    return level + 0 * t\n")
    alone = ibd.fit(shared, model=f"{path}:flat", starts=2, jobs=1)
    for model in (f"{path}:flat", lambda t, level=0.3: level + 0 * t):
        assert_same_fit(ibd.fit(shared, model=model, starts=2, scheduler=scheduler), alone)


def test_simulated_genotypes_do_not_depend_on_the_workers(scheduler, tmp_path):
    options = {"chromosomes": 3, "length": 1e5, "seed": 1}
    alone = ld.simulate("snm", output=tmp_path / "a", jobs=1, **options)
    spread = ld.simulate("snm", output=tmp_path / "b", scheduler=scheduler, **options)
    assert spread.vcf.read_bytes() == alone.vcf.read_bytes()
    assert len(np.unique([x.split()[0] for x in alone.vcf.read_text().splitlines()[-900:]])) > 1
