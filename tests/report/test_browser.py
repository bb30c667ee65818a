"""Pages in a real browser, as local files."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from coalscope import api, ibd, ld, sfs
from coalscope.demography import models
from tests.helpers import exact_means
from tests.report.checks import made_up
from tests.report.pages import AWKWARD

WIDTHS = (1280, 360)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        stop = pytest.fail if os.environ.get("COALSCOPE_NEEDS_BROWSER") else pytest.skip
        stop("needs chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


def opened(browser, path):
    """The page's text, once it is known to be whole, quiet and no wider than the window."""
    tab, complaints, requests = browser.new_page(offline=True), [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(path.as_uri(), timeout=0)
    for width in WIDTHS:
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        sizes = tab.evaluate("[...document.images].map(x => [x.naturalWidth, x.clientWidth])")
        assert sizes and all(natural > 0 and shown >= 320 for natural, shown in sizes)
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    text = tab.inner_text("body", timeout=0)
    tab.close()
    return text


def test_the_demos_page(browser, demo):
    assert "Papers to cite" in opened(browser, demo / "report.html")


def test_awkward_names_with_one_population_and_five(browser, ld_result, tmp_path):
    results = [ld_result]
    for names, model in (
        ([AWKWARD[0]], "snm"),
        ([*AWKWARD, "x" * 80, "東京", "E"], "island"),
    ):
        demes = list("ABCDE")[: len(names)]
        sizes = {f"N{i}": 2000.0 + 900 * i for i in range(5) if model == "island"}
        graph = models.build(model, None, sizes, demes)[0]
        means = exact_means(graph, demes) | {"pops": names}
        results.append(ld.fit(means, model=model, starts=1, intervals="fisher"))
    text = opened(browser, api.report(*results, output=tmp_path / "page.html").path)
    assert f"The populations {AWKWARD[0]} and =1+1 split" in text
    assert f"The effective size of {AWKWARD[0]}, taken as constant, is 10,000" in text


def test_a_comparison_and_a_power_curve(browser, comparison, power, tmp_path):
    text = opened(browser, api.report(comparison, power, output=tmp_path / "page.html").path)
    assert "This spectrum rejects" in text and "the chance of rejecting the null" in text


def test_the_check_of_a_thousand_samples_and_many_scaffolds(browser, tmp_path):
    made_up(1000, 26, 40_000, 40).write_page(tmp_path / "page.html")
    assert "leaves out 40 of 1,000 samples" in opened(browser, tmp_path / "page.html")


def test_published_data(browser, outside, tmp_path):
    popres, split = outside / "popres", outside / "split_mig"
    tables = {name: popres / f"{name}.tsv" for name in ("samples", "chromosomes")}
    results = (
        ibd.fit(ibd.stats(popres / "segments.tsv.gz", **tables), errors="fastibd"),
        ld.fit(
            split / "means.json", model=split / "model.yaml", parameters=split / "parameters.yaml"
        ),
        sfs.fit(outside / "spectra" / "cod.sfs", model="beta", replicates=100),
    )
    text = opened(browser, api.report(*results, output=tmp_path / "page.html").path)
    assert "Dispersal is 67 km" in text and "Without the samples of Poland" in text
