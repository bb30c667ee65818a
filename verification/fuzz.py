"""Does any damaged file crash a reader, or come out of it unsound?"""

import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests import fuzzing
from verification import Check


def run(attempts=3000, seed=1):
    kinds, times = 0, {}
    for name in fuzzing.FILES:
        rng, faults, slowest = random.Random(f"{seed} {name}"), {}, 0.0
        with tempfile.TemporaryDirectory() as folder:
            fuzzing.attempt(Path(folder), name, [])  # which compiles and imports
            for _ in range(attempts):
                changes = [
                    (rng.choice(fuzzing.KINDS), rng.randrange(2**16), rng.choice(fuzzing.TOKENS))
                    for _ in range(rng.randint(1, 3))
                ]
                start = time.process_time()
                try:
                    fuzzing.attempt(Path(folder), name, changes)
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    faults.setdefault((place.filename, place.lineno), (repr(error), changes))
                slowest = max(slowest, time.process_time() - start)
        for place, (error, changes) in faults.items():
            print(f"{name}, {place}: {error:.200} after {changes!s:.200}", file=sys.stderr)
        if faults:
            yield Check(f"{name}: kinds of fault", len(faults), 0, 0)
        kinds, times[name] = kinds + len(faults), slowest
    copies, name = f"{attempts:,} damaged copies", max(times, key=times.get)
    yield Check(f"Kinds of fault in {copies} of each of {len(times)} files", kinds, 0, 0)
    yield Check(f"Seconds for the slowest ({name})", times[name], 0, 2)
