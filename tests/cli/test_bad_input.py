"""What users get wrong ends in one clear message, and writes nothing."""

import gzip
import pickle
import shutil
from pathlib import Path

import msprime
import numpy as np
import pytest

from coalscope.core import storage
from tests.helpers import DEMO, RELEASED

LD = "ld stats {} --samples pops.tsv --rate 1e-8 -o out.npz"
SFS = "sfs stats {} -o out.npz"
IBD = "ibd stats {} --samples locations.tsv --chromosomes chromosomes.tsv -o out.npz"
MAPPED = "ld stats good.vcf --samples pops.tsv --map {} -o out.npz"
PLACED = "ibd stats segments.tsv.gz --samples {} --chromosomes chromosomes.tsv -o out.npz"

_LINES = gzip.decompress((DEMO / "genotypes.vcf.gz").read_bytes()).decode().splitlines(True)
HEADER = "".join(line for line in _LINES if line[0] == "#")
RECORDS = [line for line in _LINES if line.startswith(("1\t", "2\t"))]
VCF = HEADER + "".join(RECORDS)
SEGMENTS = (
    gzip.decompress((DEMO / "segments.tsv.gz").read_bytes()).decode()[:3000].rpartition("\n")[0]
)


@pytest.fixture
def run(cli, tmp_path, monkeypatch, write):
    """Run a command on a file with this content, among the demo's inputs."""
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    write("good.vcf", VCF)
    monkeypatch.chdir(tmp_path)

    def with_file(command, name, content):
        write(name, content)
        return command.format(name).split()

    return with_file


@pytest.fixture
def refusal(cli, run, tmp_path):
    def message(command, name, content):
        words = run(command, name, content)
        before = set(tmp_path.iterdir())
        found = cli.error(*words)
        assert set(tmp_path.iterdir()) == before
        return found

    return message


def cases(**named):
    return pytest.mark.parametrize(("content", "message"), named.values(), ids=list(named))


@pytest.mark.parametrize("command", [LD, SFS], ids=["ld", "sfs"])
@cases(
    empty=("", "not a VCF"),
    a_table=("id\tpop\na\tA\n", "not a VCF"),
    no_records=(HEADER, "Check the"),
    no_samples=("\n".join("\t".join(x.split("\t")[:8]) for x in VCF.split("\n")), "no samples"),
    cut=(VCF[:-30], "cut short"),
    cut_gzip=(gzip.compress(VCF.encode())[:4000], "cut short"),
    cut_checksum=(gzip.compress(VCF.encode())[:-8], "cut short"),
    reversed=(HEADER + "".join(RECORDS[::-1]), "out of order"),
    chromosome_returns=(HEADER + "".join(RECORDS[50:] + RECORDS[:50]), "out of order"),
    joined_by_cat=(VCF + VCF, "bcftools concat"),
    latin=(VCF.replace("north1", "nörth1").encode("latin-1"), "not UTF-8"),
    all_filtered=(VCF.replace("\t.\t.\tGT", "\tLowQual\t.\tGT"), "failed a filter"),
    tetraploid=(VCF.replace("0/0", "0/0/0/0"), "more than two alleles"),
)
def test_bad_genotypes(refusal, command, content, message):
    assert message in refusal(command, "x.vcf", content)


@pytest.mark.parametrize("command", [LD, SFS, IBD], ids=["ld", "sfs", "ibd"])
@pytest.mark.parametrize("kept", [0, 1000])
def test_a_cut_tree_sequence(refusal, tmp_path, command, kept):
    msprime.sim_ancestry(5, random_seed=1).dump(tmp_path / "whole.trees")
    content = (tmp_path / "whole.trees").read_bytes()[:kept]
    assert "not a tree sequence" in refusal(command, "x.trees", content)


@pytest.mark.parametrize("command", ["ld stats good.vcf --rate 1e-8", "sfs stats good.vcf"])
@cases(
    empty=("", "the file is empty"),
    no_rows=("id\tpop\n", "no rows"),
    strangers=("a A\nb A\nc A\nd A\n", "no sample named a, b, c, d; it has north1"),
    in_two_populations=("north1 A\nnorth1 B\n", "line 2: sample north1 is listed twice"),
    no_populations=("id x y\nnorth1 1 2\n", "Name two columns id and population"),
)
def test_a_bad_sample_table(refusal, command, content, message):
    assert message in refusal(f"{command} --samples {{}} -o out.npz", "x.tsv", content)


def plink(cm, bp=(1, 300_000, 600_000), chromosomes="12"):
    return "".join(f"{c} . {x} {y}\n" for c in chromosomes for x, y in zip(cm, bp))


@cases(
    empty=("", "the file is empty"),
    flat=(plink([0, 0, 0]), "cM never changes"),
    falling=(plink([0, 0.6, 0.3]), "line 3: cM 0.3 is less"),
    swapped=(plink([1, 300_000, 600_000], [0, 0.3, 0.6]), "Check the order of the columns"),
    in_morgans=(plink([0, 0.5, 1], [1, 5 * 10**7, 10**8]), "may be in Morgans"),
    other_names=(plink([0, 1, 2], chromosomes=["LG1"]), "no chromosome 1, 2; it has lg1"),
    elsewhere=(plink([0, 1], [10**8, 10**8 + 10**6]), "beyond the map"),
)
def test_a_bad_map(refusal, content, message):
    assert message in refusal(MAPPED, "x.map", content)


@pytest.mark.parametrize(
    ("cm", "why"), [([0, 0, 0], "never changes on 2"), ([], "no chromosome 2")]
)
def test_a_chromosome_whose_map_is_flat_or_absent_is_left_out(cli, run, cm, why):
    text = plink([0, 0.3, 0.6], chromosomes="1") + plink(cm, chromosomes="2")
    words = run(MAPPED, "x.map", text)
    assert why in cli.run(*words).stderr
    assert cli.json(*words)["sums"] == cli.json(*words, "--region", "1")["sums"]


@cases(
    empty=("", "the file is empty"),
    no_rows=(SEGMENTS.split("\n")[0], "no segment"),
    genotypes=(VCF, "not segments in a known layout"),
    cut=(SEGMENTS.rpartition("\t")[0], "no length"),
    strangers=(SEGMENTS.replace("\ns", "\nq"), "line 2: sample 1 q1 is not in the sample table"),
    other_chromosome=(SEGMENTS.replace("\t2\t", "\tLG2\t"), "chromosome LG2 has no length"),
    swapped=(SEGMENTS.replace("start\tend", "end\tstart"), "is before the start"),
    in_bases=("id1 id2 length_cm\ns1 s2 5000000\n", "Give both segments and chromosomes in cM"),
)
def test_bad_segments(refusal, content, message):
    assert message in refusal(IBD, "x.tsv", content)


@pytest.mark.parametrize("command", [IBD, "sfs fit {} --model beta"], ids=["ibd", "sfs"])
def test_a_cut_compressed_table(refusal, command):
    content = (DEMO / "segments.tsv.gz").read_bytes()[: 40_000 if command == IBD else 400]
    assert "cut short" in refusal(command, "x.tsv.gz", content)


@cases(
    swapped=("id lat lon\ns1 139.7 35.7\n", "Latitude and longitude may be swapped"),
    kilometres=("id lat lon\ns1 415 435\n", "name the columns x_km and y_km"),
    longitude=("id lat lon\ns1 41 435\n", "longitude 435 is outside"),
    unknown=("id lat lon\ns1 48 16\ns2 0 0\n", "line 3: latitude 0 and longitude 0"),
    a_word=("id lat lon\ns1 48 16\ns2 north 3\n", "line 3: latitude north is not a number"),
    vast=("id x y\ns1 1e200 0\n", "x 1e200 is too large"),
)
def test_bad_coordinates(refusal, content, message):
    assert message in refusal(PLACED, "x.tsv", content)


@pytest.mark.parametrize("slip", [-1, 0.1])
def test_one_mistyped_latitude_does_not_decide_the_fit(cli, run, slip):
    _, *rows = map(str.split, (DEMO / "locations.tsv").read_text().splitlines())
    places = [
        f"{name} {(45 + float(x) / 111) * (slip if name == 's2' else 1)} {float(y) / 73}\n"
        for name, x, y in rows
    ]
    cli.run(*run(PLACED, "x.tsv", "".join(["id lat lon\n", *places])))
    found = cli.json("ibd", "fit", "out.npz", "--model", "constant")
    assert found["parameters"]["sigma"]["estimate"] == pytest.approx(10, rel=0.05)


@cases(
    empty=("", "the file is empty"),
    genotypes=(VCF, "found no spectrum"),
    no_counts=("7 unfolded\n", "found no spectrum"),
    cut_counts=("7 unfolded\n0 50 20\n", "3 entries where 7"),
    cut_mask=("5 unfolded\n0 50 20 9 0\n1 0\n", "2 entries where 5"),
    no_sites=("5 unfolded\n0 0 0 0 0\n", "variable sites"),
)
def test_a_bad_spectrum(refusal, content, message):
    assert message in refusal("sfs fit {} --model beta -o out.json", "x.fs", content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sample-size 33", "16 samples, too few for 33"),
        ("--sample-size 4,4", "one for each population"),
        ("--outgroup who", "no sample named who"),
        ("--unfolded", "no site has an ancestral allele"),
        ("--populations north", "needs --samples"),
        ("--region 9", "any --region"),
        ("--samples pops.tsv --outgroup north,south", "is the outgroup"),
    ],
)
def test_bad_options_of_sfs_stats(refusal, options, message):
    assert message in refusal(f"{SFS} {options}", "x.vcf", VCF)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ld fit {}/ld.npz --model split-mig -o -", "cannot go to standard output"),
        ("ld simulate --model snm -o -", "cannot go to standard output"),
        ("ibd fit {}/ibd.npz --epochs 5", "Add --model epochs"),
        ("ld fit x.json --model snm --calls inbred", "cannot be corrected for inbred calls"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(refusal, command, message):
    assert message in refusal(command.format(RELEASED), "x.json", "{}")


@pytest.mark.parametrize(
    "command",
    [
        "sfs export sfs.npz --callable-length 1e6 -o out.fs",
        "history good.vcf --part 1/2 --save-stats out.npz -o out.json",
        "history segments.tsv.gz --save-stats out.npz",
    ],
)
def test_options_that_do_not_go_together_are_bad_usage(cli, run, command):
    cli.run(*run(command, "x", ""), status=2)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("command", ["show {}", "ld fit {} --model snm", "merge {} -o out.npz"])
@pytest.mark.parametrize("member", [storage.STATS, "sums", "extra"])
def test_a_pickle_in_a_stats_file_is_not_run(refusal, tmp_path, command, member):
    with np.load(RELEASED / "ld.npz") as archive:
        np.savez(tmp_path / "trap.npz", **dict(archive) | {member: np.array([Trap()])})
    assert "damaged" in refusal(command, "x.npz", (tmp_path / "trap.npz").read_bytes())


@pytest.mark.parametrize(
    "command", ["show {}", "ld fit {} --model snm", "sfs fit {} --model beta", LD, IBD]
)
def test_a_pickle_as_moments_writes_them_is_not_run(refusal, command):
    assert "x.bp" in refusal(command, "x.bp", pickle.dumps(Trap()))


@pytest.mark.parametrize("options", ["--model {}", "--model model.yaml --parameters {}"])
@pytest.mark.parametrize("tag", ["object/apply:os.mkdir [sprung]", "name:os.mkdir", "module:os"])
def test_a_yaml_tag_is_not_run(refusal, options, tag):
    assert "not valid YAML" in refusal(f"ld expected {options}", "x.yaml", f"a: !!python/{tag}\n")


@pytest.mark.parametrize("method", ["ibd", "ld", "sfs"])
def test_a_result_that_names_a_python_model_does_not_run_it(cli, run, write, method):
    write("trap.py", "open('sprung', 'w').close()\ndef model(): pass\n")
    text = (RELEASED / f"{method}.json").read_text()
    head, _, rest = text.partition('"model": "')
    text = f'{head}"model": "trap.py:model{rest[rest.index(chr(34)) :]}'
    assert cli.run(*run("show {}", "x.json", text)).stdout
    # An ibd result keeps a user's density as a curve, and without one there is nothing to draw.
    cli.run(*run("report {} -o page.html", "x.json", text), status=int(method == "ibd"))
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("history {} -o curve.png", "not a .png file.\n       Name it curve.json. From it,"),
        ("history {} --save-model model.json", "Name it model.yaml"),
        ("sfs stats {} -o sfs.json", "Name it sfs.npz"),
        ("check {} -o check.pdf", "Name it check.html"),
        ("ld simulate --model snm -o sim.vcf", "writes a folder, not a .vcf file"),
        ("ld fit {} --model snm", "Run `coalscope ld stats` on them first"),
        ("ibd fit {}", "Run `coalscope ibd stats` on the data first"),
        ("history pops.tsv", "A table of samples goes after --samples"),
        ("history {} --population north", "choosing a population needs --samples"),
        ("history ~/x.vcf", "in place of ~"),
        ("ibd call {} --rate 1e-8 --region 99 -o out.tsv.gz", "any --region"),
    ],
)
def test_the_wrong_kind_of_file_gets_the_right_remedy(refusal, command, message):
    assert message in refusal(command, "x.vcf", VCF)
