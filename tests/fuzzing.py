"""Good files, damaged at random. Each must be read as something sound, or raise InputError."""

import gzip
import io
import json
import re
import warnings

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from coalscope import InputError, ibd
from coalscope.core import parts
from coalscope.demography import models
from coalscope.genome import maps, masks, samples, spectrum_files
from coalscope.genome.chromosomes import Region, read_chromosome_lengths
from coalscope.ibd.calling.error_model import ErrorTable
from coalscope.ld.fitting import moments_files
from coalscope.ld.fitting.request import Request
from coalscope.sfs import stats
from tests.helpers import DEMO, vcf_text

TOKENS = [
    *"\t\n\r ,;|\"'#.-+e0159:/>[]{}&*!?%@`N°²٣\0\xa0\ufeff\u2212",
    *("", "\n\n", "nan", "inf", "NA", "1e999", "1e-999", "-1", "9" * 25, "9" * 5000, "1_0", "0x1"),
    *("1,000", "1.000,5", "null", "true", "[]", "{}", "*a", "&a ", "<<: ", "!!set ", "? ", ".inf"),
    *("folded", "chr", "Total", "./.", "2001-13-01"),
]
KINDS = ["insert", "word", "word", "byte", "drop line", "repeat line", "cut"]
edits = st.lists(
    st.tuples(
        st.sampled_from(KINDS),
        st.integers(0, 2**16),
        st.sampled_from(TOKENS),
    ),
    min_size=1,
    max_size=3,
)


def damaged(content, changes):
    for kind, place, token in changes:
        place, token = place * 2654435761 >> 8, token.encode()  # hypothesis favours small numbers
        pattern = {"word": rb"[\w.]+", "drop line": rb".*\n", "repeat line": rb".*\n"}.get(kind)
        spans = [x.span() for x in re.finditer(pattern or rb"(?s).", content)] or [(0, 0)]
        start, end = spans[place % len(spans)]
        old = content[start:end]
        new = {"insert": token + old, "word": token, "repeat line": 2 * old}.get(kind, b"")
        new = bytes([place // 7 % 256]) if kind == "byte" else new
        content = content[:start] + (b"" if kind == "cut" else new + content[end:])
    return content


def finite(*arrays):
    return all(np.isfinite(x).all() for x in arrays)


def locations(path):
    found = samples.read_locations(path)
    assert len(set(found.ids)) == len(found.coordinates) and finite(found.coordinates)


def populations(path):
    found = samples.read_populations(path)
    assert len(set(found.ids)) == len(found.populations) and all(found.populations)


def chromosomes(path):
    assert all(0 < x <= 10_000 for x in read_chromosome_lengths(path, 1e-8).values())


def genetic_map(path):
    found = maps.read_maps([path])
    for one in found.named.values() or [found.unnamed]:
        assert finite(one.positions_bp, one.positions_cm) and (np.diff(one.positions_cm) >= 0).all()


def intervals(path):
    assert all((a >= 0).all() and (a <= b).all() for a, b in masks.read_bed(path).bounds.values())


def errors(path):
    assert finite(*ErrorTable.read(path).columns.values())


def segments(path):
    places = pd.DataFrame({"id": list("abc"), "x_km": [0, 1, 2], "y_km": 0})
    genome = pd.DataFrame({"chrom": [1, 2], "length_cm": 100})
    assert finite(ibd.stats(path, samples=places, chromosomes=genome, rate=1e-8).length_cm)


def spectrum(path):
    found = spectrum_files.read_spectrum(path, rows="loci")
    n = found.sample_size
    assert len(found.counts) == len(found.masked) == (n // 2 if found.folded else n - 1)
    assert finite(found.counts) and (found.counts >= 0).all()


def joint_spectrum(path):
    assert finite(spectrum_files.read_joint_spectrum(path)[0])


def alignment(path):
    found = stats(path)
    assert 0 < found.spectrum().sites <= found.ancestry.sum() + 1e-9


def genotypes(path):
    """Cut in three, a file gives what it gives whole, or is refused as well."""

    def outcome(count):
        try:
            shares = [("", stats(path, part=f"{i + 1}/{count}")) for i in range(count)]
            return parts.merge(shares).summary()
        except InputError:
            return None

    assert outcome(1) == outcome(3)


def model(path):
    assert models.build(path, DEMO / "parameters.yaml", {}, None)[0].demes


def parameters(path):
    assert models.build(DEMO / "model.yaml", path, {}, None)[0].demes


def means(path):
    assert finite(moments_files.read(path, Request()).means)


def region(path):
    found = Region.parse(path.read_text(errors="replace"))
    assert found.first <= found.last


def _workbook():
    buffer = io.BytesIO()
    pd.DataFrame({"id": ["a", "b"], "pop": ["A", "B"]}).to_excel(buffer, index=False)
    return buffer.getvalue()


_CALLS = ["0/1 0/0 1/1", "0|0 0|1 ./.", "1/1 0/1 0/1"]
_VCF = vcf_text("abc", [f"{i // 6 + 1} {10 * i + 5} A C . {_CALLS[i % 3]}" for i in range(12)])
_PLACES = "id,pop,lat,lon\n007,North Sea,55.25,3.5\nb,North Sea,56°7'N,2.75 W\nc,Baltic,57,19\n"
_MEANS = {
    "pops": ["A"],
    "bins": [[0, 1e-6], [1e-6, 1e-5]],
    "means": [[0.4, 0.3, 1], [0.3, 0.2, 1], [1]],
    "varcovs": [np.diag([0.1, 0.1, 0]).tolist()] * 2 + [[[0]]],
}
FILES = {
    "places.csv": (locations, _PLACES),
    "places.csv.gz": (locations, gzip.compress(_PLACES.encode(), mtime=0)),
    "grid.txt": (locations, "Our grid\n\nid;x;y\na;1 200,5;3\nb;15;2,25\n"),
    "pops.txt": (populations, "a\tA\nb\tA\nc\tB\n"),
    "pops.xlsx": (populations, _workbook()),
    "genome.fai": (
        chromosomes,
        "chr1\t248956422\t112\t70\t71\nchr2\t242193529\t252513167\t70\t71\n",
    ),
    "plink.map": (genetic_map, "1 a 0.25 555\n1 b 0.5 1082\n2 c 0 120\n2 d 1.5 2088\n"),
    "hapmap.txt": (
        genetic_map,
        "Position(bp)\tRate(cM/Mb)\tMap(cM)\n5\t3\t0\n108\t2\t0.08\n209\t2\t1\n",
    ),
    "mask.bed": (intervals, "track name=x\nchr1\t10\t25\tgene\nchr1\t30\t31\nchr2\t0\t500\n"),
    "errors.tsv": (errors, "length_cm\tpower\ttoo_short\n1\t0.15\t0.2\n4\t0.9\t0.1\n"),
    "hap.ibd": (segments, "a\t1\tb\t2\t1\t100\t5000100\t5.0\nb\t1\tc\t1\t2\t7\t6000007\t6.0\n"),
    "plain.ibd": (segments, "id1,id2,chrom,start,end\na,b,1,1,5000001\na,c,2,9,7000009\n"),
    "ibis.seg": (
        segments,
        "f:a f:b 1 1 5000001 IBD1 0 5 5 900 0 0\nf:a f:c 2 1 6000001 IBD2 1 7 6 900 0 0\n",
    ),
    "germline.match": (segments, "f a.0\tf b.1\t1\t1 5000001\tr1 r2\t90\t5.0\tcM\t0\t0\t0\n" * 2),
    "dadi.fs": (spectrum, '# note\n7 unfolded "A"\n9 50 20 10.5 5 3 1\n1 0 0 0 0 0 1\n'),
    "joint.fs": (joint_spectrum, '2 3 folded "A" "B"\n0 4 1 2 0 0\n1 0 0 0 1 1\n'),
    "angsd.sfs": (spectrum, "900.5 50.25 20.5 10.0 190.5\n1800.5 40.25 10.5 5.0 0.5\n"),
    "x_DAFpop0.obs": (spectrum, "1 observations\nd0_0\td0_1\td0_2\td0_3\n900\t50\t20\t1\n"),
    "counts.tsv": (spectrum, "derived\tsites\n1\t50\n2\t20\n3\t10\n"),
    "minor.tsv": (spectrum, "MAC\tsites\n1\t2000\n2\t999\n3\t800\n4\t700\n5\t340\n"),
    "x.blueprint": (spectrum, "nseq: 6 # n\nwhether_folded: true\nSFS: 53 25 10\n"),
    "x_MSFS.obs": (spectrum, "1 observations. No. of demes\n1\t3\n9 5 2 0\n"),
    "joint.obs": (joint_spectrum, "\td0_0\td0_1\nd1_0\t0\t3\nd1_1\t1\t4\n"),
    "winsfs.sfs": (joint_spectrum, "#SHAPE=<2/3>\nnan 4 1 2 5 0\n"),
    "pyrho.rmap": (genetic_map, "0\t100\t1e-8\n100\t250\t2e-8\n300\t900\t0\n"),
    "locus.fasta": (
        alignment,
        ">a cod\nACGT\nAC-A\n>b\nACCT\nACNA\n>c\nTCCT\nRCGA\n>d\ntcgtacga\n",
    ),
    "calls.vcf": (genotypes, _VCF),
    "model.yaml": (model, (DEMO / "model.yaml").read_text()),
    "parameters.yaml": (parameters, (DEMO / "parameters.yaml").read_text()),
    "means.json": (means, json.dumps(_MEANS)),
    "region.txt": (region, "chr20:1,000-2,000"),
}


def attempt(folder, name, changes):
    """Whether the damaged file was read."""
    read, content = FILES[name]
    content = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(damaged(content, changes))
    with warnings.catch_warnings(action="error"):
        try:
            read(folder / name)
        except InputError:
            return False
    return True
