"""Expected two-locus statistics and fits, beside moments."""

import json
from functools import partial

import demes
import moments.LD
import numpy as np

from benchmarks import OUTSIDE, Timing, once, warm
from coalscope import ld
from coalscope.core.documents import read_yaml
from coalscope.demography import models
from coalscope.ld.models.basis import DEFAULT_BINS
from tests.helpers import DATA

GRAPHS = {
    "one_constant": "300x",
    "two_im_asym": "300x",
    "two_pulse": "300x",
    "four_threeway_admix": "300x",
    "five_tree_migration": "300x",
    "one_bottleneck_growth": "1,500x",
    "three_ooa": "1,500x",
}


def expectation(name):
    case = json.loads((DATA / "ld_model" / f"{name}.json").read_text())
    graph, samples = demes.load(DATA / "ld_model" / f"{name}.yaml"), [x for x, _ in case["samples"]]
    ours = partial(ld.expected, graph, samples=samples, bins=case["bins"])
    edges = np.array(case["bins"])

    def theirs():
        """Simpson's rule on each bin, as moments' own fits use."""
        r = np.union1d(edges, (edges[1:] + edges[:-1]) / 2)
        y = np.array(moments.Demes.LD(graph, samples, r=r, u=1e-8)[:-1]) / 1e-16
        return ((y[:-2:2] + 4 * y[1::2] + y[2::2]) / 6).T

    wanted = np.array(list(case["in_bins"].values()))
    scale = np.maximum(np.abs(wanted), 1e-4 * np.array(case["in_bins"]["pi2_0_0_0_0"]))
    found = [ours()[key] for key in case["in_bins"]], theirs()
    remark = "errors {:.0e} and {:.0e}".format(*(np.max(np.abs(x - wanted) / scale) for x in found))
    return Timing(f"Expected LD, {name}", warm(ours), GRAPHS[name], "moments", warm(theirs), remark)


def manual_example():
    folder = OUTSIDE / "split_mig"
    data = json.loads((folder / "means.json").read_text())
    means, varcovs = ([np.array(x) for x in data[key]] for key in ("means", "varcovs"))
    sets = [[np.array(x) for x in one] for one in data["bootstrap_sets"]]
    model = moments.LD.Demographics2D.split_mig

    def theirs():
        start = [0.1, 2.0, 0.075, 2.0, 10_000]
        best, _ = moments.LD.Inference.optimize_log_fmin(
            start, [means, varcovs], [model], rs=DEFAULT_BINS
        )
        return moments.LD.Godambe.GIM_uncert(
            model, sets, best, means, varcovs, r_edges=DEFAULT_BINS
        )

    files = {"model": folder / "model.yaml", "parameters": folder / "parameters.yaml"}
    loaded = data | {"means": means, "varcovs": varcovs, "bootstrap_sets": sets}
    ours = warm(partial(ld.fit, loaded, **{key: read_yaml(x) for key, x in files.items()}))
    from_files = warm(partial(ld.fit, folder / "means.json", **files))
    remark = f"four starts against its one; {1e3 * from_files:.1f} ms with reading the three files"
    job = "The manual's split_mig: fit and Godambe"
    return Timing(job, ours, "2,000x", "moments", once(theirs)[0], remark)


def islands(count, goal, folder):
    names = [f"p{i}" for i in range(count)]
    truth = {f"N{i}": 400 + 150 * i for i in range(count)} | {"m": 1.5e-4}
    made = ld.simulate(
        "island", values=truth, populations=names, sample_size=8, chromosomes=100, output=folder
    )
    stats = ld.stats(made.vcf, samples=made.samples, rate=1e-8)
    seconds, found = once(partial(ld.fit, stats, model="island", jobs=1))
    worst = max(abs(found.values[name] / x - 1) for name, x in truth.items())
    remark = f"100 Mb; the worst estimate is {worst:.0%} off"
    return Timing(f"`ld fit --model island`, {count} populations", seconds, goal, remark=remark)


def out_of_africa():
    sizes = [("AFR", 0, "start"), ("AFR", 1, "start"), ("OOA", 0, "start")]
    sizes += [(deme, 0, end) for deme in ("EUR", "EAS") for end in ("start", "end")]
    places = [{"demes": {deme: {"epochs": {i: f"{end}_size"}}}} for deme, i, end in sizes]
    places += [{"demes": {deme: {"epochs": {0: "end_time"}}}} for deme in ("AFR", "OOA")]
    places += [{"demes": {"OOA": "start_time"}}, *({"migrations": {i: "rate"}} for i in range(4))]
    parameters = {"parameters": [{"name": f"p{i}", "values": [x]} for i, x in enumerate(places)]}
    files = {"model": DATA / "ld_model" / "three_ooa.yaml", "parameters": parameters}
    space = models.load(*files.values(), None, {}).space
    truth = {name: p.start for name, p in space.parameters.items()}
    exact = ld.expected(files["model"], samples=["AFR", "EUR", "EAS"])
    means = [*np.transpose([x / exact["pi2_0_0_0_0"] for key, x in exact.items() if key[0] != "H"])]
    means.append(np.array([x / exact["H_0_0"] for key, x in exact.items() if key[0] == "H"]))
    data = {
        "pops": ["AFR", "EUR", "EAS"],
        "bins": np.c_[DEFAULT_BINS[:-1], DEFAULT_BINS[1:]],
        "means": means,
        "varcovs": [np.diag((0.01 * x + 1e-4) ** 2) for x in means],
    }
    rng, runs = np.random.default_rng(1), []
    while len(runs) < 10:
        start = {name: x * 2 ** rng.uniform(-1, 1) for name, x in truth.items()}
        if start["p7"] > start["p9"] > start["p8"]:
            runs.append(
                once(partial(ld.fit, data, **files, start=start, starts=1, intervals="fisher"))
            )
    found = sum(
        all(abs(r.parameters[k].estimate / x - 1) < 0.01 for k, x in truth.items()) for _, r in runs
    )
    seconds, remark = np.median([t for t, _ in runs]), f"{found} of 10 starts reach the truth"
    return Timing("Out-of-Africa, 14 parameters, starts within 2x", seconds, "0.5 s", remark=remark)


def run(folder):
    yield from map(expectation, GRAPHS)
    if OUTSIDE.is_dir():
        yield manual_example()
    yield out_of_africa()
    yield islands(6, "5 s", folder / "six")
    yield islands(8, "30 s", folder / "eight")
