"""Faults injected into clean calls must move the estimates by under 3%, and the screening itself
must move those from clean calls by under 0.5%.
"""

import numpy as np
import pandas as pd

from coalscope import ibd
from verification import Check

TRUTH = ibd.PowerLaw(sigma=5, density=0.3)


def clean(seed, **options):
    tables = ibd.simulate(TRUTH, seed=seed, **options).tables()
    return {name.removesuffix(".tsv"): pd.DataFrame(x.columns) for name, x in tables.items()}


def segments(first, second, chromosome, start_cm, length_cm):
    start, end = (np.round(1e6 * x).astype(int) for x in (start_cm, start_cm + length_cm))
    columns = {"id1": first, "id2": second, "chrom": chromosome, "start": start + 1, "end": end}
    return pd.DataFrame(columns | {"length_cm": length_cm})


def pile_up(data, rng, share=0.2):
    """False segments among random pairs, over one spot."""
    count, ids = int(share * len(data["segments"])), data["samples"].id.to_numpy()
    lengths = 4 + rng.exponential(2, count)
    false = segments(*rng.choice(ids, (2, count)), 3, 70 - rng.random(count) * lengths, lengths)
    return data | {"segments": pd.concat([data["segments"], false])}


def relatives(data, rng, meioses=2, pairs=20, near=False):
    """Pairs who share through one couple, so many meioses apart."""
    ids, found = data["samples"].id.to_numpy(), [data["segments"]]
    for first in rng.choice(len(ids) - 1, pairs, replace=False):
        second = first + 1 if near else (first + rng.integers(1, len(ids))) % len(ids)
        for chromosome, cm in data["chromosomes"].itertuples(index=False):
            cuts = np.sort([0, cm, *rng.random(rng.poisson(meioses * cm / 100)) * cm])
            shared = (rng.random(len(cuts) - 1) < 4 / 2**meioses) & (np.diff(cuts) >= 4)
            starts, lengths = cuts[:-1][shared], np.diff(cuts)[shared]
            found.append(segments(ids[first], ids[second], int(chromosome), starts, lengths))
    return data | {"segments": pd.concat(found)}


def unseen_samples(data, rng, count=30):
    extra = data["samples"].sample(count, random_state=rng)
    return data | {"samples": pd.concat([data["samples"], extra.assign(id="new" + extra.id)])}


def unseen_chromosome(data, _):
    extra = pd.DataFrame({"chrom": ["X"], "length_cm": [180.0]})
    return data | {"chromosomes": pd.concat([data["chromosomes"], extra])}


def unseen_arm(data, _):
    """A caller cuts segments short where its markers end."""
    found = data["segments"]
    end = found.end.where(found.chrom > 2, np.minimum(found.end, 60_000_000))
    cut = found.assign(end=end, length_cm=(end - found.start + 1) / 1e6)
    return data | {"segments": cut[cut.length_cm >= 4]}


def misplaced(data, rng, km=300):
    moved = data["samples"].copy()
    moved.loc[rng.choice(len(moved), 2, replace=False), "x"] += km
    return data | {"samples": moved}


FAULTS = {
    "a pile-up of 20% more segments": pile_up,
    "a pile-up of 2% more segments": lambda *x: pile_up(*x, share=0.02),
    "20 pairs of siblings, anywhere": relatives,
    "20 pairs of siblings, next door": lambda *x: relatives(*x, near=True),
    "20 pairs of half-siblings, next door": lambda *x: relatives(*x, meioses=3, near=True),
    "20 pairs of first cousins, anywhere": lambda *x: relatives(*x, meioses=4),
    "40 pairs of first cousins, next door": lambda *x: relatives(
        *x, meioses=4, pairs=40, near=True
    ),
    "30 samples never searched": unseen_samples,
    "a chromosome never searched": unseen_chromosome,
    "two arms never searched": unseen_arm,
    "two samples put 300 km away": misplaced,
}


def fit(data, rate=None, **options):
    stats = ibd.stats(
        data["segments"], samples=data["samples"], chromosomes=data["chromosomes"], rate=rate
    )
    return ibd.fit(stats, model="constant", intervals="none", **options)


def change(first, second):
    return max(
        abs(p.estimate / second.parameters[k].estimate - 1) for k, p in first.parameters.items()
    )


def run(replicates=10):
    sets = [
        clean(seed, layout=("regular", "random", "clumped")[seed % 3]) for seed in range(replicates)
    ]
    fits, rng = [fit(data) for data in sets], np.random.default_rng(1)
    moved = [change(found, fit(data, screen=False)) for found, data in zip(fits, sets)]
    yield Check("clean data: largest change", max(moved), 0, 0.005)
    for name, inject in FAULTS.items():
        faulty = [inject(data, rng) for data in sets]
        # Every other data set has a map.
        moved = [change(fit(x, 1e-8 * (i % 2) or None), fits[i]) for i, x in enumerate(faulty)]
        harm = np.median([change(fit(x, screen=False), found) for x, found in zip(faulty, fits)])
        yield Check(
            f"{name}: largest change (typically {harm:.1%} unscreened)", max(moved), 0, 0.03
        )
