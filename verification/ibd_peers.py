"""IBIS and hap-ibd, where they are on PATH, and the accuracy of any caller's segments."""

import shutil
import subprocess

import numpy as np
import pandas as pd

CALLED_CM, TRUE_CM = 4, 5  # the shortest calls that are judged, and the shortest segments sought
_COLUMNS = ["id1", "id2", "chrom", "start", "end", "length_cm"]


def installed():
    return [name for name in ("ibis", "hap-ibd") if shutil.which(name)]


def ibis(bed):
    """Its file of segments. Its defaults are kept, but for the shortest length."""
    prefix = bed.with_suffix("")
    command = ["ibis", "-b", prefix, "-min_l", str(CALLED_CM), "-f", prefix]
    subprocess.run(command, check=True, capture_output=True)
    return prefix.with_suffix(".seg")


def hap_ibd(vcf, genetic_map):
    """Its file of segments, under its defaults and on one thread."""
    command = ["hap-ibd", f"gt={vcf}", f"map={genetic_map}", f"out={vcf.with_suffix('')}"]
    subprocess.run([*command, "nthreads=1"], check=True, capture_output=True)
    return vcf.with_suffix(".ibd.gz")


def table(path):
    """The segments in the file of `ibd call` or of either peer."""
    if path.suffix == ".tsv":
        return pd.read_csv(path, sep="\t", comment="#")[_COLUMNS]
    columns = [0, 1, 2, 3, 4, 8] if path.suffix == ".seg" else [0, 2, 4, 5, 6, 7]
    found = pd.read_csv(path, sep=r"\s+", header=None, usecols=columns, names=_COLUMNS)
    return found.replace({"id1": r".*:", "id2": r".*:"}, "", regex=True)


def _share_matched(segments, others):
    """Of the segments, those of which the same pair's `others` cover half or more."""

    def keyed(x):
        first, second = np.sort(x[["id1", "id2"]].to_numpy(str)).T
        return x.assign(id1=first, id2=second).reset_index(drop=True)

    segments, keys = keyed(segments), ["id1", "id2", "chrom"]
    both = segments.reset_index().merge(keyed(others).sort_values("start"), on=keys)
    reached = both.groupby("index").end_y.cummax().groupby(both["index"]).shift(fill_value=0)
    start = np.maximum(np.maximum(both.start_x, both.start_y), reached)
    covered = (np.minimum(both.end_x, both.end_y) - start).clip(0).groupby(both["index"]).sum()
    return (2 * covered >= (segments.end - segments.start)[covered.index]).sum() / len(segments)


def power_and_false(calls, true):
    calls = calls[calls.length_cm >= CALLED_CM]
    return _share_matched(true[true.length_cm >= TRUE_CM], calls), 1 - _share_matched(calls, true)
