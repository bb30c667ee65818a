import logging
import sys

from verification import page

failures = []


def rows(study):
    if hasattr(study, "COLUMNS"):  # real data have no truth, and so no pass marks
        yield from study.run()
        return
    for check in study.run():
        failures.extend([] if check.passed else [check])
        mark = f"{check.low:.4g} to {check.high:.4g}"
        yield check.name, f"{check.value:.4g}", mark, "" if check.passed else "**fails**"


logging.getLogger("coalscope").setLevel(logging.ERROR)
page.main("verification", "verify", ("Check", "Measured", "Pass mark", ""), rows)
sys.exit(bool(failures))
