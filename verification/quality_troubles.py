"""With each trouble added to 20 clean people and 100 Mb, do the estimates of `ld` and `sfs` stay
those of the clean data? Each row gives the largest relative change in any parameter, at the worst
of three samples; and for one of them, the same with `--no-screen`.
"""

import itertools as it
import tempfile
from pathlib import Path

import numpy as np

from coalscope import InputError, ld, sfs
from coalscope.ld.models.basis import DEFAULT_BINS
from verification import Check
from verification import spoiled_samples as spoil
from verification.haplotype_pools import RATE, pool
from verification.quality_clean import CASES

EXTRA, REGIONS, SAMPLES = 6, 100, 3  # the first people drawn are kept back, to make troubles of


def estimates(sample, bins=None, **options):
    """Of the true kind of model. `sfs` fits the last population, which has declined."""
    with tempfile.TemporaryDirectory() as folder:
        vcf, table = sample.write(Path(folder))
        options |= {"samples": table, "jobs": 1, "populations": sorted(sample.members)}
        sums, counts = ld.stats(vcf, rate=RATE, bins=bins, **options), sfs.stats(vcf, **options)
    model = "split-mig" if len(sample.members) > 1 else "two-epoch"
    fits = (
        ld.fit(sums, model=model, intervals="none"),
        sfs.fit(counts, model="two-epoch", population=max(sample.members), intervals="none"),
    )
    return np.array([x for fit in fits for x in fit.values.values()])


def _change(sample, wanted, **options):
    try:
        found = estimates(sample, **options)
    except InputError:
        return np.inf
    return round(max((abs(x / y - 1) for x, y in zip(found, wanted) if x != y), default=0.0), 4)


def _adding(sample, *extra):
    """The clean people, after these of the others."""
    return spoil.without(sample, *(i for i in range(EXTRA) if i not in extra))


def _one_population(rng, seed):
    """The clean sample, and each trouble's. Samples 0 and 5 are strangers, and 1 to 4 children."""
    parents = {1: (6, 7), 2: (6, 7), 3: (6, 7), 4: (8, 9)}
    drawn = spoil.draw(pool("decline", 150, 110, seed), rng, 20 + EXTRA, parents=parents)
    everyone = drawn.on(slice(REGIONS))
    clean, with_one = _adding(everyone), _adding(everyone, 0)
    troubles = {
        f"an outgroup with {x:.0%} more sites": spoil.outgroup(with_one, rng, x)
        for x in (0.05, 0.6)
    }
    troubles["two outgroup samples"] = spoil.outgroup(_adding(everyone, 0, 5), rng, who=(0, 1))
    for x in 0.002, 0.01, 0.05, 0.2:
        troubles[f"false singletons in one sample, {x:.1%} of sites"] = spoil.damaged(
            with_one, rng, x
        )
    for x in 0.1, 0.3, 1.0:
        spare = _adding(everyone, 0, 5)
        troubles[f"contamination at {x:.0%} of differences"] = spoil.contaminated(spare, rng, x)
    troubles["a duplicate"] = with_one.recalled(lambda x: np.c_[x[:, 1], x[:, 1:]])
    troubles["one child"], troubles["four children"] = (
        _adding(everyone, *x) for x in ([1], [1, 2, 3, 4])
    )
    for x in 0.1, 0.3, 1, 5:
        troubles[f"{x} paralogs per Mb"] = spoil.paralogs(clean, rng, x)
    for x, share, name in (3, 0.5, "an X"), (10, 0.5, "an X"), (1, 1, "an organelle"):
        longer = _adding(drawn.on(slice(REGIONS + x)))
        troubles[f"{name} in {x} unnamed Mb"] = spoil.one_copy(longer, rng, x, share, REGIONS)
    return clean, troubles


def _two_populations(rng, seed):
    """The extra people are from A, from B, a child of both, and three more from A."""
    from_b = np.array([0, 1, 0.5, 0, 0, 0] + [0] * 10 + [1] * 10).repeat(2).reshape(-1, 2)
    from_b[2], labels = (0, 1), [*"BABBBB", *"A" * 10, *"B" * 10]
    everyone = spoil.draw(pool("split", 150, REGIONS, seed), rng, 26, from_b=from_b, labels=labels)
    clean = _adding(everyone)
    troubles = {
        "one mislabelled": _adding(everyone, 0),
        "two swapped": _adding(everyone, 0, 1),
        "three mislabelled": _adding(everyone, 3, 4, 5),
        "a migrant's child": _adding(everyone, 2),
        "an outgroup": spoil.outgroup(_adding(everyone, 0), rng),
        "1 paralog per Mb": spoil.paralogs(clean, rng),
        "an outgroup, a swap and paralogs": spoil.paralogs(
            spoil.outgroup(_adding(everyone, 0, 1, 3), rng), rng
        ),
    }
    return clean, {f"two populations, {name}": x for name, x in troubles.items()}


def _unsampled_source(rng, seed):
    from_b = np.arange(20 + EXTRA) >= EXTRA
    everyone = spoil.draw(pool("split", 150, REGIONS, seed), rng, len(from_b), from_b=from_b)
    troubles = {
        f"{x} from an unsampled population": _adding(everyone, *range(x)) for x in (1, 3, 5)
    }
    return _adding(everyone), troubles


def _clean(rng, seed):
    """Without calls that a threshold or a filter has biased, since the check is to mend those."""
    *others, _ = CASES.values()
    yield from (draw(rng, 20, seed) for draw in others)
    sample = CASES["two populations with migration"](rng, 20, seed)
    yield spoil.missing(sample, rng)
    yield spoil.errors(sample, rng, 0.002)
    yield spoil.shallow(sample, rng, rng.uniform(3, 20, 20))


def _stops(rng, seed):
    """Each fault, in samples of several sizes."""
    for people in 8, 20, 70:
        doubled = spoil.draw(pool("decline", 150, 110, seed), rng, 2 * people, regions=40)
        sample = spoil.without(doubled, *range(people))
        for r2, window in it.product((0.1, 0.2, 0.5, 0.8), (50, None)):
            yield "pruned to r² of 0.1 to 0.8", "pruned", spoil.pruned(sample, rng, r2, window)
        for cohorts in 2, 3, None:
            yield (
                "merged from cohorts or single samples",
                "merged",
                spoil.merged(sample, rng, cohorts),
            )
        yield "tetraploids", "polyploids", spoil.pooled(doubled, rng)


def run(seed=7):
    rng = np.random.default_rng(seed)
    for make in _one_population, _two_populations, _unsampled_source:
        changes, unscreened = {}, {}
        for _ in range(SAMPLES):
            clean, troubles = make(rng, seed)
            wanted = estimates(clean)
            plain = None if unscreened else estimates(clean, screen=False)
            for name, sample in troubles.items():
                changes.setdefault(name, []).append(_change(sample, wanted))
                if name not in unscreened:
                    unscreened[name] = _change(sample, plain, screen=False)
        for name, found in changes.items():
            without = f"{unscreened[name]:.2g}" if np.isfinite(unscreened[name]) else "refused"
            yield Check(f"{name} (unscreened: {without})", max(found), 0, 0.1)
    same = {"bins": DEFAULT_BINS}  # the default bins reach farther with the check than without it
    moved = [_change(x, estimates(x, screen=False, **same), **same) for x in _clean(rng, seed)]
    yield Check(f"{len(moved)} kinds of clean data, against `--no-screen`", max(moved), 0, 0.01)
    stopped = {}
    for name, cause, sample in _stops(rng, seed):
        stopped.setdefault(name, []).append(any(cause in x.cause for x in sample.screened().faults))
    for name, found in stopped.items():
        yield Check(
            f"{name}, 8 to 70 people, 40 Mb: stopped ({len(found)} runs)", np.mean(found), 1, 1
        )
