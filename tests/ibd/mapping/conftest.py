import json

import numpy as np
import pytest
import shapely

from coalscope import ibd

SAMPLES = 25 + 10.0 * np.indices((8, 8)).reshape(2, -1).T
WEST, EAST = shapely.box(0, 0, 60, 120), shapely.box(60, 0, 120, 120)
FENCE = shapely.LineString([(60, -1), (60, 121)])


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Writes a GeoJSON file of (shape, properties) pairs."""

    def to_file(*features):
        path = tmp_path_factory.mktemp("drawn") / "shapes.geojson"
        listed = [
            {"type": "Feature", "properties": own, "geometry": shape.__geo_interface__}
            for shape, own in features
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
        return path

    return to_file


@pytest.fixture(scope="session")
def fenced(drawn):
    """Sigma is 4 km and density 0.3, and a barrier of 200 km runs through the middle."""
    landscape = drawn((WEST | EAST, {"sigma": 4, "density": 0.3}), (FENCE, {"strength": 200}))
    return ibd.simulate(
        landscape=landscape, samples=SAMPLES.repeat(2, 0), spacing=2, seed=1
    ).stats()


@pytest.fixture(scope="session")
def stepped(drawn):
    """In the east, sigma is twice as great."""
    landscape = drawn((WEST, {"sigma": 3, "density": 0.3}), (EAST, {"sigma": 6, "density": 0.3}))
    return ibd.simulate(
        landscape=landscape, samples=SAMPLES.repeat(2, 0), spacing=2, seed=1
    ).stats()
