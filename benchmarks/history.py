"""`history` with its band, from reading the file on. The peers' times are stated baselines, and
give no band. `history_peers`, among the studies, times GONE2 on the same files.
"""

from functools import partial

from benchmarks import OUTSIDE, Timing, command, warm
from coalscope import history
from verification import pedigrees


def run(folder):
    bed = pedigrees.write_plink(pedigrees.of_history("crash", 50, 101), folder / "calls")
    seconds = warm(partial(history.fit, bed, jobs=1))
    whole = f"{command('history', bed, '--jobs', 1)[0]:.1f} s as a command"
    yield Timing("50 diploids, 57,000 SNPs", seconds, "100x", "GONE2, stated", 250, whole)
    crash = pedigrees.demography(pedigrees.HISTORIES["crash"])
    dense = pedigrees.cached("crash.dense", crash, 50, 101, snps=10**6)
    seconds, gigabytes = command(
        "history", pedigrees.write_plink(dense, bed.with_suffix("")), "--jobs", 1
    )
    yield Timing("A million SNPs", seconds, "15 s", remark=f"{gigabytes:.2f} GB, as a command")
    if (given := OUTSIDE.parent / "troubles" / "ibd" / "landscapes" / "single").exists():
        tables = {x: given / f"{x}.tsv" for x in ("samples", "chromosomes")}
        seconds = warm(partial(history.fit, given / "segments.ibd.gz", **tables, jobs=1))
        yield Timing("Segments of 144 diploids", seconds, "50x", "IBDNe, stated", 17)
