import io
import re

import matplotlib.figure
import msgspec
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, image, pyplot
from matplotlib.figure import Figure

from coalscope import InputError, api, ibd, ld, sfs
from coalscope.ibd.results import likelihood_surface
from coalscope.ibd.results.pooled import SampleGrid
from coalscope.plotting import figures
from tests.helpers import exact_means
from tests.report.pages import AWKWARD, svg_texts

IBD = ["sharing", "map", "residuals", "density", "ages", "surface"]
LD = ["decay", "dz", "between", "residuals", "history", "sizes", "correlations"]


def drawn(source, figure=None):
    return source.plot(Figure().add_subplot(), figure=figure)


def assert_fits_its_frame(figure):
    pixels = image.imread(io.BytesIO(figure.render("png")))[:, :, :3]
    assert min(edge.min() for edge in (pixels[[0, -1]], pixels[:, [0, -1]])) > 0.99, figure.title
    assert pixels.std() > 0.05


def test_a_saved_result_redraws_every_figure_as_it_was(ibd_result, ld_result, tmp_path):
    for result, names in ((ibd_result, IBD), (ld_result, LD)):
        result.save(tmp_path / "result.json")
        loaded = api.load(tmp_path / "result.json")
        assert loaded == result
        assert list(loaded.figures()) == names
        for figure in loaded.figures().values():
            assert_fits_its_frame(figure)
        assert loaded.figure(names[-1]).render("svg") == result.figure(names[-1]).render("svg")


def test_plot_draws_on_the_axes_given_or_on_new_ones(ibd_result):
    axes = Figure().add_subplot()
    assert ibd_result.plot(axes) is axes
    assert list(axes.lines[1].get_ydata()) == ibd_result.series[0].observed
    assert ibd_result.plot(figure="Ages").get_xlabel() == "generations ago"
    pyplot.close("all")
    with pytest.raises(InputError, match="Choose from sharing, map"):
        ibd_result.plot(figure="history")


def test_names_stay_text_in_figures(ibd_result, ld_result, ld_stats):
    for source, name in (
        (ld_stats, "decay"),
        (ld_result, "dz"),
        (ld_result, "history"),
        (ibd_result, "map"),
        (ibd_result, "residuals"),
    ):
        texts = "\n".join(svg_texts(source.figure(name).render("svg")))
        assert all(x in texts for x in AWKWARD), name
    two_signs = ld.plots.of_fit(ld_result.statistics(), ["$a$", "_b"], "$a$")
    assert {"$a$", "_b"} <= set(svg_texts(two_signs["decay"].render("svg")))


def test_curves_from_stats_are_those_that_show_prints_and_a_fit_sees(ld_stats, ld_result):
    axes = drawn(ld_stats)
    wanted = ld_stats.summary()["normalised"]["DD_1_1"][:12]  # the rest have no pairs
    np.testing.assert_allclose(axes.lines[1].get_ydata(), wanted)
    band = axes.collections[1].get_paths()[0].vertices
    widths = [np.ptp(band[band[:, 0] == x, 1]) for x in axes.lines[1].get_xdata()]
    errors = ld_result.statistics()["DD_1_1"].error
    np.testing.assert_allclose(widths[1:], 2 * 1.96 * np.array(errors), rtol=0.25)


def test_the_history_has_arrows_only_where_there_is_migration(ld_stats, ld_result):
    apart = ld.fit(ld_stats, model="split-mig", fix={"m": 0}, starts=1)
    assert len(drawn(apart, "history").lines) == 1 < len(drawn(ld_result, "history").lines)


def test_each_statistic_keeps_its_own_values():
    graph = ld.Builder.steady_state(5000).split(0).integrate([2000, 9000], 800).graph(["A", "B"])
    means = exact_means(graph, ["A", "B"])
    found = ld.fit(means, model="split-mig", fix={"m": 0}, starts=1).statistics()
    for name, values in zip(means["stats"][0], np.transpose(means["means"][:-1])):
        if name != "pi2_0_0_0_0":
            np.testing.assert_allclose(found[name].observed, values)
            np.testing.assert_allclose(found[name].fitted, values, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "constant"},
        {"model": "power", "errors": "fastibd"},
        {"model": "constant", "habitat": (380, 680, 380, 680)},
        {"model": "constant", "dispersal": "directional"},
    ],
)
def test_the_pooled_surface_follows_the_exact_profile_likelihood(ibd_stats, options):
    result = ibd.fit(ibd_stats, **options)
    found, age = likelihood_surface.compute(result), result.diagnosis.ages["50"]
    assert found.fall[10, 10] == 0 == found.fall.min()
    held = {name: x for name, x in result.values.items() if name.startswith("stretch")}
    for cell in ((10, 1), (19, 10), (2, 18)):

        def exact(beta, cell=cell):
            fix = held | {"sigma": found.sigma[cell], "density": found.density[cell] * age**beta}
            fix |= {"beta": beta} if "beta" in result.values else {}
            return result.log_likelihood - ibd.fit(ibd_stats, **options, fix=fix).log_likelihood

        if "beta" in result.values:
            betas = result.values["beta"] + np.array([-0.15, 0, 0.15])
            a, b, _ = np.polyfit(betas, [exact(x) for x in betas], 2)
        assert found.fall[cell] == pytest.approx(
            exact(-b / 2 / a if "beta" in result.values else 0), rel=0.06
        )


def test_the_ages_drawn_have_the_percentiles_that_the_fit_reports(ibd_result):
    pooled = ibd_result.pooled
    t, widths = np.array(pooled.times), np.array(pooled.widths)
    shares = sum(pooled.ages(ibd_result.history_at(t)).values())
    shares = shares * widths / t / np.log(10)
    assert shares.sum() == pytest.approx(1)
    for percent, age in ibd_result.diagnosis.ages.items():
        below = np.interp(np.log(age), np.log(t), np.cumsum(shares) - shares / 2)
        assert below == pytest.approx(int(percent) / 100, abs=0.005)


def test_the_density_band_meets_the_interval_at_the_median_age(ibd_stats, ibd_result):
    def own(t, density=0.1, power=-0.1):
        return density * t**-power

    for result in (ibd_result, ibd.fit(ibd_stats, model=own)):
        band = drawn(result, "density").collections[0].get_paths()[0].vertices
        offsets = np.abs(band[:, 0] - result.diagnosis.ages["50"])
        ends, wanted = band[offsets == offsets.min(), 1], result.derived["density_at_median_age"]
        np.testing.assert_allclose(sorted(ends), [wanted.lower, wanted.upper], rtol=0.005)


@pytest.mark.parametrize(
    ("options", "absent"),
    [
        ({"model": "epochs", "start": {"time_1": 12}, "starts": 1}, []),
        ({"model": "exponential", "starts": 1}, []),
        ({"model": "power-sum", "starts": 1}, None),
        ({"model": "constant", "dispersal": "changing", "starts": 1}, None),
        ({"intervals": "none", "min_distance": 0}, []),
        ({"model": "constant", "fix": {"density": 0.1}}, ["surface"]),
        ({"model": "constant", "fix": {"sigma": 9, "density": 0.1}}, ["surface"]),
    ],
)
def test_every_kind_of_ibd_fit_can_be_drawn(ibd_stats, options, absent):
    figures = ibd.fit(ibd_stats, **options).figures()
    assert absent is None or list(figures) == [x for x in IBD if x not in absent]
    for name in {"density", "ages", "surface"} & figures.keys():
        assert svg_texts(figures[name].render("svg"))


def test_a_result_stays_small_however_many_the_samples(tmp_path):
    history = ibd.PowerLaw(sigma=3, density=8)
    stats = ibd.simulate(
        history, samples=5000, layout="random", extent=200, chromosomes_cm=[30] * 3, seed=1
    ).stats()
    result = ibd.fit(stats, screen=False)
    assert len(result.to_json()) < 150_000
    assert sum(result.sample_grid.counts) == 5000
    assert_fits_its_frame(result.figure("map"))


def test_saved_sfs_outputs_redraw_every_figure(demo, comparison, power, tmp_path):
    tests = ["null", "goodness", "singleton-tail"]
    for found, names in (
        (api.load(demo / "sfs.json"), ["profile-alpha", "profile-misorientation"]),
        (comparison, [*tests, "model-1", "model-2"]),
        (power, None),
    ):
        found.save(tmp_path / "saved.json")
        figures = api.load(tmp_path / "saved.json").figures()
        assert list(figures) == (["spectrum", "residuals", *names] if names else ["power"])
        for name in figures.keys() - {"model-2", "goodness", "profile-alpha"}:
            assert_fits_its_frame(figures[name])


@pytest.mark.parametrize("options", [{}, {"folded": True}, {"mask_classes": [1]}])
def test_a_constant_sizes_spectrum_lies_on_its_line(options):
    counts = 2520.0 / np.arange(1, 5)
    result = sfs.fit(counts, sample_size=5, model="kingman", fix={"misorientation": 0}, **options)
    axes = drawn(result)
    assert (axes.get_xscale(), axes.get_yscale()) == ("logit", "logit")
    data, fit, constant = (line.get_xydata() for line in axes.lines)
    np.testing.assert_allclose([fit, constant], [data, data])


def test_the_null_figure_marks_the_share_that_is_the_p_value(comparison):
    test = comparison.goodness_of_fit
    below, beyond = (sum(x.datavalues) for x in drawn(comparison, "goodness").containers)
    assert below + beyond == 200 and 0 < beyond < 200
    assert (1 + beyond) / 201 == pytest.approx(test.p_value)


def test_singleton_tail_contours_hold_their_share_of_the_simulations(comparison):
    contours = drawn(comparison, "singleton-tail").collections
    for cloud, contour in zip(comparison.singleton_tail.clouds, contours, strict=True):
        points = np.column_stack([cloud.singletons, cloud.tail])
        inside = [path.contains_points(points).mean() for path in contour.get_paths()]
        assert inside == pytest.approx([0.95, 0.5], abs=0.03)


def test_the_map_runs_across_the_date_line():
    grid = SampleGrid.of(np.array([[-17, 178.0], [-18, -179], [-16, 179]]), True)
    assert np.ptp(grid.centres()[0]) == pytest.approx(3)


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PDF", b"%PDF"), ("png", b"\x89PNG")]
)
def test_plot_replaces_its_own_file_and_no_other(cli, demo, tmp_path, suffix, start):
    path = tmp_path / f"figure.{suffix}"
    cli.run("plot", demo / "ld.npz", "-o", path)
    first = path.read_bytes()
    cli.run("plot", demo / "ld.json", "--figure", "dz", "-o", path)
    assert first.startswith(start) and path.read_bytes() != first
    Figure().savefig(path)
    theirs = path.read_bytes()
    assert "will not be replaced" in cli.error("plot", demo / "ld.json", "-o", path)
    assert path.read_bytes() == theirs


def test_a_signed_pdf_keeps_its_offsets_right(ld_stats):
    pdf = ld_stats.figure().render("pdf")
    table = pdf[int(re.search(rb"startxref\n(\d+)", pdf)[1]) :]
    offsets = re.findall(rb"(\d{10}) 00000 n", table)
    assert table.startswith(b"xref") and len(offsets) > 5
    assert all(pdf[int(x) :].startswith(b"%d 0 obj" % i) for i, x in enumerate(offsets, 1))


def test_a_folder_gets_all_the_figures_or_none(cli, demo, tmp_path):
    assert list(cli.json("plot", demo / "ibd.json")) == IBD
    cli.run("plot", demo / "ld.npz", "-o", tmp_path / "new")
    assert {x.name for x in (tmp_path / "new").glob("[!.]*")} == {f"{x}.svg" for x in LD[:3]}
    (tmp_path / "between.pdf").write_text("mine")
    assert "between.pdf" in cli.error("plot", demo / "ld.npz", "-o", tmp_path, "--format", "pdf")
    assert not (tmp_path / "decay.pdf").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ld.json -o x.jpg", ".svg, .pdf or .png"),
        ("ld.json -o ld.json", ".svg, .pdf or .png"),
        ("ld.json -o x.svg --format png", "does not end in .png"),
        ("ld.json --figure map", "Choose from decay"),
        ("ld.json -o absent/x.svg", "does not exist"),
        ("ibd.npz", "has no figures"),
        ("pops.tsv", "has no figures"),
    ],
)
def test_plot_explains_what_it_cannot_do(cli, demo, monkeypatch, arguments, words):
    monkeypatch.chdir(demo)
    assert words in cli.error("plot", *arguments.split())


def test_names_stay_text_in_tables(ld_stats, ld_result):
    renamed = dict(zip([AWKWARD[1], *ld_result.free[1:]], ld_result.parameters.values()))
    result = msgspec.structs.replace(ld_result, model=AWKWARD[0], parameters=renamed)
    assert all(name in str(x) for name in AWKWARD for x in (result, ld_stats))
    assert result.to_frame()["parameter"][0] == "=1+1"
    for source in (result, ld_stats):
        cells = pd.read_csv(io.StringIO(source.to_tsv()), sep="\t", dtype=str).to_numpy().ravel()
        assert any(x == "'=1+1" or str(x).startswith("'=1+1,") for x in cells)
        assert not any(str(x).startswith("=") for x in cells)
        assert "<b>" not in source._repr_html_()


@pytest.fixture
def chinese_font(tmp_path, monkeypatch):
    """Installs a font with a known name and one letter, whose shape is a black square."""
    pen, font = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font.setupGlyphOrder(names := [".notdef", "north"])
    font.setupCharacterMap({ord("北"): "north"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "north": pen.glyph()})
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Yu Gothic", "styleName": "Regular", "psName": "Square"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "font.ttf")
    fonts = font_manager.fontManager
    monkeypatch.setattr(fonts, "ttflist", [x for x in fonts.ttflist if x.name == "DejaVu Sans"])
    fonts.addfont(tmp_path / "font.ttf")


@pytest.mark.parametrize("format", ["png", "pdf"])
def test_an_installed_font_supplies_the_letters_that_the_usual_one_lacks(
    chinese_font, caplog, format
):
    def titled(name):
        return figures.Figure("", "", lambda axes: axes.set_title(name)).render(format)

    assert titled("A 北") != titled("A  ")
    assert not caplog.records
    titled("南")
    assert "No font here has every letter" in caplog.text


def test_the_band_of_a_history_is_the_intervals_of_its_sizes(demo):
    result = api.load(demo / "ld.json")
    axes = result.plot(matplotlib.figure.Figure().add_subplot(), figure="sizes")
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    for deme, band in zip(result.graph().demes, axes.collections, strict=True):
        size = next(x for x in result.parameters.values() if x.estimate == deme.epochs[0].end_size)
        heights = band.get_paths()[0].vertices[:, 1]
        assert (heights.min(), heights.max()) == pytest.approx((size.lower, size.upper), 0.1)


def test_admixture_is_labelled_with_its_proportion(demo):
    result = api.load(demo / "ld.json")
    pulse = {"sources": ["north"], "dest": "south", "proportions": [0.125], "time": 50}
    admixed = msgspec.structs.replace(result, demes=result.demes | {"pulses": [pulse]})
    assert "12.5% of south\nfrom north" in [x.get_text() for x in drawn(admixed, "history").texts]


def test_residuals_and_f_statistics_name_their_populations(demo, cli):
    assert (
        "DD(north, south)" in api.load(demo / "ld.json").figure("residuals").render("svg").decode()
    )
    shown = cli.json("show", demo / "ld.npz")
    z = shown["f_statistics"]["f2_0_1"] / shown["f_standard_errors"]["f2_0_1"]
    assert shown["f_z_scores"]["f2_0_1"] == pytest.approx(z)
    assert re.search(rf"f2\(north, south\) .* {z:.4g}\n", cli.run("show", demo / "ld.npz").stdout)
