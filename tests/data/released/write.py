"""Keep this release's stats and result files: python tests/data/released/write.py VERSION

Data get a .shown.json beside them, with what `show --json` printed. A folder is never rewritten.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

TABLES = "--samples locations.tsv --chromosomes chromosomes.tsv"
GENOTYPES = "genotypes.vcf.gz --samples pops.tsv"
CHIP = (
    "ibd simulate --set sigma=10 --set density=0.1 --samples 49 --chromosomes-cm 100,100,100 "
    "--snps-per-cm 50 --seed 1 -o chip"
)
FOLDERS = {"search.json": "models"}  # what -o names, for a command that writes several files
COMMANDS = {
    "ibd.npz": f"ibd stats segments.tsv.gz {TABLES} --lengths-cm 6:20:1",
    "ibd.json": "ibd fit ibd.npz --model constant",
    "ibd-power.json": "ibd fit ibd.npz --model power",
    "ld.npz": f"ld stats {GENOTYPES} --rate 1e-8 --bins 0,1e-5,1e-4,1e-3",
    "ld.json": "ld fit ld.npz --model split-mig",
    "spectrum.fs": "sfs simulate --model beta --set alpha=1.5 "
    "--sample-size 60 --sites 500 --seed 2",
    "sfs.json": "sfs fit spectrum.fs --model beta",
    "sfs.npz": f"sfs stats {GENOTYPES} --sample-size 10 --joint --pair-distance 1000 --region 1",
    "comparison.json": "sfs compare spectrum.fs --replicates 20",
    "power.json": "sfs power --sample-size 20 --null kingman --replicates 20",
    "called.npz": "ibd stats chip/genotypes.vcf.gz --samples chip/samples.tsv --rate 1e-8",
    "called.json": "ibd fit called.npz",
    "map.json": "ibd map ibd.npz --demes 20",
    "search.json": "ld search ld.npz --events migration",
    "history.json": "history population.vcf.gz --rate 1e-8 --save-stats sums.npz",
    "history.npz": "merge sums.npz",
}


def write(target, commands=COMMANDS):
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:

        def run(*words):
            call = [sys.executable, "-m", "coalscope", *words, "--quiet"]
            return subprocess.run(call, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

        shutil.copytree(resources.files("coalscope") / "demo/data", folder, dirs_exist_ok=True)
        run(*CHIP.split())
        for name, command in commands.items():
            output = FOLDERS.get(name, "")
            run(*command.split(), "-o", output or name)
            shutil.copy(Path(folder, output, name), target)
            if not name.endswith(".json"):
                shown = json.loads(run("show", name, "--json"))
                (target / f"{name}.shown.json").write_text(json.dumps(shown) + "\n")


if __name__ == "__main__":
    write(Path(__file__).parent / sys.argv[1])
