import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from coalscope import InputError, ibd
from coalscope.genome.samples import read_locations
from coalscope.ibd.calling.breaks import Breaks
from coalscope.ibd.calling.error_model import Broken
from coalscope.ibd.fitting import geography, preparation, rates
from coalscope.ibd.fitting.habitats import drawings, outlines
from coalscope.ibd.models import habitats, polygons, rivers, theory
from coalscope.ibd.results.pooled import SampleGrid
from tests.reference import ibd as slow

TRUTH = {"sigma": 4.0, "density": 0.5, "beta": 0.0}
ON_LINE = TRUTH | {"density": 10.0}
SMALL = {"samples": 64, "chromosomes_cm": [150] * 6, "seed": 1}
ENDS = np.transpose(np.triu_indices(8, 1))


def assert_holds(result, truth):
    for name, found in result.parameters.items():
        assert found.lower < truth[name] < found.upper, name


def in_rectangle(km, size, variance):
    squares = np.square(slow.all_distances(km, False))
    plane = np.exp(-squares / 4 / variance) / (4 * np.pi * variance)
    return np.array([slow.reflected(*km[x], size, variance) for x in ENDS]) / plane


@given(st.floats(0.01, 60), st.floats(50, 5000))
def test_a_rectangle_of_any_width_matches_the_long_cosine_series(width, variance):
    size = np.array([40, width])
    km = np.random.default_rng(1).random((8, 2)) * size
    box = habitats.Box(km=km, edges=np.column_stack([0 * size, size]))
    found = box.gains(ENDS, np.array([variance]))[0]
    assert found == pytest.approx(in_rectangle(km, size, variance), 1e-3)


def test_a_rectangle_drawn_as_a_polygon_has_the_rectangles_gains():
    size = np.array([40.0, 30])
    km = np.random.default_rng(1).random((8, 2)) * size
    found = polygons.Polygon(km=km, shape=shapely.box(0, 0, *size)).gains(
        ENDS, np.array([150, 900])
    )
    assert found == pytest.approx(np.array([in_rectangle(km, size, x) for x in (150, 900)]), 0.05)


@pytest.mark.parametrize("variance", [5.0, 100, 3000])
def test_lineages_meet_both_ways_round_a_loop(variance):
    loop = habitats.Loop(km=np.array([[2.0], [47]]), length_km=50)
    wanted = np.exp((25 - (5 + 50 * np.arange(-20, 21)) ** 2) / 4 / variance).sum()
    assert loop.gains(ENDS[:1], np.array([variance])).item() == pytest.approx(wanted, 1e-3)
    assert geography.pairs_along(loop, np.arange(2)).distances_km == pytest.approx([5])


@pytest.mark.parametrize(("habitat", "selfing"), [("plane", 0), ("line", 0.8)])
def test_expected_with_ages_matches_quadrature_over_the_ancestors_age(habitat, selfing):
    history, f = ibd.Epochs(sigma=3, densities=[4, 1], times=[50]), selfing / (2 - selfing)

    def longer(age):
        meioses, spread = (2 * age - 40) * (1 - f), 2 * np.pi * 9 * (2 * age - 40)
        meet = np.exp(-np.pi * 225 / spread) / spread ** (1 if habitat == "plane" else 0.5)
        segments = (1 + 0.96 * meioses) * np.exp(-0.04 * meioses)
        return meet * (1 + f) / 2 / (4 if age < 50 else 1) * segments

    where = {"distances": [15], "length_edges_cm": [4, np.inf], "chromosomes_cm": [100]}
    found = ibd.expected(history, ages=[10, 30], habitat=habitat, selfing=selfing, **where)
    assert found.item() == pytest.approx(quad(longer, 30, 3000, points=[50, 200])[0], 1e-6)


@pytest.fixture(scope="module")
def dated():
    return ibd.simulate(values=TRUTH, ages=[0, 10, 25, 60], **SMALL)


@pytest.mark.parametrize("most", [10**6, 1500])
def test_rows_of_mixed_ages_expect_what_their_pairs_do(dated, monkeypatch, most):
    monkeypatch.setattr(geography, "_MOST_DATED", most)
    stats, history = dated.stats(), ibd.Epochs(sigma=4, densities=[4, 1], times=[40])
    data = preparation.prepare(
        stats, screen=False, directional=False, habitat=None, ages=stats.ages
    )
    lengths = rates.Lengths(data.edges_cm, data.genome, 1, None, 0.015, panel=0.4)
    found = rates.Sharing(data.geography, lengths, lambda: history).at({}).rates.sum(axis=1)
    ends = np.transpose(np.triu_indices(64, 1))
    distances, ages = np.array(slow.all_distances(stats.coordinates, False)), stats.ages[ends]
    where = {"length_edges_cm": [4, 20], "chromosomes_cm": stats.lengths_cm}
    wanted = sum(
        ibd.expected(history, distances=distances[(ages == x).all(axis=1)], ages=x, **where).sum()
        for x in np.unique(ages, axis=0)
    )
    close = 0.005 if most > len(ends) else 0.08
    assert data.geography.pairs.sum(axis=0) @ found == pytest.approx(wanted, close)


@pytest.mark.parametrize(("dimensions", "density"), [(2, 0.15), (1, 4.0)])
def test_the_share_of_first_meetings_matches_a_recursion_over_generations(dimensions, density):
    t = np.arange(1.0, 600)
    every, again = (
        np.exp(-(km**2) / 64 / t) / (64 * np.pi * t) ** (dimensions / 2) / 2 / density
        for km in (20, 0)
    )
    first = every.copy()
    for i in range(1, len(t)):
        first[i] -= first[:i] @ again[:i][::-1]
    edges, genome = np.array([4.0, 6, 20]), theory.Genome.whole([150])
    segments = theory.segments(t, edges, genome)

    pair = replace(geography.pairs_of(np.array([[0.0, 0], [20, 0]]), False), dimensions=dimensions)
    sharing = rates.Sharing(pair, rates.Lengths(edges, genome, 1, None, 0.015), ibd.PowerLaw)
    (found,) = sharing.meeting_once({"sigma": 4, "density": density}).first_meetings
    assert 1 - found == pytest.approx(1 - first @ segments / (every @ segments), 0.05)


def test_the_pieces_of_close_kin_are_a_sum_over_whole_generations():
    history, caller = ibd.PowerLaw(sigma=4, density=0.1, beta=-0.5), Broken(Breaks(0.2, 0, 1), 4)
    edges, genome, t = np.array([4.0, 6, 20]), theory.Genome.whole([150]), np.arange(1.0, 600)
    chance = theory.coalescence(np.array([36.0]), history.variance_at(t), history.density_at(t))
    pair = geography.pairs_of(np.array([[0.0, 0], [6, 0]]), False)
    lengths = rates.Lengths(edges, genome, 1, caller, 0.015, summed=6)
    found = rates.Sharing(pair, lengths, lambda: history).at({}).rates
    assert found == pytest.approx(chance @ caller.called(t, edges, genome), 0.002)


def test_ages_in_years_give_the_truth_and_need_a_generation_time(dated):
    tables = {name[:-4]: pd.DataFrame(x.columns) for name, x in dated.tables().items()}
    tables["samples"]["Age (years)"] = 25 * (tables["samples"].pop("age_generations") + 100)
    with pytest.raises(InputError, match="--generation-time"):
        ibd.fit(ibd.stats(**tables))
    found = ibd.fit(ibd.stats(**tables), generation_time=25)
    assert_holds(found, TRUTH)
    assert found.values == pytest.approx(ibd.fit(ibd.stats(**tables, generation_time=25)).values)
    assert found.diagnosis.setting.sample_ages == (100, 160)
    seen, due = sum(found.pooled.totals(found.history_at(np.array(found.pooled.times))).values())
    assert seen == pytest.approx(due, 0.01)


@pytest.mark.parametrize("name", ["age", "Date mean in BP", "sampleAge", "collection_year"])
def test_a_column_like_an_age_is_never_ignored(name):
    table = pd.DataFrame({"id": ["a", "b"], "x_km": [1, 2], "y_km": [1, 2], "coverage": [1, 2]})
    assert read_locations(table.assign(**{name: 1900})).ages is None
    with pytest.raises(InputError, match=f"'{name}' may hold the samples' ages"):
        read_locations(table.assign(**{name: [1900, 2000]}))


def around(centre, tmp_path):
    """Samples on a square of 60 km, and a function that reads a habitat in degrees for them."""
    flat = drawings.Projection(centre)
    degrees = flat.from_km(np.indices((4, 4)).reshape(2, -1).T * 20.0 - 30)
    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
    stats = SimpleNamespace(coordinates=degrees[:, ::-1], geographic=True, ids=range(16))

    def read(shape):
        if not isinstance(shape, list):
            (path := tmp_path / "land.geojson").write_text(shapely.to_geojson(shape))
        return outlines.outline_of(stats, shape if isinstance(shape, list) else str(path), False)

    return drawings.Projection.of(stats), read


def test_a_habitat_is_whole_across_the_date_line_however_it_is_written(tmp_path):
    _, read = around((179.9, -17), tmp_path)
    due = read(shapely.box(179, -18, 181, -16)).drawn
    cut = shapely.box(179, -18, 180, -16) | shapely.box(-180, -18, -179, -16)
    for habitat in cut, shapely.box(179, -18, -179, -16), [179, -179, -18, -16]:
        found = read(habitat).drawn
        assert found.geom_type == "Polygon" and (found ^ due).area < 0.002 * due.area
    river = shapely.MultiLineString([[(179, -17), (180, -17)], [(-180, -17), (-179, -17)]])
    path = tmp_path / "river.geojson"
    path.write_text(shapely.to_geojson(river))
    (drawn,) = drawings.read(path, drawings.Projection((179.9, -17)))
    assert shapely.line_merge(shapely.multilinestrings(drawn.parts)).geom_type == "LineString"


@pytest.mark.parametrize("side", [1, -1])
def test_a_habitat_round_a_pole_has_no_wall_and_its_cells_are_not_torn(tmp_path, side):
    projection, read = around((30, side * 89.9), tmp_path)
    south, north = sorted([side * 89.0, side * 90.0])
    for habitat in shapely.box(-180, south, 180, north), [-180, 180, south, north]:
        found = read(habitat)
        assert isinstance(found.habitat, polygons.Polygon)
        assert found.drawn.exterior.length == pytest.approx(2 * np.pi * 111.2, 0.01)
    assert read([-180, 180, -90, 90]).drawn is None
    lows = np.indices((4, 4)).reshape(2, -1) * 30.0 - 65
    cells = projection.shapes_from_km(shapely.box(*lows, *lows + 30))
    assert shapely.is_valid(cells).all()
    assert shapely.area(cells).sum() == pytest.approx(shapely.union_all(cells).area, 0.02)
    samples = np.column_stack([side * np.linspace(85, 86, 20), np.linspace(0, 40, 20)])
    dots = SampleGrid.of(samples, True).centres()
    assert len(np.unique(dots[1].round(6))) > 10


def test_a_river_stops_until_it_is_named_and_its_bends_do_not_matter(tmp_path):
    made = ibd.simulate(values=ON_LINE, habitat="line", **SMALL)
    with pytest.raises(InputError, match="--habitat line"):
        ibd.fit(made.stats())
    found = ibd.fit(made.stats(), habitat="line")
    assert_holds(found, ON_LINE)
    assert "km²" not in str(found)
    narrow = ibd.fit(made.stats(), habitat=[-1e4, 1e4, 1.3, 1.8])
    assert narrow.values["sigma"] == pytest.approx(found.values["sigma"], 0.01)
    assert narrow.values["density"] == pytest.approx(2 * found.values["density"], 0.02)

    corners = [[0, 0], [400, 0], [400, 20], [0, 20]]
    bent = shapely.line_interpolate_point(shapely.LineString(corners), made.coordinates[:, 0])
    stats = made.stats()
    stats.coordinates[:] = shapely.get_coordinates(bent)
    (path := tmp_path / "river.geojson").write_text(
        json.dumps({"type": "Feature", "geometry": {"type": "LineString", "coordinates": corners}})
    )
    assert ibd.fit(stats, habitat=path).values == pytest.approx(found.values, 0.01, 0.01)


def test_a_fork_reflects_a_third_and_passes_two_thirds_to_each_branch():
    lines = shapely.linestrings([[[-90, 0], [90, 0]], [[0, 0.05], [0, 90]]])
    km = np.array([[-3.0, 0], [-5, 0], [0, 4]])
    network = rivers.Network(km=km, shape=rivers.joined(lines, 0.1))
    variances = np.array([20.0, 60])  # wide enough to hide the pieces of 0.3 km
    same = 1 - np.exp(-(8**2 - 2**2) / 4 / variances) / 3
    other = 2 / 3 * np.exp(-(7**2 - 5**2) / 4 / variances)
    found = network.gains(np.array([[0, 1], [0, 2]]), variances)
    assert found == pytest.approx(np.column_stack([same, other]), 0.03)


def test_a_winding_network_gives_the_truth_and_a_gap_in_it_is_refused(tmp_path):
    stats = ibd.simulate(values=ON_LINE, habitat="line", **SMALL).stats()
    course = shapely.LineString([[0, 0], [400, 0], [400, 20], [0, 20]])
    bent = shapely.line_interpolate_point(course, stats.coordinates[:, 0])
    stats.coordinates[:] = shapely.get_coordinates(bent)
    whole = course | shapely.LineString([[5, 0], [5, -9]])
    (path := tmp_path / "rivers.geojson").write_text(shapely.to_geojson(whole))
    assert_holds(found := ibd.fit(stats, habitat=path), ON_LINE)
    assert found.diagnosis.setting.habitat == "network"
    path.write_text(shapely.to_geojson(whole - shapely.box(399, 9, 401, 11)))
    with pytest.raises(InputError, match="does not connect"):
        ibd.fit(stats, habitat=path)


def test_islands_in_degrees_that_share_nothing_are_fitted_together(tmp_path):
    made = [
        ibd.simulate(values=TRUTH, width=64, spacing=2, edges="reflecting", **SMALL | {"seed": i})
        for i in (1, 2)
    ]
    east = len(made[0].coordinates) * np.array([2, 2, 0, 0, 0])
    stats = replace(
        made[0],
        coordinates=np.vstack([made[0].coordinates, made[1].coordinates + np.array([66, 0])]),
        segments=np.vstack([made[0].segments, made[1].segments + east]),
    ).stats()
    stats = msgspec.structs.replace(
        stats, coordinates=stats.coordinates[:, ::-1] / 111.2, geographic=True
    )
    islands = shapely.box(0, 0, 64, 64) | shapely.box(66, 0, 130, 64)
    lake = shapely.box(31, 31, 32.5, 32.5)
    degrees = shapely.transform(islands - lake, lambda x: x / 111.2)
    (path := tmp_path / "islands.geojson").write_text(shapely.to_geojson(degrees))
    assert_holds(ibd.fit(stats, model="constant", habitat=path), TRUTH)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,x,y", "not valid GeoJSON"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}', "closed"),
        ('{"type": "Point", "coordinates": [1, 2]}', "no line or polygon"),
        ('{"type": "LineString", "coordinates": [[1, 2], [3, 4]]}', "from the line"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}', "outside"),
        (
            '{"type": "MultiLineString", "coordinates": [[[0, 0], [1, 0]], [[2, 0], [3, 0]]]}',
            "from the lines",
        ),
    ],
)
def test_a_file_that_does_not_fit_the_samples_is_refused(dated, tmp_path, text, cause):
    (path := tmp_path / "habitat.geojson").write_text(text)
    with pytest.raises(InputError, match=cause):
        ibd.fit(dated.stats(), habitat=path)


def test_an_unmentioned_coast_is_found_and_open_land_has_none(dated):
    stats = ibd.simulate(values=TRUTH, width=64, spacing=2, edges="reflecting", **SMALL).stats()
    found = ibd.fit(stats, model="constant")
    assert_holds(found, TRUTH)
    assert len(found.diagnosis.setting.edges) == 4 and "--habitat" in " ".join(found.warnings)
    assert ibd.fit(stats, model="constant", habitat="plane").values["density"] < 0.35
    assert ibd.fit(dated.stats()).values == ibd.fit(dated.stats(), habitat="plane").values


def test_selfing_is_recovered():
    truth = TRUTH | {"density": 2.0}
    stats = ibd.simulate(values=truth, selfing=0.6, generations=300, **SMALL).stats()
    assert_holds(ibd.fit(stats, model="constant", selfing=0.6), truth)
    assert ibd.fit(stats, model="constant").values["sigma"] > 4.6


def test_intervals_allow_for_a_small_box_whose_edges_the_data_leave_in_doubt():
    """An endless plane would take it for growth, and double the density."""
    inland = 4 * np.random.default_rng([7019, 3]).uniform(2.5, 7.5, (144, 2))
    box = {"samples": inland, "width": 40, "spacing": 2, "edges": "reflecting", "seed": 7019}
    found = ibd.fit(ibd.simulate(values={"sigma": 4, "density": 0.5}, **box).stats(), jobs=1)
    assert not found.diagnosis.setting.edges and found.values["density"] > 0.9
    assert found.parameters["density"].lower < 0.5


def test_a_feature_without_a_shape_is_passed_over(write):
    shapes = None, shapely.box(0, 0, 2, 3).__geo_interface__
    features = [{"type": "Feature", "properties": None, "geometry": x} for x in shapes]
    path = write("x.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    (found,) = drawings.read(path, drawings.Projection(None))
    assert drawings.area(found.parts).area == 6
