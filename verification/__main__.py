import importlib
import logging
import sys

STUDIES = (
    "ibd_paper",
    "ibd_models",
    "ibd_screening",
    "ibd_coverage",
    "ld_coverage",
    "ld_options",
    "sfs_paper",
    "sfs_coverage",
    "sfs_tests",
    "sfs_calls",
    "fuzz",
    "limits",
)

logging.getLogger("coalscope").setLevel(logging.ERROR)
failed = 0
for study in sys.argv[1:] or STUDIES:
    for check in importlib.import_module(f"verification.{study}").run():
        failed += not check.passed
        verdict = "pass" if check.passed else "FAIL"
        mark = f"{check.low:.3g} to {check.high:.3g}"
        print(f"{verdict}  {study}: {check.name}: {check.value:.4g} (mark {mark})", flush=True)
sys.exit(bool(failed))
