"""`coalscope check`: its JSON, its words and its page."""

import gzip
import itertools as it

import matplotlib.figure
import pytest
from matplotlib.text import Annotation

from coalscope import api
from coalscope.genotypes.quality.findings import Fault
from coalscope.report import check
from tests.helpers import DEMO, vcf_text
from tests.report.checks import made_up
from tests.report.pages import AWKWARD, Page, svg_texts

VCF, TABLE = DEMO / "genotypes.vcf.gz", DEMO / "pops.tsv"


@pytest.fixture(scope="module")
def with_a_copy(tmp_path_factory):
    """The demo's genotypes, with a copy of the first sample under an awkward name."""
    folder, lines = tmp_path_factory.mktemp("copy"), []
    for line in gzip.decompress(VCF.read_bytes()).decode().splitlines():
        copy = [] if line[1] == "#" else AWKWARD[:1] if line[0] == "#" else line.split("\t")[9:10]
        lines.append("\t".join([line, *copy]))
    (folder / "x.vcf").write_text("\n".join(lines) + "\n")
    (folder / "pops.tsv").write_text(f"{TABLE.read_text()}{AWKWARD[0]}\tnorth\n")
    return folder / "x.vcf", "--samples", folder / "pops.tsv"


def test_clean_genotypes_lose_nothing(cli):
    found = cli.json("check", VCF, "--samples", TABLE)
    assert not (found["samples_left_out"] or found["sites_left_out"] or found["warnings"])
    assert "The check keeps all" in cli.run("check", VCF, "--samples", TABLE).stdout


def test_the_page_names_what_is_left_out_as_text(cli, with_a_copy, tmp_path):
    found = cli.json("check", *with_a_copy, "-o", tmp_path / "x.html")
    ((name, why),) = found["samples_left_out"].items()
    page = Page(tmp_path / "x.html")
    assert f"{name} {why}" in page.text and "leaves out 1 of" in page.text
    assert AWKWARD[0] in page.text and "<b>A" not in page.source
    assert len(page.images) >= 7 and "no depths" in page.text
    assert any(text.startswith("PC1") for text in svg_texts(page.images[0]))


def test_a_fit_reports_what_the_check_left_out(cli, with_a_copy, tmp_path):
    ((name, why),) = cli.json("check", *with_a_copy)["samples_left_out"].items()
    stats, result, page = (tmp_path / x for x in ("x.npz", "x.json", "x.html"))
    for method, counting, fitting in (
        ("ld", "--rate 1e-8", "--model split-mig --starts 1"),
        ("sfs", "", "--model kingman --population north"),
    ):
        cli.run(method, "stats", *with_a_copy, *counting.split(), "-o", stats)
        found = cli.json(method, "fit", stats, *fitting.split(), "--intervals=none", "-o", result)
        assert found["samples_left_out"] == {name: why}
        methods = cli.json("report", result, "-o", page)["results"][0]["methods"]
        assert f"left out 1 sample, {name} ({why})" in methods
        assert f"{name} {why}" in Page(page).text


def test_check_and_stats_leave_out_the_same_of_real_calls(cli, outside, tmp_path):
    inputs = outside / "ag1000/ag1000.vcf.gz", "--samples", outside / "ag1000/ag1000.pops.txt"
    checked = cli.json("check", *inputs)
    counted = cli.json("ld", "stats", *inputs, "--rate", 1e-8, "-o", tmp_path / "x.npz")
    assert checked["sites_left_out"]
    for key in ("samples_left_out", "sites_left_out", "calls_dropped"):
        assert checked[key] == counted[key]
    too_little = "There is too little independent genome to tell if a sample is amiss."
    assert checked["warnings"] == [*counted["warnings"], too_little]


def test_a_fault_stops_the_command_once_the_page_shows_it(cli, tmp_path, monkeypatch):
    fault = Fault("these sites were pruned for LD.", "Use `<all>` of them.")
    monkeypatch.setattr("coalscope.genotypes.quality.faults.pruned", lambda _: fault)
    assert fault.cause in cli.error("check", VCF, "--samples", TABLE, "-o", tmp_path / "x.html")
    page = Page(tmp_path / "x.html")
    assert "These sites were pruned for LD. Use <all> of them." in page.text
    assert "<code>&lt;all&gt;</code>" in page.source


def test_what_cannot_be_checked_is_one_message(cli, write):
    path = write("x.vcf", vcf_text("ab", ["1 5 A C . 0/0 0/0"]))
    assert "no variable sites" in cli.error("check", path)
    assert "an alignment" in cli.error("check", write("x.fasta", ">a\nAC\n>b\nAG\n"))
    assert "will not be replaced" in cli.error("check", VCF, "-o", path)


def test_a_mask_that_names_no_chromosome_of_the_data_is_warned_of(write, caplog):
    path = write("x.vcf", vcf_text("ab", ["1 5 A C . 0/1 0/0", "2 5 A C . 0/1 0/0"]))
    assert api.check(path, mask=write("a.bed", "Chr01\t0\t9\n")).dropped == {"masked": 1}
    assert "removed nothing" not in caplog.text
    api.check(path, mask=write("b.bed", "LG1\t0\t9\n"))
    assert "removed nothing" in caplog.text


def test_one_site_in_two_samples_makes_a_page(write, tmp_path):
    path = write("x.vcf", vcf_text("ab", ["1 5 A C . 0/1 0/0"]))
    found = api.check(path, output=tmp_path / "x.html")
    assert isinstance(found, check.Check) and found.to_frame().heterozygosity.tolist() == [1, 0]


@pytest.mark.parametrize("size", [(8, 2, 1, 1), (32, 4, 24, 8), (1000, 26, 40_000, 40)], ids=str)
def test_no_two_labels_overlap_at_any_size(size):
    for name in ("pca", "depth", "depth-along"):
        chosen = made_up(*size).figure(name)
        inches = chosen.width_inches, chosen.height_inches
        figure = matplotlib.figure.Figure(inches, layout="constrained")
        chosen.draw(axes := figure.add_subplot())
        figure.draw_without_rendering()
        names = [x for x in axes.get_children() if isinstance(x, Annotation)]
        for labels in (axes.get_xticklabels(), names):
            boxes = [label.get_window_extent().padded(-1) for label in labels]
            assert not any(a.overlaps(b) for a, b in it.combinations(boxes, 2)), name
        assert len(axes.get_xticklabels()) > 2 and axes.get_position().height > 0.5


def test_figures_with_one_title_keep_their_own_names():
    found = api.check(VCF, samples=TABLE)
    assert list(api.plot(found, figure="missing-along").figures) == ["missing-along"]
