"""How long GADMA's search takes with moments.LD: python -m benchmarks.gadma_run FOLDER

GADMA pins old libraries, so run this in an environment of its own. A whole run takes hours, so it
runs under its default settings, for one tree, with this package's solver standing in for moments.
It is stopped at MOST_EVALUATIONS. moments is then timed on a random sample of the points visited.
The last line printed is JSON. Its time leaves out GADMA's own work, and so is a lower bound.
"""

import contextlib
import json
import os
import pickle
import signal
import sys
import time
from pathlib import Path
from unittest.mock import patch

import moments.LD
import numpy as np
from gadma.cli import SettingsStorage
from gadma.core.core_run import CoreRun
from gadma.core.shared_dict import SharedDictForCoreRun
from gadma.engines.moments_ld_engine import MomentsLdEngine
from gadma.models import Split

from coalscope.demography.timeline import Descent, Interval, Size
from coalscope.ld.models import basis, theory
from verification import random_histories, regions

SAMPLE, LONGEST_SECONDS, MOST_EVALUATIONS = 30, 5, 25_000
BINS = theory.Bins(*np.array([basis.DEFAULT_BINS[:-1], basis.DEFAULT_BINS[1:]]))
SETTINGS = """\
Output directory: gadma
Input data: in.vcf, pops.txt
Preprocessed data: means.bp
Population labels: [{}]
Projections: [20, 20, 20]
Sequence length: {{"1": 1000000}}
Engine: momentsLD
Mutation rate: 1.25e-8
Recombination rate: 1.0e-8
Ancestral size as parameter: True
Initial structure: [1, 1, 1]
"""


def write_inputs(stats):
    """The means that moments would make, in GADMA's ten bins. It reads only names from the VCF."""
    with np.errstate(invalid="ignore"):  # the farthest bin is empty
        means, bins = regions.means(stats, np.random.default_rng(1)), len(BINS.low)
    data = {key: [*means[key][:bins], means[key][-1]] for key in ("means", "varcovs")}
    data |= {"bins": means["bins"][:bins], "stats": basis.names(3), "pops": stats.populations}
    Path("means.bp").write_bytes(pickle.dumps([{}, data]))
    names = [f"{x}{i}" for x in stats.populations for i in range(10)]
    Path("pops.txt").write_text("".join(f"{x}\t{x[0]}\n" for x in names))
    calls = np.random.default_rng(1).integers(2, size=(10, 60), dtype=np.int8)
    regions.write_vcf("in.vcf", [(np.arange(1, 11), calls)], names)
    Path("settings").write_text(SETTINGS.format(", ".join(stats.populations)))


def plan(model, values):
    """GADMA's sizes, times and rates are in units of the ancestral size."""
    known = model.var2value(values)

    def read(x):
        return model.get_value_from_var2value(known, x)

    root = read(model.Nanc_size)
    known = model.var2value(model.translate_values("genetic", values, time_in_generations=False))
    steps = [Interval(np.inf, [Size(root, root, False, 0)], [])]
    for event in model.events:
        if isinstance(event, Split):
            steps.append(
                Descent([{i: 1.0} for i in [*range(len(steps[-1].sizes)), event.pop_to_div]])
            )
            continue
        kinds, sizes = map(read, event.dyn_args), []
        for kind, first, last in zip(kinds, event.init_size_args, event.size_args):
            ends = (root * read(x) for x in (last if kind == "Sud" else first, last))
            sizes.append(Size(*ends, kind == "Lin", 0))
        pairs = [(i, j) for i in range(len(sizes)) for j in range(len(sizes)) if i != j]
        flows = [(i, j, read(event.mig_args[i][j]) / (2 * root)) for i, j in pairs]
        steps.append(Interval(2 * root * read(event.time_arg), sizes, flows))
    return steps


def stand_in(engine, values):
    two_locus, h = np.split(BINS.averages(plan(engine.model, values)), [45])
    return moments.LD.Inference.sigmaD2(moments.LD.LDstats([*two_locus.T, h[:, 0]], num_pops=3))


def visited_points():
    """Each engine and point at which GADMA asked for the expected statistics."""
    visited = []

    def simulate(engine, values):
        if len(visited) == MOST_EVALUATIONS:
            raise KeyboardInterrupt  # which GADMA does not catch
        visited.append((engine, list(values)))
        return stand_in(engine, values)

    settings = SettingsStorage.from_file("settings")
    settings.is_valid()
    settings.read_data()
    settings.ensure_global_bounds()
    unsaved = {"callback": lambda *_: None, "get_save_file": lambda _: None}
    with (
        patch.object(MomentsLdEngine, "simulate", simulate),
        patch.multiple(CoreRun, **unsaved),
        contextlib.suppress(KeyboardInterrupt),
    ):
        search = CoreRun(1, SharedDictForCoreRun(multiprocessing=False), settings)
        search.run(settings.get_optimizers_init_kwargs())
    return visited


def in_moments(engine, values):
    """The seconds for one evaluation, and how far the stand-in's DD is from its result."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST_SECONDS)
    start = time.process_time()
    try:
        theirs = engine.simulate(values)
    except TimeoutError:
        return LONGEST_SECONDS, np.nan
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    seconds, ours = time.process_time() - start, stand_in(engine, values)
    return seconds, max(abs(a[0] / b[0] - 1) for a, b in zip(ours[:-1], theirs[:-1]))


if __name__ == "__main__":
    stats = random_histories.stats(3, 7)  # its tree is the one that GADMA assumes
    os.chdir(sys.argv[1])
    write_inputs(stats)
    visited = visited_points()
    chosen = np.random.default_rng(1).choice(len(visited), SAMPLE, replace=False)
    seconds, errors = np.transpose([in_moments(*visited[i]) for i in chosen])
    found = {"evaluations": len(visited), "seconds": seconds.mean()}
    print(json.dumps(found | {"median": np.median(seconds), "error": np.nanmedian(errors)}))
