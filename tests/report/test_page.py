import html
import json
import re
import shlex

import msgspec
import numpy as np
import pytest

from coalscope import InputError, api, history, ibd, ld, sfs
from coalscope.cli import main
from coalscope.core import provenance
from coalscope.core.text import rounded
from coalscope.inference.results import Estimate
from coalscope.report import Analysis, account, commands
from tests.helpers import RELEASED, assert_holds, exact_means
from tests.report.pages import AWKWARD, Page, svg_texts


def told(result):
    return Analysis("it", result)


def test_a_page_runs_from_the_answer_to_the_command(ld_result, tmp_path):
    written = api.report(ld_result, output=tmp_path / "page.html")
    page, time = Page(written.path), ld_result.parameters["T"]
    parts = [
        f"The populations {AWKWARD[0]} and =1+1 split {rounded(time.estimate, 2)} generations ago",
        f"T when {AWKWARD[0]} and =1+1 began generations {rounded(time.estimate)} "
        f"{rounded(time.lower)} to {rounded(time.upper)}",
        "Reasons for doubt",
        "Decay of D²",
        f"{AWKWARD[0]} (8 samples)",
        "Unbiased estimation of linkage disequilibrium from unphased data",
        "coalscope ld fit DATA --model split-mig --starts 1",
    ]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert "<b>A" not in page.source and len(page.images) == 7


def test_the_demos_page_shows_the_truth_and_needs_nothing_else(demo):
    page = Page(demo / "report.html")
    assert "truth estimate 95% interval" in page.text and "generations 1,500 " in page.text
    assert len(page.images) > 12 and all(map(svg_texts, page.images))
    assert all(link.startswith(("data:", "#")) for link in page.links)


def test_the_commands_on_the_demos_page_repeat_its_fits(cli, demo, demo_run):
    text = Page(demo / "report.html").source
    lines = re.findall("<div>(<span>coalscope.*?)</div>", text)
    assert len(lines) == 6
    for line in lines:
        # They name the folder that other tests share, and so are to write into this copy.
        words = html.unescape(re.sub("<.*?>", "", line)).replace(str(demo_run[0]), str(demo))
        found = cli.json(*(words := shlex.split(words)[1:]))
        if words[0] == "history":
            assert found["history"] == cli.json("show", demo / "history.json")["history"]
        if words[1] == "fit":
            shown = cli.json("show", demo / f"{words[0]}.json")
            assert_holds(found["parameters"], shown["parameters"])


def test_a_call_from_python_becomes_a_command_with_the_same_result(cli, demo):
    for result in (
        ibd.fit(
            demo / "ibd.npz",
            model="epochs",
            epochs=2,
            screen=False,
            habitat=(-100, 2000, 0, 2000),
            generation_time=25,
            fix={"time_1": 20},
            bounds={"sigma": (1, 9.5)},
            starts=1,
        ),
        ld.fit(
            demo / "ld.npz",
            model="split-mig",
            sampled={"north": ("north", 50)},
            statistics=["DD_0_0", "DD_1_1", "DD_0_1"],
            scaled=True,
            fix={"m": 0},
            starts=2,
            seed=5,
        ),
    ):
        found = cli.json(*shlex.split(told(result).commands[-1])[1:])
        for key in ("parameters", "derived", "log_likelihood"):
            assert found[key] == result.summary()[key]


def test_the_command_for_a_comparison_or_a_power_curve_repeats_it(cli, comparison, power):
    for found, key in ((comparison, "test"), (power, "likelihood_ratio")):
        assert cli.json(*shlex.split(told(found).commands[-1])[1:])[key] == found.summary()[key]


def test_an_sfs_page_claims_no_more_than_its_test_shows(comparison):
    doubts = " ".join(told(comparison).account.doubts)
    assert "The null held only kingman" in doubts and "were not fitted" in doubts
    neutral = sfs.fit(2520.0 / np.arange(1, 11), sample_size=11, model="beta", replicates=100)
    assert "do not show skewed reproduction" in told(neutral).account.answer


def test_a_typed_command_is_repeated_as_typed(cli, demo, tmp_path):
    words = [
        "ibd",
        "fit",
        str(demo / "ibd.npz"),
        "--fix",
        "beta=0",
        "-o",
        str(tmp_path / "$x.json"),
    ]
    cli.run(*words)
    assert shlex.split(told(api.load(words[-1])).commands[-1])[1:] == words


def test_results_of_one_method_share_a_table(ibd_stats, ibd_result, tmp_path):
    results = {AWKWARD[0]: ibd_result, "flat": ibd.fit(ibd_stats, model="constant")}
    page = Page(api.report(results, output=tmp_path / "page.html", title=AWKWARD[0]).path)
    cells = [x.parameters["sigma"] for x in results.values()]
    row = " ".join(f"{rounded(p.estimate)} {account.interval(p)}" for p in cells)
    assert row in page.text and "<b>A" not in page.source
    assert page.text.count("Estimates") == 1 and "do not rank them by AIC" in page.text


def test_the_methods_follow_the_options(ibd_stats):
    plain = told(ibd.fit(ibd_stats)).account.methods
    options = {"errors": "fastibd", "intervals": "bootstrap", "replicates": 20, "fix": {"beta": 0}}
    chosen = told(ibd.fit(ibd_stats, **options)).account.methods
    for words in ("Ralph & Coop 2013", "20 bootstrap replicates over pairs", "held beta at 0"):
        assert words in chosen and words not in plain
    assert "Coffman" in plain and "Coffman" not in chosen


@pytest.mark.parametrize(("p", "words"), [(0.314, "= 0.31"), (1e-9, "< 0.001"), (None, "")])
def test_the_goodness_of_fit_is_in_the_table_and_the_methods(ld_result, tmp_path, p, words):
    page = api.report(msgspec.structs.replace(ld_result, fit_p_value=p), output=tmp_path / "x.html")
    text = html.unescape(page.path.read_text())
    assert (f"gave p {words}" in page.analyses[0].account.methods) == (p is not None)
    cells = re.findall(r"were the model right</small></th>\s*<td><span>(.*?)</span>", text)
    assert cells == [words.removeprefix("= ")] * (p is not None)


def test_no_answer_is_stated_that_the_fit_does_not_support(ld_result):
    replace = msgspec.structs.replace
    assert "no answer" in told(replace(ld_result, converged=False)).account.answer
    lost = ld_result.parameters | {"T": replace(ld_result.parameters["T"], identified=False)}
    assert "not determined" in told(replace(ld_result, parameters=lost)).account.answer


def test_a_wrong_model_is_doubted_and_a_right_one_is_not(ld_stats, ld_result):
    wrong = ld.fit(
        ld_stats, model="split-mig", fix={"N0": 20_000, "N1": 2000, "T": 1500, "m": 0}, starts=1
    )
    doubts = " ".join(told(wrong).account.doubts)
    assert "fits poorly" in doubts and "The fit misses" in doubts
    (only,) = told(ld_result).account.doubts  # 30 Mb without a map hardly show so little migration
    assert only.startswith("The data say little about the parameter m")


def test_a_wrong_history_of_density_is_doubted(ibd_stats, ibd_result):
    assert (
        "misses the segments' lengths"
        in told(ibd.fit(ibd_stats, fix={"beta": 1})).account.doubts[1]
    )
    assert not any("misses" in doubt for doubt in told(ibd_result).account.doubts)
    totals = ibd_result.pooled.totals(ibd_result.history_at(np.array(ibd_result.pooled.times)))
    assert sum(totals.values()) == pytest.approx(ibd_result.segments, rel=0.005)


def test_any_graph_is_told_in_words():
    def model(N=4000.0, T=3000.0, f=0.3):
        split = ld.Builder.steady_state(10_000).split(0).integrate([10_000, N], T)
        return split.pulse(0, 1, f).integrate([10_000, N], 200)

    means = exact_means(model(5000, 2500, 0.2).graph(["A", "B"]), ["A", "B"])
    found = told(ld.fit(means, model=model, starts=1)).account
    story = " ".join([found.answer, *found.details])
    assert "B split from A 2,700 generations ago" in found.answer
    assert "gave B 0.200 of its ancestry from A" in story and "5,000 in B" in story


def test_released_results_make_a_page(cli, tmp_path):
    files = [RELEASED / f"{method}.json" for method in ("ibd", "ld", "sfs")]
    found = cli.json("report", *files, "-o", tmp_path / "old.html")["results"]
    assert [x["name"] for x in found] == ["ibd", "ld", "sfs"]
    assert "9.82 km per sqrt(generation) (9.27 to 10.4)" in found[0]["answer"]
    assert "1.3 (1.0 to 1.8)" in found[2]["answer"]
    assert len(Page(tmp_path / "old.html").images) >= 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ld.npz -o new.html", "not a coalscope result"),
        ("ld.json ld.json -o new.html", "given twice"),
        ("ld.json -o ld.json", "this is an input"),
        ("ld.json -o pops.tsv", "did not write it"),
        ("absent.json -o new.html", "no such file"),
        ("ld.json " * 13 + "-o new.html", "1 to 12 results"),
    ],
)
def test_report_and_its_call_refuse_alike(cli, demo, monkeypatch, arguments, words):
    monkeypatch.chdir(demo)
    *files, _, output = arguments.split()
    with pytest.raises(InputError, match=words) as raised:
        api.report(*files, output=output)
    assert str(raised.value).splitlines()[0] in cli.error("report", *arguments.split())
    assert not (demo / "new.html").exists()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234.5, "1,230"),
        (0.099996, "0.100"),
        (-0.5, "\N{MINUS SIGN}0.500"),
        (1e-5, "1.00\N{MULTIPLICATION SIGN}10⁻⁵"),
        (0, "0"),
    ],
)
def test_numbers_are_rounded_for_a_reader(value, text):
    assert rounded(value) == text


def test_a_narrow_interval_gets_the_figures_that_it_needs():
    found = Estimate(estimate=3.00312, lower=3.00101, upper=3.00523)
    assert account.amount(found, "km") == "3.0031 km (3.0010 to 3.0052)"


@pytest.mark.parametrize(
    "command",
    ["ibd fit ibd.npz", "ld fit ld.npz --model split-mig", "sfs fit spectrum.fs --model beta"],
)
def test_the_terminal_the_json_and_the_page_state_the_same_doubts(command, demo, cli, tmp_path):
    method, verb, data, *options = command.split()
    result, page = tmp_path / "fit.json", tmp_path / "page.html"
    run = cli.run(
        method, verb, demo / data, *options, "--intervals", "none", "--quiet", "-o", result
    )
    doubts = json.loads(result.read_text())["doubts"]
    assert any("No intervals were computed" in doubt for doubt in doubts)
    for printed in (run, cli.run("show", result)):
        assert printed.stderr.splitlines() == [f"Warning: {doubt}" for doubt in doubts]
    api.report(result, output=page)
    listed = re.search('<ul class="doubts">(.*?)</ul>', page.read_text())[1]
    assert [*map(html.unescape, re.findall("<li>(.*?)</li>", listed))] == doubts


@pytest.mark.parametrize(
    ("words", "function", "options"),
    [
        ("ld fit", ld.fit, {"model": "snm", "with_sfs": False}),
        ("sfs fit", sfs.fit, {"model": "beta", "recurrent_mutation": False, "ages": {0: 4, 90: 2}}),
        ("history", history.fit, {"map": ("a.map", "b.map")}),
    ],
)
def test_the_command_line_reads_back_the_options_of_a_call(words, function, options):
    record = provenance.record("fit", [], options | {"data": ["input"]})
    (line,) = commands.for_call(record, words, function)
    command = main
    for word in words.split():
        command = command.commands[word]
    parsed = command.make_context(words, shlex.split(line.partition(words)[2])).params
    assert {name: parsed[name] for name in options} == options
