"""Files that any release wrote still open, whole, and can be used."""

import json

import msgspec
import numpy as np
import pytest
from matplotlib import pyplot

from coalscope import api, history, sfs
from coalscope.core import storage
from tests.helpers import DATA, assert_holds

FILES = sorted(x for x in DATA.glob("released/[0-9]*/*") if ".shown" not in x.name)
FITS = {
    "ibd.npz": "ibd --model constant",
    "called.npz": "ibd",
    "ld.npz": "ld --model split-mig --distances exact",
    "spectrum.fs": "sfs --model beta",
}


def each(*suffixes):
    files = [x for x in FILES if x.suffix in suffixes]
    return pytest.mark.parametrize("path", files, ids=lambda x: f"{x.parent.name}/{x.name}")


def test_every_method_has_released_files():
    assert {x.name for x in FILES} >= {"ibd.npz", "ld.npz", "ibd.json", "ld.json", "sfs.json"}


@each(".npz", ".fs")
def test_a_file_shows_what_it_showed(cli, path):
    shown = json.loads(path.with_name(f"{path.name}.shown.json").read_text())
    assert_holds(cli.json("show", path), shown)
    assert cli.run("show", path).stdout.strip()


@each(".npz")
def test_nothing_in_a_stats_file_is_lost(path):
    stats = api.load(path)
    with np.load(path) as archive:
        header, arrays = json.loads(archive[storage.STATS].tobytes()), dict(archive)
    nested = {name: arrays.pop(name) for name in [*arrays] if name.startswith("nested-")}
    for name in arrays.keys() - {storage.STATS}:
        np.testing.assert_array_equal(getattr(stats, name), arrays[name])

    def member(array):
        """The name of the next stored array, which this must equal."""
        if not array.size and array.shape not in (x.shape for x in nested.values()):
            return None  # a field that was added since
        np.testing.assert_array_equal(array, nested.pop(name := next(iter(nested))))
        return name

    for name in (x for x in header if x not in ("format", "format_version", "method")):
        found = msgspec.json.encode(getattr(stats, name), enc_hook=member)
        assert_holds(json.loads(found), header[name], name)
    assert not nested


@each(".json")
def test_a_result_is_saved_again_whole_and_is_drawn(cli, path, tmp_path):
    result, old = api.load(path), json.loads(path.read_text())
    result.save(tmp_path / "again.json")
    del old["format_version"]
    assert_holds(json.loads((tmp_path / "again.json").read_text()), old)
    shown = cli.run("show", path).stdout
    assert shown.strip() and all(name in shown for name in old.get("parameters", ()))
    assert result.plot().has_data()
    pyplot.close()


@each(".npz", ".fs")
def test_data_fit_to_the_estimates_that_they_had(cli, path):
    if path.name == "sfs.npz":
        assert sfs.fit(path, population="north", model="beta", intervals="none").converged
        return
    if path.name == "history.npz":
        old, new = (
            x.history.at(10) for x in (api.load(path.with_suffix(".json")), history.fit(path))
        )
        assert old.lower <= new.estimate <= old.upper
        return
    method, *options = FITS[path.name].split()
    found = cli.json(method, "fit", path, *options, "--intervals", "none")["parameters"]
    result = path.with_name("sfs.json") if path.suffix == ".fs" else path.with_suffix(".json")
    for name, old in api.load(result).parameters.items():
        assert old.lower <= found[name]["estimate"] <= old.upper


@pytest.mark.parametrize("folder", sorted({x.parent for x in FILES}), ids=lambda x: x.name)
def test_results_are_compared(folder):
    null, alternative = (api.load(folder / name) for name in ("ibd.json", "ibd-power.json"))
    ratio = api.compare(null, alternative).summary()["likelihood_ratio"]
    assert ratio == pytest.approx(2 * (alternative.log_likelihood - null.log_likelihood))
