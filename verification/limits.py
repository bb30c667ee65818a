"""Is input past each stated limit refused at once, by a process with little memory and time?"""

import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import DATA, DEMO, vcf_text
from verification import Check

MEMORY_BYTES, SECONDS = 2 * 2**30, 10  # of address space, and of processor time

LD = "ld stats genotypes.vcf.gz --rate 1e-8 -o out.npz --samples"
IBD = "ibd stats segments.tsv.gz --samples locations.tsv -o out.npz --chromosomes"
SFS = "sfs stats genotypes.vcf.gz -o out.npz"
WIDE = "sfs stats wide.vcf -o out.npz"
KINGMAN = "sfs expected --model kingman --sample-size 10000"
YAML = "ld expected --model"
# The command, and words that its message must hold.
CASES = {
    "ld: populations": (f"{LD} 600-populations.tsv", "limit is 8"),
    "ld: demes": (f"{YAML} demes.yaml", "limit is 8"),
    "ld: bins": (f"{LD} pops.tsv --bins {','.join(f'{i}e-7' for i in range(9999))}", "limit is"),
    "ld: last edge": (f"{LD} pops.tsv --bins 0,1e9", "10"),
    "ld: samples": (f"{LD} million.tsv", "1,000,000"),
    "ld simulate: length": ("ld simulate --model snm --length 1e15 -o out", "between"),
    "ibd: length bins": (f"{IBD} chromosomes.tsv --lengths-cm 4:20:1e-9", "2000 bins"),
    "ibd: chromosome": (f"{IBD} long.tsv", "10,000 cM"),
    "ibd simulate: samples": (
        "ibd simulate --set sigma=1 --set density=1 --samples 1000000000 -o out",
        "between",
    ),
    "sfs: sample size": ("sfs expected --model kingman --sample-size 1000000000", "10,000"),
    "sfs: sample size with growth": (
        "sfs expected --model beta --set alpha=1.5 --set growth=1 --sample-size 10000",
        "between",
    ),
    "sfs: with epochs": ("sfs fit 5000.fs --model two-epoch", "4,000"),
    "sfs: four-fold Xi": ("sfs fit 5000.fs --model xi-beta", "3,000"),
    "sfs: Poisson-Dirichlet": ("sfs fit 5000.fs --model poisson-dirichlet", "800"),
    "sfs: covariance": (f"{KINGMAN} --table covariance", "2,000"),
    "sfs: pairs": (f"{KINGMAN} --table pairs", "2,000"),
    "sfs: ancestors": (f"{KINGMAN} --table ancestors", "2,000"),
    "sfs: a spectrum's classes": ("sfs fit classes.tsv --model beta", "10,000"),
    "sfs: a spectrum's entries": ("sfs fit entries.fs --model beta", "10,000"),
    "sfs simulate: replicates": (
        "sfs simulate --model kingman --sample-size 1000 --replicates 1000000000",
        "between",
    ),
    "sfs stats: sample size": (f"{SFS} --sample-size 1000000000", "10,000"),
    "sfs stats: populations": (f"{SFS} --samples 600-populations.tsv", "500"),
    "sfs stats: samples": (f"{SFS} --samples million.tsv", "1,000,000"),
    "sfs stats: joint cells": (f"{WIDE} --samples 8-populations.tsv --joint", "10,000,000"),
    "sfs stats: pair cells": (f"{WIDE} --pair-distance 9", "10,000,000"),
    "sfs stats: pair distance": (f"{SFS} --pair-distance 1000000000", "1,000,000"),
    "parts": (f"{SFS} --part 1/999999999", "10,000"),
    "jobs": (f"{SFS} --jobs 1000000", "between"),
    "starts": ("ibd fit ibd.npz --starts 1000000000", "10,000"),
    "replicates": ("ibd fit ibd.npz --intervals bootstrap --replicates 1000000000", "100,000"),
    "YAML: size": (f"{YAML} large.yaml", "limits are"),
    "YAML: size once unzipped": (f"{YAML} model.yaml --parameters large.yaml.gz", "limits are"),
    "YAML: values": (f"{YAML} values.yaml", "limits are"),
    "YAML: aliases": (f"{YAML} aliases.yaml", "limits are"),
    "YAML: merges": (f"{YAML} merges.yaml", "limits are"),
    "YAML: a cycle": (f"{YAML} cycle.yaml", "limits are"),
    "YAML: nesting": (f"{YAML} nested.yaml", "limits are"),
    "YAML: nesting, in a short file": (f"{YAML} nested-short.yaml", "limits are"),
    "a table's line": (f"{SFS} --samples line.tsv.gz", "characters"),
}


def _table(populations, each):
    return "".join(f"s{a}_{i}\tp{a}\n" for a in range(populations) for i in range(each))


def _multiplying(form):
    steps = (f"a{i}: &a{i} " + form % ",".join([f"*a{i - 1}"] * 9) for i in range(1, 15))
    return "\n".join(["a0: &a0 {k: 1}", *steps])


def _write_inputs(folder):
    shutil.copytree(DEMO, folder, dirs_exist_ok=True)
    shutil.copy(DATA / "released/0.2.0/ibd.npz", folder)
    demes = [{"name": f"d{i}", "epochs": [{"start_size": 1}]} for i in range(40)]
    files = {
        "600-populations.tsv": _table(600, 4),
        "8-populations.tsv": _table(8, 100),
        "million.tsv": _table(1, 1_000_001),
        "long.tsv": "chrom length_cm\n1 1e12\n",
        "classes.tsv": "1 5\n99999999999 1\n",
        "entries.fs": "1000001 unfolded\n" + "1 " * 1_000_001,
        "5000.fs": "5001 unfolded\n" + " ".join(str(9999 // (i + 1)) for i in range(5001)),
        "wide.vcf": vcf_text(
            [f"s{a}_{i}" for a in range(200) for i in range(100)],
            ["1 5 A C . " + " ".join(["0/0", "0/1", "0/1", "1/1"] * 5000)],
        ),
        "demes.yaml": json.dumps({"time_units": "generations", "demes": demes}),
        "large.yaml": "a: 1\n" * 10**7,
        "values.yaml": "a: [" + "1," * 400_000 + "]",
        "aliases.yaml": _multiplying("[%s]"),
        "merges.yaml": _multiplying("{<<: [%s]}"),
        "cycle.yaml": "a: &a [*a]",
        "nested.yaml": "a: " + "[" * 400_000 + "]" * 400_000,
        "nested-short.yaml": "a: " + "[" * 4000 + "]" * 4000,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    for name in ("large.yaml.gz", "line.tsv.gz"):  # one line of 4 GB
        (folder / name).write_bytes(gzip.compress(b"a" * 2**24) * 256)


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def run():
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # each thread reserves address space
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        _write_inputs(Path(folder))
        for name, (command, words) in CASES.items():
            before = sum(os.times()[2:4])
            done = subprocess.run(
                [sys.executable, "-m", "coalscope", *command.split()],
                cwd=folder,
                env=environment,
                preexec_fn=_cap,
                capture_output=True,
                text=True,
            )
            is_refused = done.returncode == 1 and words in done.stderr.partition("Error: ")[2]
            if not (is_clean := is_refused and "Traceback" not in done.stderr):
                print(f"{name}: {done.stderr[-300:]}", file=sys.stderr)
            seconds = sum(os.times()[2:4]) - before
            times[name] = seconds if is_clean else float("inf")
    failed = [name for name, seconds in times.items() if seconds > 5]
    yield Check(f"Of {len(times)} inputs, those without a clean refusal in 5 s", len(failed), 0, 0)
    for name in failed or [max(times, key=times.get)]:
        yield Check(f"Seconds to refuse, at the most ({name})", times[name], 0, 5)
