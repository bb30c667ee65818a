import logging
import sys

from verification import page

STUDIES = (
    "ibd_paper",
    "ibd_models",
    "ibd_screening",
    "ibd_callers",
    "ibd_coverage",
    "ibd_calling",
    "ibd_new_designs",
    "ibd_goodness",
    "ibd_habitats",
    "ibd_edges",
    "ld_coverage",
    "ld_weights",
    "ld_options",
    "ld_calibration",
    "ld_real_genomes",
    "sfs_paper",
    "sfs_coverage",
    "sfs_real_time",
    "sfs_tests",
    "sfs_fit_test",
    "sfs_held_out",
    "sfs_calls",
    "low_depth",
    "compare_levels",
    "quality_clean",
    "quality_troubles",
    "fuzz",
    "limits",
)
failures = []


def rows(study):
    for check in study.run():
        failures.extend([] if check.passed else [check])
        mark = f"{check.low:.4g} to {check.high:.4g}"
        yield check.name, f"{check.value:.4g}", mark, "" if check.passed else "**fails**"


logging.getLogger("coalscope").setLevel(logging.ERROR)
page.main("verification", "verify", STUDIES, ("Check", "Measured", "Pass mark", ""), rows)
sys.exit(bool(failures))
