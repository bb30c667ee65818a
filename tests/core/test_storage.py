import json
import os

import numpy as np
import pytest

from coalscope import InputError, ibd, ld, sfs
from coalscope.api import load
from coalscope.core import storage
from tests.helpers import DATA, landscape_arguments


@pytest.fixture(scope="module")
def result():
    return sfs.fit([50, 20, 12, 9, 7], model="beta", replicates=100)


@pytest.fixture
def stats_file(cli, tmp_path):
    cli.run("ibd", "stats", *landscape_arguments(), "-o", tmp_path / "stats.npz")
    return tmp_path / "stats.npz"


def test_a_result_opens_as_it_was_saved(result, tmp_path):
    result.save(tmp_path / "result.json")
    assert load(tmp_path / "result.json") == result


def test_stats_record_their_command_and_the_hashes_of_their_inputs(stats_file):
    provenance = load(stats_file).provenance
    assert provenance.command.startswith("coalscope ibd stats ")
    assert [len(source.sha256) for source in provenance.inputs] == [64, 64, 64]
    assert provenance.inputs[0].name == str(DATA / "ibd_landscape" / "segments.ibd.gz")


def test_a_failed_write_leaves_the_earlier_output_and_nothing_else(result, tmp_path, monkeypatch):
    result.save(path := tmp_path / "result.json")
    before = path.read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        sfs.fit([5, 2, 1], model="kingman", intervals="none").save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "text", ["notes on coalscope", '{"fit": "coalscope-results/a.json"}', "# coalscope-results"]
)
def test_only_coalscopes_own_files_are_replaced(result, write, text):
    with pytest.raises(InputError, match="did not write it"):
        result.save(notes := write("notes.json", text))
    assert notes.read_text() == text


def test_an_input_is_not_replaced_even_through_a_link(cli, stats_file, tmp_path):
    (tmp_path / "link").symlink_to(stats_file)
    assert "is an input" in cli.error("ibd", "fit", stats_file, "-o", tmp_path / "link")
    assert len(ibd.Stats.load(stats_file).ids) == 144


def test_a_newer_format_is_refused(result, write):
    newer = json.loads(result.to_json()) | {"format_version": storage.FORMAT_VERSION + 1}
    with pytest.raises(InputError, match="Upgrade coalscope"):
        load(write("newer.json", json.dumps(newer)))


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.999])
def test_a_cut_stats_file_is_called_damaged(stats_file, write, kept):
    whole = stats_file.read_bytes()
    with pytest.raises(InputError, match="damaged"):
        load(write("cut.npz", whole[: int(kept * len(whole))]))


def test_one_methods_stats_are_refused_by_another(stats_file):
    with pytest.raises(InputError, match="belongs to the ibd method"):
        ld.Stats.load(stats_file)


def test_an_output_of_another_kind_is_not_replaced(result, stats_file):
    with pytest.raises(InputError, match="another kind of output"):
        result.save(stats_file)


SIMULATIONS = {
    "ibd": lambda **x: ibd.simulate(ibd.PowerLaw(sigma=5, density=1), samples=np.int64(4), **x),
    "ld": lambda **x: ld.simulate("snm", chromosomes=1, length=1e4, **x),
    "sfs": lambda **x: sfs.simulate_files(sfs.Kingman(), sample_size=4, sites=9, **x),
}


@pytest.mark.parametrize("method", SIMULATIONS)
def test_a_simulation_takes_numpys_integers(method, tmp_path):
    made = SIMULATIONS[method](seed=np.int64(7), output=tmp_path)
    assert json.loads(json.dumps(made.summary()))["seed"] == 7


@pytest.mark.parametrize(("first", "second"), [("sfs", "ld"), ("ld", "sfs"), ("ld", "ibd")])
def test_one_methods_simulation_does_not_replace_part_of_anothers(first, second, tmp_path):
    SIMULATIONS[first](output=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no record of writing this"):
        SIMULATIONS[second](output=tmp_path)
    assert contents(tmp_path) == before


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("method", SIMULATIONS)
def test_a_simulation_replaces_its_own_files_only_while_none_is_edited(method, tmp_path):
    SIMULATIONS[method](seed=1, output=tmp_path)
    first = contents(tmp_path)
    SIMULATIONS[method](seed=2, output=tmp_path)
    second = contents(tmp_path)
    assert second != first
    for path in tmp_path.glob("[!.]*"):
        path.write_bytes(edited := second[path.name] + b"# mine\n")
        with pytest.raises(InputError, match=f"{path.name}: this has changed since"):
            SIMULATIONS[method](seed=1, output=tmp_path)
        assert contents(tmp_path) == second | {path.name: edited}
        path.write_bytes(second[path.name])


def test_a_users_file_is_not_removed_as_if_an_earlier_simulation_had_left_it(write, tmp_path):
    SIMULATIONS["ibd"](output=tmp_path)
    mine = write("true_segments.tsv", "mine")
    with pytest.raises(InputError, match="no record of writing this"):
        SIMULATIONS["ibd"](output=tmp_path)
    assert mine.read_text() == "mine"


def test_a_folder_that_was_left_half_written_can_be_written_again(tmp_path):
    folder = storage.Folder(tmp_path, "demo", ["a", "b"])
    with pytest.raises(KeyboardInterrupt), folder.writing():
        (tmp_path / "a").write_text("first")
        raise KeyboardInterrupt
    with folder.writing():
        (tmp_path / "a").write_text("second")
    assert (tmp_path / "a").read_text() == "second"


def test_a_name_without_its_ending_leads_to_the_files_that_have_one(write, tmp_path):
    write("fish[1].bed", "x")
    with pytest.raises(InputError, match=r"the folder has fish\[1\]\.bed\."):
        storage.existing(tmp_path / "fish[1]")
