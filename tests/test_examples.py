"""The cluster examples give the result of one run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coalscope
from coalscope import ld
from tests.helpers import DEMO

EXAMPLES = Path(__file__).parents[1] / "examples" / "cluster"


@pytest.fixture
def run(tmp_path):
    shutil.copy(DEMO / "genotypes.vcf.gz", tmp_path / "my calls.vcf.gz")
    shutil.copy(DEMO / "pops.tsv", tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def in_folder(*command, **variables):
        environment = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path)} | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    return in_folder


def check(stats):
    whole = ld.stats(DEMO / "genotypes.vcf.gz", samples=DEMO / "pops.tsv", rate=1e-8)
    assert (stats.pairs == whole.pairs).all()
    assert stats.sums == pytest.approx(whole.sums, rel=0, abs=1e-12 * whole.sums.max())


def test_the_snakefile_scatters_merges_and_fits(run, tmp_path):
    config = ["vcf=my calls.vcf.gz", "samples=pops.tsv", "rate=1e-8", "model=split-mig", "parts=2"]
    run("snakemake", "--snakefile", EXAMPLES / "Snakefile", "--cores", "1", "--config", *config)
    check(coalscope.load(tmp_path / "results" / "ld.npz"))
    assert coalscope.load(tmp_path / "results" / "ld.json").converged


def test_the_slurm_script_writes_the_part_that_its_task_names(run, tmp_path):
    command = ["ld", "stats", "my calls.vcf.gz", "--samples", "pops.tsv", "--rate", "1e-8"]
    for task in "21":
        slurm = {"SLURM_ARRAY_TASK_ID": task, "SLURM_CPUS_PER_TASK": "1", "PARTS": "2"}
        run("bash", EXAMPLES / "stats.sbatch", *command, **slurm)
    check(coalscope.merge(*tmp_path.glob("parts/*")))
