"""Four segments, as each caller would write them, must give the same stats."""

import gzip
import re
import subprocess
import sys

import msprime
import numpy as np
import pandas as pd
import pytest

from coalscope import InputError, ibd, load

SAMPLES = pd.DataFrame({"id": ["a", "b_1", "007"], "x_km": [0, 1, 2], "y_km": 0})
# Two samples and their haplotypes (from 0), the start and the end in bases, and the length in cM.
SEGMENTS = [
    ("a", 0, "b_1", 1, 1, 6, 5.0),
    ("a", 1, "007", 0, 10, 14.5, 4.5),
    ("b_1", 0, "007", 0, 20, 32, 12.0),
    ("b_1", 1, "007", 1, 20, 32, 12.0),
]
LAYOUTS = {
    "hap-ibd": "{a}\t{h1}\t{b}\t{k1}\tchr7\t{s}\t{e}\t{cm}",
    "refined-ibd": "{a}\t{h1}\t{b}\t{k1}\t7\t{s}\t{e}\t3.3\t{cm}",
    "beagle4": "{a}\t{h1}\t{b}\t{k1}\t7\t{s}\t{e}\t3.3",
    "germline": "F {a}.{h}\tG {b}.{k}\t7\t{s} {e}\trs1 rs2\t900\t{cm}\tcM\t0\t0\t1",
    "germline in MB": "F {a}\tG {b}\t7\t{s} {e}\trs1 rs2\t900\t99.9\tMB\t0\t0\t1",
    "germline2": "{a}.{h}\t{b}.{k}\t{s}\t{e}\t{cm}\t14\t0",
    "ilash": "F\t{a}_{h}\tG\t{b}_{k}\t7\t{s}\t{e}\trs1\trs2\t{cm}\t1",
    "rapid": "7\t{a}\t{b}\t{h}\t{k}\t{s}\t{e}\t{cm}\t10\t910",
    "ibis": "F:{a}\tG:{b}\t7\t{s}\t{e}\t{kind}\t{s_cm}\t{e_cm}\t{cm}\t900\t-1\t-0.1",
    "phasedibd": "0,7,10,910,{s_cm},{e_cm},{a},{b},{h},{k}",
    "ancibd": "10\t910\t0.1\t0.2\t900\t{morgans}\t7\t{s}\t{e}\t{a}\t{b}",
    "plain": "{a} {b} {cm} 7 {s} {e}",
}
HEADERS = {
    "phasedibd": ",chromosome,start,end,start_cm,end_cm,id1,id2,id1_haplotype,id2_haplotype\n",
    "ancibd": "Start\tEnd\tStartM\tEndM\tlength\tlengthM\tch\tStartBP\tEndBP\tiid1\tiid2\n",
    "plain": "id1 id2 length_cm chrom start end\n",
}


def text(layout):
    lines = [
        LAYOUTS[layout].format(
            a=a,
            b=b,
            h=h,
            k=k,
            h1=h + 1,
            k1=k + 1,
            s=int(s * 1e6),
            e=int(e * 1e6),
            s_cm=s,
            e_cm=e,
            cm=cm,
            morgans=cm / 100,
            kind="IBD2" if cm == 12 else "IBD1",
        )
        for a, h, b, k, s, e, cm in SEGMENTS[: 3 if layout == "ibis" else 4]
    ]
    return HEADERS.get(layout, "") + "\n".join(lines) + "\n"


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_callers_layout_gives_the_same_stats(write, layout, copies):
    options = {"format": "beagle4"} if layout == "beagle4" else {}
    path = write("calls.chr7.txt", text(layout) * copies)
    found = ibd.stats(path, samples=SAMPLES, chromosomes={"1": 90, "7": 50}, rate=1e-8, **options)
    assert found.ends.tolist() == [[0, 1], [0, 2], [1, 2], [1, 2]] * copies
    assert found.length_cm.tolist() == [5, 4.5, 12, 12] * copies
    assert found.start_cm.tolist() == [1, 10, 20, 20] * copies
    assert set(found.chromosome) == {1}


def test_an_error_far_down_a_file_has_the_right_line(write):
    path = write("x.ibd", text("hap-ibd") * 1500 + text("hap-ibd").replace("007", "7"))
    with pytest.raises(InputError, match="line 6002: sample 2 7 is not in the sample table"):
        ibd.stats(path, samples=SAMPLES, chromosomes={"7": 50})


def test_lengths_in_bases_need_a_map_or_a_rate(write):
    path = write("x.match", text("germline in MB"))
    index = write("x.fai", "chr7\t50000000\t6\t60\t61\n")
    with pytest.raises(InputError, match="--map or --rate"):
        ibd.stats(path, samples=SAMPLES, chromosomes={"7": 50})
    assert ibd.stats(path, samples=SAMPLES, chromosomes=index, rate=2e-8).chromosomes_cm == {
        "7": 100
    }


@pytest.mark.parametrize(
    ("layout", "rate"), [("hap-ibd", None), ("hap-ibd", 1e-8), ("phasedibd", 1e-8)]
)
def test_a_mask_removes_the_segments_that_meet_it_and_shortens_the_genome(write, layout, rate):
    files = {
        "segments": write("x.txt", text(layout)),
        "mask": write("x.bed", "chr7\t14000000\t19000000\n"),
    }
    found = ibd.stats(**files, samples=SAMPLES, chromosomes={"7": 50}, rate=rate).summary()
    assert (found["segments"], found["dropped"]) == (3, {"masked": 1})
    assert found["genome_cm"] == pytest.approx(45, abs=0.01)


def test_a_tree_sequences_segments_are_runs_with_one_ancestor():
    options = {"population_size": 50, "sequence_length": 3e7, "recombination_rate": 1e-8}
    trees = msprime.sim_ancestry(3, **options, model="dtwf", random_seed=1)
    wanted = []
    for a, b in [(i, j) for i in range(6) for j in range(i) if i // 2 != j // 2]:
        ancestors = np.array([tree.mrca(a, b) for tree in trees.trees()])
        cuts = trees.breakpoints(as_array=True)[
            np.flatnonzero(np.diff(ancestors, prepend=-1, append=-1))
        ]
        wanted += [x for x in np.diff(cuts) / 1e6 if x >= 2]
    table = SAMPLES.assign(id=["tsk_0", "tsk_1", "tsk_2"])
    found = ibd.stats(trees, samples=table, rate=1e-8, lengths_cm="2:30")
    assert sorted(found.length_cm) == pytest.approx(sorted(wanted))
    assert found.chromosomes_cm == pytest.approx({"1": 30})


@pytest.mark.parametrize("mark", [",", ".", "'", "\N{NO-BREAK SPACE}"])
@pytest.mark.parametrize(
    "layout", ["hap-ibd", "refined-ibd", "germline2", "ilash", "rapid", "ibis"]
)
def test_thousands_separators_change_nothing(write, layout, mark):
    clean = re.sub(r"\t\d+00000\t(?=\d+00000\t)", "\t250000\t", text(layout))  # one mark in each
    marked = re.sub(r"\d{6,}", lambda x: f"{int(x[0]):,}".replace(",", mark), clean)
    found = ibd.stats(write("chr7.txt", marked), samples=SAMPLES, chromosomes={"7": 50}, rate=1e-8)
    assert found.length_cm.tolist() == [5, 4.5, 12, 12]
    assert found.start_cm.tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("piped", "name"), [("segments", "-"), ("segments", "/dev/stdin"), ("samples", "-")]
)
def test_a_gzipped_table_can_come_through_a_pipe(write, tmp_path, piped, name):
    files = {
        "segments": write("x.ibd", text("hap-ibd")),
        "samples": write("x.csv", SAMPLES.to_csv()),
    }
    content, files[piped] = gzip.compress(files[piped].read_bytes()), name
    command = [sys.executable, "-m", "coalscope", "ibd", "stats", files["segments"]]
    command += ["--samples", files["samples"], "--chromosomes", write("x.txt", "7 50\n")]
    subprocess.run([*command, "-o", tmp_path / "x.npz"], input=content, check=True)
    assert load(tmp_path / "x.npz").length_cm.tolist() == [5, 4.5, 12, 12]
