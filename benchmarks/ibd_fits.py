"""Segment fits, beside a plain baseline, and at the size of a biobank."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import kv

from benchmarks import OUTSIDE, Timing, command, once, warm
from coalscope import ibd
from coalscope.ibd.calling import error_model
from verification import popres, stepping_stones


def baseline(stats):
    """The paper's way: Bessel functions for each distance and true length, and Nelder-Mead."""
    r, pairs, counts = popres.by_countries(stats)
    edges, genome = stats.length_edges_cm, stats.lengths_cm / 100
    caller, true = error_model.FastIbd(1), np.arange(1, 40.05, 0.1)
    errors = -np.diff(caller.longer_than(true[1:, None] - 0.05, edges))
    false = caller.false_positives(edges)

    def minus_log_likelihood(x):
        sigma, density, beta, length = np.exp(x[0]), np.exp(x[1]), x[2], true / 100

        def integral(nu):
            return (
                2
                * (r / sigma / np.sqrt(8 * length)) ** nu
                * kv(nu, np.sqrt(2 * length) * r / sigma)
            )

        longer = 2 * (genome.sum() - len(genome) * length) * integral(1 + beta) + len(
            genome
        ) * integral(beta)
        rates = -np.diff(longer) / (8 * np.pi * density * sigma**2) @ errors
        expected = 4 * pairs * (rates + 100 * genome.sum() * false)
        return np.sum(expected - counts * np.log(expected))

    return np.exp(minimize(minus_log_likelihood, [np.log(50), 0, 0.5], method="Nelder-Mead").x[0])


def fits():
    stats = popres.stats()

    def fit(**options):
        return ibd.fit(stats, errors="fastibd", jobs=1, **options)

    theirs, sigma = once(lambda: baseline(stats))
    remark = f"sigma {fit().parameters['sigma'].estimate:.2f} and {sigma:.2f}"
    yield Timing("POPRES fit, with the defaults", warm(fit), "20 ms")
    alone = warm(lambda: fit(intervals="none"))
    yield Timing("POPRES fit, without intervals", alone, "1,000x", "baseline", theirs, remark)
    yield Timing(
        "1,000 bootstrap refits of POPRES", warm(lambda: fit(intervals="bootstrap")), "3 s"
    )


def biobank(folder, samples=100_000, segments=10_000_000):
    """Random segments that thin out with distance and length; only their number matters here."""
    rng, side = np.random.default_rng(1), int(samples**0.5) + 1
    cells = np.column_stack(np.divmod(np.arange(samples), side))
    x, y = (cells + rng.random(cells.shape)).T
    ids = np.char.add("S", np.arange(samples).astype(str))
    pd.DataFrame({"id": ids, "x": x, "y": y}).to_csv(folder / "samples.csv", index=False)
    (folder / "genome.txt").write_text("".join(f"{i} 160\n" for i in range(1, 23)))
    for chromosome in range(1, 23):
        first = rng.integers(samples, size=segments // 22)
        length = 4 / (1 - 0.96 * rng.random(len(first))) ** 0.5
        reach = 5 * np.sqrt(rng.gamma(2, 100 / length))[:, None] * rng.normal(size=(len(first), 2))
        second = np.minimum(
            (cells[first] + reach.round().astype(int)) % side @ [side, 1], samples - 1
        )
        start = (rng.uniform(0, 160 - length) * 1e6).astype(int)
        columns = [
            ids[first],
            1,
            ids[second],
            2,
            chromosome,
            start,
            start + (1e6 * length).astype(int),
        ]
        table = pd.DataFrame(dict(enumerate([*columns, length.round(3)])))
        table.to_csv(folder / f"{chromosome}.ibd", sep="\t", header=False, index=False)
    tables = ["--samples", folder / "samples.csv", "--chromosomes", folder / "genome.txt"]
    stats = command(
        "ibd", "stats", *folder.glob("*.ibd"), *tables, "--jobs", 1, "-o", folder / "all.npz"
    )
    fit = command("ibd", "fit", folder / "all.npz", "--jobs", 1)
    job = "IBD stats and fit, 100,000 samples, 10 million segments, command line"
    remark = f"{stats[0]:.1f} s + {fit[0]:.1f} s; {max(stats[1], fit[1]):.2f} GB"
    return Timing(job, stats[0] + fit[0], "30 s, 2 GB", remark=remark)


def simulator():
    options = {"width": 180, "spacing": 1, "kernel": "laplace", "ploidy": 1, "generations": 200}
    torus = partial(
        ibd.simulate,
        ibd.PowerLaw(sigma=2, density=1),
        samples=625,
        extent=50,
        chromosomes_cm=[150],
        seed=1,
        **options,
    )
    yield Timing("IBD simulator, 625 samples, torus of 180, 200 generations", warm(torus), "0.2 s")
    lengths = [180, 160, 150, 140, 120, 110, 100, 90, 80, 70]
    design = {"side": 30, "sampled": 12, "diploids": 30}
    theirs = once(lambda: stepping_stones.by_msprime(lengths, **design, seed=1))[0]
    ours = warm(lambda: stepping_stones.by_coalscope(lengths, **design, seed=1))
    remark = "msprime's trees alone, without finding the segments"
    yield Timing(
        "IBD simulator, 144 diploids, 12 Morgans, 30 x 30 demes",
        ours,
        "20x",
        "msprime",
        theirs,
        remark,
    )


def run(folder):
    if OUTSIDE.is_dir():
        yield from fits()
    yield from simulator()
    yield biobank(folder)
