import numpy as np
import pandas as pd
import pytest

from coalscope import InputError, api, ibd
from coalscope.core.tables import reading
from tests.helpers import DATA, landscape_arguments

FOLDER = DATA / "ibd_landscape"
SAMPLES = pd.read_csv(FOLDER / "samples.tsv", sep="\t", dtype={"id": str})
GENOME = {str(i): cm for i, cm in enumerate([180, 160, 150, 140, 120, 110, 100, 90, 80, 70], 1)}
COLUMNS = ["id1", "hap1", "id2", "hap2", "chrom", "start", "end", "length_cm"]
SEGMENTS = pd.read_csv(FOLDER / "segments.ibd.gz", sep="\t", names=COLUMNS, dtype={0: str, 2: str})


def estimates(segments=SEGMENTS, samples=SAMPLES, chromosomes=GENOME, ploidy=2, **options):
    stats = ibd.stats(segments, samples=samples, chromosomes=chromosomes, ploidy=ploidy)
    found = ibd.fit(stats, model="constant", errors="none", **options).parameters
    return found["sigma"].estimate, found["density"].estimate


@pytest.mark.parametrize("model", ["constant", "power"])
def test_the_landscapes_truth_is_recovered(cli, tmp_path, model):
    cli.run("ibd", "stats", *landscape_arguments(), "-o", tmp_path / "s.npz")
    found = cli.json("ibd", "fit", tmp_path / "s.npz", "--model", model)
    sigma, density = found["parameters"]["sigma"], found["parameters"]["density"]
    assert sigma["estimate"] == pytest.approx(5, 0.03) and sigma["lower"] < 5 < sigma["upper"]
    assert (
        density["estimate"] == pytest.approx(0.3, 0.06)
        and density["lower"] < 0.3 < density["upper"]
    )
    assert found["converged"] and not any(found["left_out"][x] for x in ("samples", "regions"))


@pytest.mark.parametrize("method", ["godambe", "jackknife", "bootstrap", "profile"])
def test_on_an_even_landscape_all_intervals_are_of_one_size(method):
    stats = ibd.stats(SEGMENTS, samples=SAMPLES, chromosomes=GENOME)
    found, fisher = (
        ibd.fit(stats, model="constant", intervals=x, replicates=200).parameters["sigma"]
        for x in (method, "fisher")
    )
    assert 0.9 < (found.upper - found.lower) / (fisher.upper - fisher.lower) < 2


def test_segments_by_population_fit_like_segments_by_sample():
    places = SAMPLES.assign(x=SAMPLES.x // 20 * 20, y=SAMPLES.y // 20 * 20)
    places["population"] = places.x.astype(str) + "/" + places.y.astype(str)
    names = dict(zip(places.id, places.population))
    pooled = {
        "pop1": SEGMENTS.id1.map(names),
        "pop2": SEGMENTS.id2.map(names),
        "cM": SEGMENTS.length_cm,
    }
    assert estimates(pd.DataFrame(pooled), places) == pytest.approx(
        estimates(samples=places, screen=False), 1e-5
    )


def test_units_of_distance_and_ploidy_scale_the_estimates():
    sigma, density = estimates()
    wide = SAMPLES.assign(x_km=1024 * SAMPLES.x, y_km=1024 * SAMPLES.y)
    assert estimates(samples=wide) == pytest.approx((1024 * sigma, density / 1024**2), 1e-4)


def test_haploids_who_share_as_much_as_diploids_live_at_a_quarter_of_the_density():
    silent = [SAMPLES.assign(id=SAMPLES.id + f"-{i}") for i in range(30)]
    sparse = {"samples": pd.concat([SAMPLES, *silent]), "screen": False, "habitat": "plane"}
    sigma, density = estimates(**sparse)  # so high that lineages hardly ever meet twice
    assert estimates(ploidy=1, **sparse) == pytest.approx((sigma, density / 4), 2e-4)


def test_degrees_across_the_date_line_give_the_same_fit():
    degrees = {"id": SAMPLES.id, "lat": SAMPLES.y / 111.195, "lon": SAMPLES.x / 111.195 % 360 - 180}
    assert estimates(samples=pd.DataFrame(degrees)) == pytest.approx(estimates(), 1e-3)


def test_a_chromosome_that_was_never_searched_does_not_change_the_fit(caplog):
    assert estimates(chromosomes=GENOME | {"X": 180}) == pytest.approx(estimates(), 1e-6)
    assert "never searched: x." in caplog.text


def test_pairs_closer_than_sigma_are_left_out():
    twins = SAMPLES.assign(id="t" + SAMPLES.id, x=SAMPLES.x + 0.01)
    copies = [
        SEGMENTS.assign(id1=a + SEGMENTS.id1, id2=b + SEGMENTS.id2)
        for a in ("", "t")
        for b in ("", "t")
    ]
    close = pd.DataFrame({"id1": SAMPLES.id, "id2": twins.id, "chrom": "1", "length_cm": 15.0})
    both = (
        pd.concat([*copies, *[close] * 30]).dropna(axis=1),
        pd.concat([SAMPLES, twins]).rename(columns={"x": "x_km", "y": "y_km"}),
    )
    assert estimates(*both, screen=False) == pytest.approx(estimates(), 1e-3)
    assert estimates(*both, screen=False, min_distance=0) != pytest.approx(estimates(), 0.05)


def test_a_map_gives_the_chromosomes_lengths(write):
    rows = "".join(f"chr{c} . {x} {x * 10**6}\n" for c, cm in GENOME.items() for x in (5, 5 + cm))
    assert ibd.stats(SEGMENTS, samples=SAMPLES, map=write("x.map", rows)).chromosomes_cm == GENOME


def partial_map(write):
    """It leaves out 20 Mb at each end of every chromosome."""
    rows = (f"{c} . {x} {x * 10**6}\n" for c, cm in GENOME.items() for x in (20, cm - 20))
    return write("part.map", "".join(rows))


@pytest.mark.parametrize("chromosomes", [None, GENOME])
@pytest.mark.parametrize("shortest_cm", [4, 6])
def test_segments_past_the_maps_ends_do_not_inflate_the_sharing(
    write, caplog, chromosomes, shortest_cm
):
    called = SEGMENTS[SEGMENTS.length_cm >= shortest_cm]
    stats = ibd.stats(called, samples=SAMPLES, chromosomes=chromosomes, map=partial_map(write))
    found = ibd.fit(stats, model="constant", screen=False).values
    assert (found["sigma"], found["density"]) == pytest.approx(estimates(called), 0.04)
    assert "past the map's ends" in caplog.text


def test_a_partial_map_masks_the_same_in_parts_as_in_one_run(write, tmp_path):
    options = {"samples": FOLDER / "samples.tsv", "map": partial_map(write)}
    paths = [tmp_path / "1.npz", tmp_path / "2.npz"]
    for i, path in enumerate(paths, 1):
        ibd.stats(FOLDER / "segments.ibd.gz", part=(i, 2), **options).save(path)
    assert api.merge(paths).summary() == ibd.stats(FOLDER / "segments.ibd.gz", **options).summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chromosomes": {c: 0.85 * cm for c, cm in GENOME.items()}}, "but its length is given as"),
        ({"chromosomes": GENOME | {"10": 45}}, r"chromosome 10 span (6[5-9]|70) cM"),
        ({"chromosomes": GENOME | {"10": 45}, "rate": 1e-8}, r"chromosome 10 span (6[5-9]|70) cM"),
        ({"chromosomes": {c: 2 * cm for c, cm in GENOME.items()}, "rate": 2e-8}, "2 times as long"),
        ({"chromosomes": GENOME, "rate": 5e-9}, "0.5 times as long"),
    ],
)
def test_a_genome_that_the_segments_contradict_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ibd.stats(SEGMENTS, samples=SAMPLES, **options)


@pytest.mark.parametrize("count", [60, 200, 1000])
@pytest.mark.parametrize("has_map", [False, True])
def test_hotspots_and_a_centromere_contradict_nothing(count, has_map):
    rng, bp = np.random.default_rng(count), np.linspace(0, 1e8, 2001)
    rates = rng.gamma(0.25, 1, 2000) * rng.gamma(2, 1, 40).repeat(50) + 1e-6
    rates[900:1100] = 1e-6
    cm = 120 * np.cumulative_sum(rates / rates.sum(), include_initial=True)
    first = rng.uniform(0, 116, count)
    spans = np.minimum([first, first + 4 / np.sqrt(rng.random(count))], 120)
    start, end = np.interp(spans, cm, bp).round()
    columns = {"chrom": 1, "start": start, "end": end, "cM": spans[1] - spans[0]}
    segments = pd.DataFrame({"id1": "001", "id2": "002", **columns})
    own = pd.DataFrame({"chrom": 1, "position": bp, "cM": cm}) if has_map else None
    assert len(ibd.stats(segments, samples=SAMPLES, chromosomes={1: 120}, map=own).ends) == count


def test_lengths_from_a_slightly_different_map_are_taken():
    shorter = {c: 0.96 * cm for c, cm in GENOME.items()}
    assert estimates(chromosomes=shorter) == pytest.approx(estimates(), 0.05)


@pytest.mark.parametrize("unknown", ["", "NA"])
def test_samples_without_coordinates_are_left_out_with_their_segments(unknown, caplog):
    gone = SAMPLES.id[[0, 70]]
    blank = SAMPLES.astype(str)
    blank.loc[gone.index, ["x", "y"]] = unknown
    rest = SEGMENTS[~SEGMENTS.id1.isin(gone) & ~SEGMENTS.id2.isin(gone)]
    assert estimates(samples=blank) == pytest.approx(estimates(rest, SAMPLES.drop(gone.index)))
    assert f"without coordinates: {', '.join(gone)}" in caplog.text
    with pytest.raises(InputError, match="list it there with empty coordinates"):
        estimates(samples=SAMPLES.drop(gone.index))


@pytest.mark.parametrize(
    ("east", "north", "names"), [(150, -17, "xy"), (-3, 54, "xy"), (31, 31, "XY")]
)
def test_degrees_headed_x_and_y_are_not_taken_for_kilometres(east, north, names):
    columns = SAMPLES.id, east + SAMPLES.x / 111.2, north + SAMPLES.y / 111.2
    with pytest.raises(InputError, match="may be degrees"):
        estimates(samples=pd.DataFrame(dict(zip(["id", *names], columns))))
    in_km = estimates(samples=pd.DataFrame(dict(zip(["catalogNumber", "x_km", "y_km"], columns))))
    assert in_km[0] == pytest.approx(estimates()[0] / 111.2, 0.01)


def test_a_data_frame_read_without_a_header_has_no_row_of_labels():
    assert estimates(SEGMENTS.set_axis(range(8), axis=1)) == estimates()


def test_with_too_few_places_there_is_no_default_interval():
    places = SAMPLES.assign(x_km=SAMPLES.x // 60 * 60, y_km=SAMPLES.y // 60 * 60)
    found = ibd.fit(ibd.stats(SEGMENTS, samples=places, chromosomes=GENOME), model="constant")
    assert found.parameters["sigma"].lower is None
    assert "the samples come from 4" in found.warnings[-1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("001 002 1 5\n1 002 1 5", "line 3: sample 1 1 is not in the sample table"),
        ("001 002 chr99 5", "line 2: chromosome chr99 has no length"),
        ("001 002 1 5000000", "longer than any chromosome"),
        ("001 002 1 0.05", "Check that lengths are in cM"),
        ("001 002 1", "line 2: no length"),
    ],
)
def test_bad_segments_are_refused(write, rows, message):
    with pytest.raises(InputError, match=message):
        ibd.stats(
            write("x.txt", f"id1 id2 chrom cM\n{rows}\n"), samples=SAMPLES, chromosomes=GENOME
        )


@pytest.mark.parametrize(
    "row",
    [
        *(f"001,002,1,{x}" for x in ("5.", "05.10", "5e0", " 5", "5.123456789012345678", "+5")),
        *(f"001,002,1,{x}" for x in ("", ".", "5.1.2", "-5", "nan", "5,6", '"5,5"')),
        *("id1,id2,chrom,cM", ",,,", "", "001,002,1", " 001 ,002,chr1,5", "é,002,1,5", "001,,1,5"),
    ],
)
def test_arrow_gives_the_same_segments_or_the_same_message(write, monkeypatch, row):
    rows = SEGMENTS[["id1", "id2", "chrom", "length_cm"]][:400].to_csv(header=False, index=False)
    path = write("x.csv", f"id1,id2,chrom,cM\n{rows}{row}\n{rows}")

    def outcome():
        try:
            return ibd.stats(path, samples=SAMPLES, chromosomes=GENOME).to_frame().to_csv()
        except InputError as error:
            return str(error)

    wanted = outcome()
    monkeypatch.setattr(reading, "FEWEST_FOR_ARROW", 1)
    assert outcome() == wanted


def test_a_lod_score_is_not_taken_for_a_length(write):
    scores = SEGMENTS.assign(length_cm=30 - SEGMENTS.length_cm.clip(0, 25))
    path = write("beagle.ibd", scores.to_csv(sep="\t", header=False, index=False))
    with pytest.raises(InputError, match="LOD"):
        ibd.stats(path, samples=SAMPLES, chromosomes=GENOME)


@pytest.fixture(scope="module")
def popres(cli, outside, tmp_path_factory):
    folder, path = outside / "popres", tmp_path_factory.mktemp("popres") / "stats.npz"
    tables = ["--samples", folder / "samples.tsv", "--chromosomes", folder / "chromosomes.tsv"]
    cli.run("ibd", "stats", folder / "segments.tsv.gz", *tables, "-o", path)
    assert cli.json("show", path).items() >= {"samples": 125, "segments": 1824}.items()
    return path


@pytest.mark.parametrize("index", range(9))
def test_popres_gives_the_known_fits_with_intervals_twice_fishers(cli, outside, popres, index):
    row = pd.read_csv(outside / "popres" / "fits.tsv", sep="\t").iloc[index]
    default, fisher = (
        cli.json("ibd", "fit", popres, *row.options.split(), "--intervals", method)["parameters"]
        for method in ("auto", "fisher")
    )
    assert [p["estimate"] for p in default.values()] == pytest.approx([*row[[*default]]], 0.01)
    widths = [p["sigma"]["upper"] - p["sigma"]["lower"] for p in (default, fisher)]
    assert widths[0] > 2 * widths[1]
