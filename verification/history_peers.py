"""`history` beside its peers on the same files: the data and errors of `history_recent` for GONE2,
and those of `history_deep` for Stairway Plot 2 and PSMC.

A peer is run if `gone2` or `psmc` is on PATH, or STAIRWAY_PLOT names the folder of its classes.
Otherwise the errors that the last two had on these files are a stated baseline, as the rows say.
GONE2 has its defaults, and PSMC the options of its README, on one diploid. Stairway Plot gets the
folded spectrum, with 6 subsamples in place of 200 for the sake of time. A peer's curve is held at
its last value beyond its ends, as ours is.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from verification import Check, catalogue_genomes, curves, history_deep, history_recent, pedigrees
from verification.regions import CACHE

DEEP = "Zigzag_1S14", "HolsteinFriesian_1M13", "SinglePopSMCpp_1W22", "African3Epoch_1S16"
STATED = {  # errors on the files of DEEP
    "Stairway Plot": (0.4852, 0.7264, 0.4734, 0.08747),
    "PSMC": (0.5309, 0.2675, 0.8684, 0.9806),
}
_BIN_BP, _SUBSAMPLES = 100, 6


def _run(command, folder):
    subprocess.run([*map(str, command)], cwd=folder, check=True, capture_output=True)


def kept(peer, name):
    """The peer's generations and sizes, and its seconds. They are kept, since runs are slow."""
    if not (path := CACHE / f"{peer.__name__} {name}.npz").exists():
        with tempfile.TemporaryDirectory() as folder:
            start, curve = sum(os.times()[2:4]), peer(name, Path(folder))
            np.savez(path, curve=curve, seconds=sum(os.times()[2:4]) - start)
    with np.load(path) as found:
        return found["curve"], float(found["seconds"])


def recent_genomes(name):
    return pedigrees.of_history(name, 50, history_recent.SEEDS[0])


def gone2(name, folder):
    genomes = recent_genomes(name)
    letters = np.array([*"AC"])[np.sort(genomes.alleles)].reshape(len(genomes.positions), -1)
    rows = zip(genomes.chromosomes, genomes.positions, letters)
    text = "".join(f"{c} {c}_{x} {x / 1e6} {x} {' '.join(own)}\n" for c, x, own in rows)
    (folder / "calls.tped").write_text(text)
    _run(["gone2", "-t", 1, "-S", 1, "-o", "out", "calls.tped"], folder)
    return np.loadtxt(next(folder.glob("*_Ne")), skiprows=1).T


def psmc(name, folder):
    case = catalogue_genomes.case(name)
    positions, alleles = catalogue_genomes.genomes(case, history_deep.SEED)
    bins = np.full(case.bases // _BIN_BP, "T")
    bins[positions[alleles[:, 0] != alleles[:, 1]] // _BIN_BP] = "K"
    rows = enumerate(bins.reshape(catalogue_genomes.CHROMOSOMES, -1))
    (folder / "in").write_text("".join(f">{i}\n{''.join(x)}\n" for i, x in rows))
    _run(["psmc", "-N25", "-t15", "-r5", "-p", "4+25*2+4+6", "-o", "out", "in"], folder)
    last = [x.split() for x in (folder / "out").read_text().split("\nRD\t")[-1].splitlines()]
    size = next(float(x[1]) for x in last if x[0] == "TR") / (4 * case.mutation_rate * _BIN_BP)
    return np.array([x[2:4] for x in last if x[0] == "RS"], float).T * [[2 * size], [size]]


def stairway_plot(name, folder):
    case, classes = catalogue_genomes.case(name), os.environ["STAIRWAY_PLOT"]
    alleles = catalogue_genomes.genomes(case, history_deep.SEED)[1]
    n, counts = alleles.shape[1], alleles.sum(axis=1, dtype=int)
    settings = {
        **{"popid": "one", "nseq": n, "L": case.bases, "whether_folded": "true"},
        "SFS": " ".join(map(str, np.bincount(np.minimum(counts, n - counts))[1:])),
        "nrand": " ".join(str((n - 2) * x // 4) for x in (1, 2, 3, 4)),
        **{"pct_training": 0.67, "ninput": _SUBSAMPLES, "random_seed": 1, "project_dir": "out"},
        **{"stairway_plot_dir": classes, "mu": case.mutation_rate, "year_per_generation": 1},
        **{"plot_title": "one", "xrange": "0,0", "yrange": "0,0", "xspacing": 2, "yspacing": 2},
        "fontsize": 12,
    }
    (folder / "plan").write_text("".join(f"{k}: {x}\n" for k, x in settings.items()))
    _run(["java", "-cp", classes, "Stairbuilder", "plan"], folder)
    subprocess.run(["bash", "plan.sh"], cwd=folder, capture_output=True)  # it ends by drawing
    return np.loadtxt(folder / "out" / "one.final.summary", skiprows=1, usecols=(5, 6)).T


def error_of(peer, name, times, truth):
    (starts, sizes), _ = kept(peer, name)
    at = (starts.searchsorted(times, "right") - 1).clip(0)
    return curves.error(sizes[at], truth(times))


def beside(label, ours, theirs, share):
    for name, own in ours.items():
        yield Check(f"{name}: error, against that of {label}", own, 0, theirs[name])
    mean = np.mean([*theirs.values()])
    name = f"mean error, as a share of the {mean:.2f} of {label}"
    yield Check(name, np.mean([*ours.values()]) / mean, 0, share)


def recent():
    ours, theirs, ratios = {}, {}, []
    curves.fitted(recent_genomes("constant"))  # to load the kernels
    for name in pedigrees.FOUR_CASES:
        genomes, truth, start = recent_genomes(name), curves.truth_of(name), time.process_time()
        ours[name] = curves.score(curves.fitted(genomes), truth).error
        seconds = time.process_time() - start
        theirs[name] = error_of(gone2, name, curves.RECENT, truth)
        ratios.append(kept(gone2, name)[1] / seconds)
    yield from beside("GONE2", ours, theirs, 0.5)
    name = (
        f"GONE2's processor time over ours, with our band: the least (mean {np.mean(ratios):.0f})"
    )
    yield Check(name, min(ratios), 100, np.inf)


def deep(peer, label, share, is_present):
    ours = {name: history_deep.scored(name).error for name in DEEP}
    truths = {name: catalogue_genomes.case(name).sizes for name in DEEP}
    if is_present:
        theirs = {name: error_of(peer, name, history_deep.TIMES, x) for name, x in truths.items()}
    else:
        theirs, label = dict(zip(DEEP, STATED[label])), f"{label} (stated)"
    yield from beside(label, ours, theirs, share)


def run():
    if shutil.which("gone2"):
        yield from recent()
    yield from deep(stairway_plot, "Stairway Plot", 0.5, "STAIRWAY_PLOT" in os.environ)
    yield from deep(psmc, "PSMC", 1, shutil.which("psmc"))
