"""What a user waits for at the command line, with and without compiled code in the cache."""

import os
from functools import partial

from benchmarks import Timing, command, warm


def run(folder):
    def cold(name, *calls):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / f"cache-{name}")}
        return sum(command(*call, environment=environment)[0] for call in calls)

    yield Timing("`coalscope --help`", warm(partial(command, "--help")), "0.2 s")
    yield Timing("`coalscope demo`, first use", cold("demo", ["demo", "-o", folder]), "60 s")
    methods = {
        "ibd": [
            "stats {0}/segments.tsv.gz --samples {0}/locations.tsv "
            "--chromosomes {0}/chromosomes.tsv -o {0}/ibd.npz",
            "fit {0}/ibd.npz",
        ],
        "ld": [
            "stats {0}/genotypes.vcf.gz --samples {0}/pops.tsv --rate 1e-8 -o {0}/ld.npz",
            "fit {0}/ld.npz --model {0}/model.yaml --parameters {0}/parameters.yaml",
        ],
        "sfs": ["fit {0}/spectrum.fs --model beta --growth"],
    }
    for method, lines in methods.items():
        calls = [[method, *(word.format(folder) for word in line.split())] for line in lines]
        yield Timing(f"First use of `{method}`, compiling", cold(method, *calls), "15 s")
        for call in calls:
            job = f"`{method} {call[1]}` on the demo's data"
            yield Timing(job, warm(partial(command, *call)), "1.5 s")
