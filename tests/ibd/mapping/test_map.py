"""`ibd map`, from segments to its answers and its files."""

import json

import numpy as np
import pytest
import shapely

from coalscope import InputError, api, ibd
from tests.ibd.mapping.conftest import EAST, FENCE, SAMPLES, WEST

QUICK = {"demes": 60, "habitat": [0, 120, 0, 120]}


@pytest.fixture(scope="module")
def sides(stepped, drawn):
    regions = drawn((WEST.buffer(-10), {"name": "<west>"}), (EAST.buffer(-10), {"name": "east"}))
    return ibd.map(stepped, regions=regions, periods=True, **QUICK)


def holds(estimate, truth):
    return estimate.lower <= truth <= estimate.upper


def test_a_barrier_that_was_not_drawn_is_a_line_of_low_sigma(fenced):
    found = ibd.map(fenced, **QUICK)
    x, sigma = np.array([(cell.x, cell.sigma) for cell in found.cells]).T
    assert found.uneven_p_value < 1e-6
    assert abs(x[sigma.argmin()] - 60) < found.spacing_km and sigma.min() < 2.5
    assert np.median(sigma[abs(x - 60) > 20]) == pytest.approx(4, rel=0.15)


def test_a_drawn_barrier_is_measured_and_a_false_one_is_not_claimed(fenced, drawn):
    across = shapely.LineString([(-1, 60), (121, 60)])
    lines = drawn((FENCE, {"name": "true"}), (across, {"name": "false"}))
    true, false = ibd.map(fenced, barrier=lines, **QUICK).barriers
    assert holds(true.strength, 200) and true.strength.lower > 50 and true.p_value < 1e-4
    assert false.strength.lower == 0 and false.strength.upper < 50


def test_an_even_fit_says_that_the_landscape_is_uneven_and_covers_its_average(fenced):
    found = ibd.fit(fenced, habitat=QUICK["habitat"])
    assert any("landscape is uneven" in x and "ibd map" in x for x in found.doubts())
    assert holds(found.parameters["sigma"], 4)


def test_regions_get_their_own_values_and_a_contrast(sides):
    west, east = sides.regions
    assert (west.sigma.estimate, east.sigma.estimate) == pytest.approx((3, 6), rel=0.2)
    (contrast,) = sides.contrasts
    assert holds(contrast.sigma_ratio, 0.5) and contrast.sigma_p_value < 1e-4
    assert holds(contrast.density_ratio, 1)


def test_a_step_in_density_is_not_put_down_to_another_rule_of_migration(drawn):
    land = drawn((WEST, {"sigma": 4, "density": 0.2}), (EAST, {"sigma": 4, "density": 0.6}))
    cells = []
    for seed in 1, 2, 3:  # the cells of one map err together
        made = ibd.simulate(landscape=land, samples=SAMPLES.repeat(2, 0), spacing=3, seed=seed)
        found = ibd.map(made.stats(), **QUICK)
        assert found.pull == 0  # as the simulator's is
        assert holds(found.averages["sigma"], 4)
        cells += [(c.x, c.density, c.density_lower, c.density_upper) for c in found.cells]
        assert holds(found.averages["density"], 0.12**0.5)
    x, *ends = np.transpose(cells)
    errors, low, high = np.log(ends / np.where(x < 60, 0.2, 0.6))[:, abs(x - 60) > 20]
    assert np.mean((low < 0) & (high > 0)) > 0.9
    assert np.median(high - low) < 2 * 3.92 * errors.std()  # not twice as wide as is needed


def test_a_landscape_that_never_changed_has_one_pattern_in_both_periods(sides):
    assert sides.periods["recent"].age < sides.age < sides.periods["older"].age
    assert sides.change_p_value > 0.01


def test_an_even_landscape_is_not_rejected_and_a_gap_in_the_samples_is_unknown(drawn):
    land = drawn((shapely.box(0, 0, 200, 120), {"sigma": 3, "density": 0.5}))
    samples = SAMPLES + [[80, 0]] * (SAMPLES[:, :1] > 60)
    found = ibd.map(ibd.simulate(landscape=land, samples=samples, seed=1).stats(), demes=60)
    assert not found.is_uneven and "may be noise" in found.doubts()[-1]
    assert found.unknown_cells and all(65 < x.x < 135 for x in found.unknown_cells)
    assert all(x.sigma_lower < 3 < x.sigma_upper for x in found.cells)


def test_a_river_is_mapped_along_its_course(drawn):
    design = {"habitat": "line", "samples": 60, "seed": 1, "width": 1000}
    stats = ibd.simulate(values={"sigma": 5, "density": 5}, **design).stats()
    river = drawn((shapely.LineString([(0, 0), (1000, 0)]), {}))
    found = ibd.map(stats, habitat=river, demes=30)
    assert (found.dimensions, found.per_area) == (1, "per km")
    assert found.averages["sigma"].estimate == pytest.approx(5, rel=0.15)


def test_a_map_is_saved_drawn_exported_and_simulated_from(sides, cli, tmp_path):
    sides.save(path := tmp_path / "map.json")
    assert api.load(path).cells == sides.cells
    cells = cli.json("show", path)["cells"]
    assert {"x", "y", "sigma", "density", "sigma_lower", "density_upper"} <= cells[0].keys()
    sides.save_geojson(tmp_path / "cells.geojson")
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    assert [x["properties"]["sigma"] for x in features[: len(cells)]] == [x["sigma"] for x in cells]
    cli.run("report", path, "-o", tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text()
    assert "The landscape is uneven" in page and "&lt;west&gt;" in page and "<west>" not in page
    again = ibd.simulate(landscape=path, seed=2)
    assert len(again.coordinates) == 2 * len(SAMPLES)
    assert len(again.stats().length_cm) == pytest.approx(
        int(sides.data.split()[0].replace(",", "")), 0.3
    )


def test_shapes_in_other_coordinates_are_refused(fenced, drawn):
    far = drawn((shapely.LineString([(900, 0), (900, 50)]), {}))
    with pytest.raises(InputError, match="does not pass among the samples"):
        ibd.map(fenced, barrier=far, **QUICK)


def test_a_map_warns_of_a_small_neighbourhood_as_a_fit_does():
    made = ibd.simulate(values={"sigma": 5, "density": 0.03}, samples=36, spacing=7, seed=1)
    found = ibd.map(made.stats(), demes=20, habitat="plane")
    assert any("neighbourhood size is under 15" in x for x in found.warnings)
