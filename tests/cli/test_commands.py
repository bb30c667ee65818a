import io
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from coalscope import ld
from coalscope.demo import TRUTH
from tests.helpers import DEMO


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), sep="\t")


def test_the_demo_prints_each_truth_within_its_interval(cli, demo_run):
    folder, printed = demo_run
    for method, truths in TRUTH.items():
        found = cli.json("show", folder / f"{method}.json")["parameters"]
        for name, truth in truths.items():
            assert found[name]["lower"] <= truth <= found[name]["upper"]
            assert re.search(rf"{method} +{name} +{truth:g} ", printed)


def test_the_demo_runs_again_but_spares_a_users_file(cli, demo_run, tmp_path):
    folder = shutil.copytree(demo_run[0], tmp_path / "demo")
    cli.run("demo", "-o", folder)
    for path in folder.glob("[!.]*"):
        path.write_bytes(edited := (original := path.read_bytes()) + b"\n")
        assert f"{path.name}: this has changed since" in cli.error("demo", "-o", folder)
        assert path.read_bytes() == edited
        path.write_bytes(original)
    (mine := tmp_path / "mine" / "model.yaml").parent.mkdir()
    mine.write_text("mine")
    assert "will not be replaced" in cli.error("demo", "-o", mine.parent)
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]


def test_an_edited_figure_is_not_replaced_with_the_rest_of_its_folder(cli, demo, tmp_path):
    command = "plot", demo / "ld.npz", "-o", tmp_path
    cli.run(*command)
    cli.run(*command)
    path = min(tmp_path.glob("*.svg"))
    path.write_text(edited := path.read_text().replace("DejaVu Sans", "Futura"))
    assert "has changed since `plot` wrote it" in cli.error(*command)
    assert path.read_text() == edited


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ibd.npz", "segments of 4 to 20 cM"),
        ("ld.npz", "pi2_0_1_0_1"),
        ("spectrum.fs", "200 genomes"),
        ("ld.json", "jackknife"),
    ],
)
def test_show_prints_every_kind_of_file(cli, demo, name, words):
    assert words in cli.run("show", demo / name).stdout


def test_ibd_expected_is_a_table(cli):
    arguments = (
        "--set sigma=2 --set density=1 --distances 10 --lengths-cm 4,inf --chromosomes-cm 150"
    )
    found = table(cli.run("ibd", "expected", *arguments.split()))
    assert found.expected.tolist() == pytest.approx([0.16608600691505466])


def test_ld_expected_sets_named_parameters(cli):
    files = ["--model", DEMO / "model.yaml", "--parameters", DEMO / "parameters.yaml"]
    found = table(
        cli.run(
            "ld", "expected", *files, "--set", "Na=50", "--populations", "ancestor@2000", "--r", "0"
        )
    )
    assert found.H_0_0.tolist() == pytest.approx([200])
    today = ld.expected(DEMO / "model.yaml", samples=["north", "south"])
    assert cli.json("ld", "expected", *files[:2])["DD_0_1"] == pytest.approx(today["DD_0_1"])


def test_sfs_expected_is_a_table(cli):
    found = table(cli.run("sfs", "expected", "--model", "kingman", "--sample-size", 4))
    assert found.expected.tolist() == pytest.approx([2, 1, 2 / 3])


def test_a_simulated_spectrum_is_read_back(cli, tmp_path):
    command = (
        "sfs simulate --model dirac --set psi=0.2 --sample-size 9 --sites 50 --seed 3 --folded"
    )
    made = cli.json(*command.split(), "-o", tmp_path / "x.fs")
    assert cli.json("show", tmp_path / "x.fs") == made
    assert (made["sample_size"], made["folded"], sum(made["counts"])) == (9, True, 50)
    assert table(cli.run(*command.split(), "--replicates", 3)).shape == (3, 4)


def test_remarks_go_to_standard_error_and_quiet_silences_them(cli, demo):
    command = ["sfs", "fit", demo / "spectrum.fs", "--model", "beta", "--intervals", "none"]
    loud, quiet = cli.run(*command), cli.run(*command, "--quiet")
    assert "200 genomes" in loud.stderr
    warnings = [x for x in loud.stderr.splitlines() if x.startswith("Warning: ")]
    assert (quiet.stdout, quiet.stderr.splitlines()) == (loud.stdout, warnings)


def test_bad_input_leaves_the_earlier_output_whole(cli, demo, write):
    before = (output := demo / "ibd.npz").read_bytes()
    tables = ["--samples", demo / "locations.tsv", "--chromosomes", demo / "chromosomes.tsv"]
    segments = write("x.txt", "id1 id2 cM\ns1 \x1b[2Jwho 5\n")
    message = cli.error("ibd", "stats", segments, *tables, "-o", output)
    assert "x.txt, line 2" in message and r"\x1b[2Jwho" in message
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        "show absent.json",
        "show .",
        "ibd fit {demo}/ld.npz",
        "ibd fit {demo}/ibd.npz --model linear",
        "ibd fit {demo}/ibd.npz --min-distance 1e6",
        "ibd fit {demo}/ibd.npz -o absent/x.json",
        "ld fit {demo}/ld.npz --model {demo}/model.yaml",
        "ld fit {demo}/pops.tsv --model {demo}/model.yaml --parameters {demo}/parameters.yaml",
        "ld stats {demo}/pops.tsv --samples {demo}/pops.tsv --rate 1e-8 -o {demo}/x.npz",
        "sfs fit {demo}/ld.npz --model beta",
        "sfs expected --model beta --sample-size 5",
    ],
)
def test_bad_input_is_one_error(cli, demo, command):
    assert cli.error(*command.format(demo=demo).split()).startswith("Error: ")


@pytest.mark.parametrize(
    "options", ["--fix sigma", "--bounds sigma=1", "--fix beta=1 --fix beta=2"]
)
def test_bad_usage_exits_with_two(cli, options):
    assert "Invalid value" in cli.run("ibd", "fit", "x.npz", *options.split(), status=2).stderr


def test_help_imports_no_numerical_library():
    code = "import sys, coalscope.cli; print({'numpy', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_expected_takes_a_named_model_in_one_call(cli):
    found = ld.expected("split-mig", values={"T": 2000})
    printed = cli.json("ld", "expected", "--model", "split-mig", "--set", "T=2000")
    assert printed["DD_0_1"] == found["DD_0_1"].tolist()
    assert printed["DD_0_1"] != ld.expected("split-mig", values={"T": 500})["DD_0_1"].tolist()


def test_a_simulated_population_keeps_a_name_with_a_space(tmp_path):
    made = ld.simulate("split-mig", populations=["North Sea", "B"], length=1e4, output=tmp_path)
    assert ld.stats(made.vcf, samples=made.samples, map=made.map).populations == ["North Sea", "B"]


def test_show_applies_a_spectrums_options_or_refuses_them(cli, demo, tmp_path):
    files = DEMO / "genotypes.vcf.gz", "--samples", DEMO / "pops.tsv"
    cli.run("sfs", "stats", *files, "-o", path := tmp_path / "sfs.npz")
    assert cli.json("show", path, "--population", "south", "--sample-size", 6)["sample_size"] == 6
    assert "--rows does not apply" in cli.error("show", path, "--rows", "blocks")
    assert "--folded does not apply" in cli.error("show", demo / "ld.npz", "--folded")
