"""Whole searches, with the intervals of every model reported, on 100 Mb with admixture.

GADMA is timed if it is on PATH. A whole run takes too long, so its time is extrapolated: the seconds
for one evaluation, over two minutes of its search, times the evaluations of a run.
"""

import pickle
import shutil
import subprocess
from functools import partial

import numpy as np

from benchmarks import Timing, once
from coalscope import ld
from coalscope.ld.models import basis
from verification import random_histories, regions

GOALS = {3: "20 s", 4: "2 min", 5: "10 min"}
GADMA_SECONDS = 120
GADMA_SETTINGS = """\
Output directory: gadma
Input data: in.vcf, pops.txt
Preprocessed data: means.bp
Population labels: [A, B, C]
Projections: [20, 20, 20]
Sequence length: {"1": 1000000}
Engine: momentsLD
Mutation rate: 1.25e-8
Recombination rate: 1.0e-8
Ancestral size as parameter: True
Initial structure: [1, 1, 1]
"""


def gadma_seconds_each(stats, folder):
    """GADMA gets the same means that moments would make, in its own ten bins."""
    with np.errstate(invalid="ignore"):  # the farthest bin is empty
        means, bins = regions.means(stats, np.random.default_rng(1)), len(basis.DEFAULT_BINS) - 1
    data = {key: [*means[key][:bins], means[key][-1]] for key in ("means", "varcovs")}
    data |= {"bins": means["bins"][:bins], "stats": basis.names(3), "pops": stats.populations}
    (folder / "means.bp").write_bytes(pickle.dumps([{}, data]))
    names = regions.sample_table(folder / "pops.txt", dict.fromkeys(stats.populations, 10))
    (folder / "pops.txt").write_text("".join(f"{x}\t{x[0]}\n" for x in names))
    calls = np.random.default_rng(1).integers(2, size=(10, 60), dtype=np.int8)
    regions.write_vcf(folder / "in.vcf", [(np.arange(1, 11), calls)], names)  # it reads only names
    (folder / "settings").write_text(GADMA_SETTINGS)
    command = ["timeout", str(GADMA_SECONDS), "gadma", "-p", "settings"]
    subprocess.run(command, cwd=folder, capture_output=True)
    rows = [x.split("\t") for x in (folder / "gadma/1/eval_file").read_text().splitlines()]
    return np.mean([float(x[-1]) for x in rows if x[0][0].isdigit()])


def run(folder):
    ld.search(random_histories.stats(3, 0), jobs=1)
    for count, goal in GOALS.items():
        stats = random_histories.stats(count, 1)
        seconds, found = once(partial(ld.search, stats, jobs=1))
        remark = f"{found.screened} screened, {found.fitted} fitted, {len(found.models)} reported"
        timing = Timing(f"`ld search`, {count} populations", seconds, goal, remark=remark)
        if count == 3 and shutil.which("gadma"):
            each = gadma_seconds_each(stats, folder)
            timing = timing._replace(
                goal=f"{goal}; 1,000x",
                peer="GADMA, extrapolated",
                peer_seconds=each * GADMA_EVALUATIONS,
                remark=f"{remark}; GADMA takes {each:.2f} s for an evaluation",
            )
        yield timing
