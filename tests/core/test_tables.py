import bz2
import gzip
import lzma
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalscope import InputError
from coalscope.core.tables import reading
from coalscope.genome.chromosomes import read_chromosome_lengths
from coalscope.genome.maps import read_maps
from coalscope.genome.masks import read_bed
from coalscope.genome.samples import read_locations, read_populations

CLEAN = "id\tpop\tlat\tlon\n007\tNA\t41.5\t-3.25\n12\tCzech Republic\t50\t14.5\n"
FORMS = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and gaps": "Samples, 2024\n\n" + CLEAN.replace("\n", "\n\t\t\t\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "invisible characters": CLEAN.replace("NA", "NA\0").replace("007", "\u200b007"),
    "comments": "# from the field book\n#" + CLEAN + "# the end\n",
    "trailing separators": CLEAN.replace("\t", ",").replace("\n", ",,\n"),
    "header repeated": CLEAN.replace("12\t", CLEAN.split("\n")[0] + "\n12\t"),
    "other names and order": "Longitude,note,Sample,LATITUDE,Population\n"
    "-3.25,,007,41.5,NA\n14.5,x,12,50,Czech Republic",
    "decimal commas between tabs": CLEAN.replace("41.5", "41,500").replace(".", ","),
    "code fence": f"```\n{CLEAN}```\n",
    "units": "Sample ID,Population code,Latitude (°N),decimalLongitude\n"
    "007,NA,41.5°,-3.25°\n12,Czech Republic,50°,14.5°\n",
    "a row of units": CLEAN.replace("lon\n", "lon\n\t-\t°N\t(decimal degrees)\n"),
    "a row of dashes": CLEAN.replace("lon\n", "lon\n--\t---\t---\t---\n"),
    "field book": "id;pop;lat;lon\n007;NA;41°30'00\"N;3°15'W\n12;Czech Republic;N 50;14,5 E\n",
    "from R": '"id" "pop" "lat" "lon"\n'
    '"1" "007" "NA" 41.5 -3.25\n"2" "12" "Czech Republic" 50 14.5\n',
    "bars": CLEAN.replace("\t", "|"),
    "bars and spaces": CLEAN.replace("\t", " | "),
}


def assert_clean(samples):
    assert samples.ids == ["007", "12"]
    assert samples.populations == ["NA", "Czech Republic"]
    assert samples.coordinates.tolist() == [[41.5, -3.25], [50, 14.5]]


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_like_the_clean_one(write, form):
    assert_clean(read_locations(write("samples.txt", FORMS[form])))


def test_gzip_workbooks_and_frames_read_like_the_clean_one(write, tmp_path):
    assert_clean(read_locations(write("samples.tsv.gz", gzip.compress(CLEAN.encode()))))
    rows = [["007", "NA", 41.5, -3.25], [12, "Czech Republic", 50, 14.5]]
    frame = pd.DataFrame(rows, columns=["id", "pop", "lat", "lon"])
    assert_clean(read_locations(frame))
    frame.to_excel(tmp_path / "samples.xlsx", index=False, startrow=2)
    assert_clean(read_locations(tmp_path / "samples.xlsx"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("50", "412.3"), r"line 3: latitude 412.3 is outside -90..90"),
        (CLEAN.replace("50", "north"), r"line 3: latitude north is not a number"),
        (CLEAN.replace("50", "14°30'E"), r"line 3: latitude 14°30'E is not a number"),
        (CLEAN.replace("50", "-50 S"), r"line 3: latitude -50 S is not a number"),
        (CLEAN + "Total\tall\t60\t11\n", r"line 4: id Total names a sum"),
        (CLEAN + "x\tCzech republic.\t1\t1\n", r"line 4: .* may be Czech Republic of line 3"),
        (CLEAN.replace("50", "nan"), r"line 3: latitude nan is not a number"),
        (CLEAN.replace("50", ""), r"line 3: no latitude"),
        (CLEAN.replace("50", "50,1"), r"line 3: .* decimals or thousands"),
        (CLEAN.replace("12\t", "007\t"), r"line 3: sample 007 is listed twice"),
        (CLEAN.replace("\t", " "), r"line 3: 5 values where 4"),
        (CLEAN.replace("lon", "lat"), r"no samples with coordinates"),
        (CLEAN.replace("pop", "lat"), r"two columns are named"),
        (CLEAN.replace("NA", '"NA'), r"quotation mark"),
        (CLEAN.encode("utf-16"), r"not UTF-8"),
        ("\n\n", r"empty"),
    ],
)
def test_a_bad_table_gets_its_line_and_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_locations(write("samples.txt", content))


@given(st.text('idxy01.,;\t "#\n-e', max_size=60))
def test_any_text_is_read_or_refused_cleanly(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("id,x_km,y_km\n" + text)
    try:
        samples = read_locations(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert samples.coordinates.shape == (len(samples.ids), 2)


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?"])
def test_a_spreadsheet_error_in_the_first_column_is_not_taken_for_a_comment(write, cell):
    with pytest.raises(InputError, match=r"line 3: .* is not a number"):
        read_locations(write("samples.csv", f"x,y,id\n1,2,a\n{cell},3,b\n# a note\n4,5,c\n"))


def test_a_workbook_is_read_from_its_first_sheet_with_a_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "samples.xlsx") as book:
        pd.DataFrame({"Read me": ["Exported today"]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"id": ["x"], "pop": ["A"]}).to_excel(book, sheet_name="b", index=False)
    assert read_populations(tmp_path / "samples.xlsx").members() == {"A": ["x"]}


@pytest.mark.parametrize("mark", ",. \xa0'")
def test_thousands_are_read_where_they_can_be_nothing_else(write, mark):
    text = "1;1_000_000;2_500_000\n1;3_000_000;3_000_100\n2;0;500\n".replace("_", mark)
    starts, ends = read_bed(write("x.bed", text)).bounds["1"]
    assert (starts.tolist(), ends.tolist()) == ([1e6, 3e6], [2.5e6, 3_000_100])


@pytest.mark.parametrize("first", ["1 a 0.1", "1 a NA 50", "1 a 0.1 50 7"])
def test_a_damaged_first_row_is_not_taken_for_a_title(write, first):
    with pytest.raises(InputError, match="line 2"):
        read_maps([write("x.map", f"Map of 2024\n{first}\n1 b 0.5 100\n1 c 1 200\n1 d 2 300\n")])


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_a_gap_in_a_data_frame_is_not_a_name(kind):
    frame = pd.DataFrame({"id": ["a", "b"], "pop": pd.Series(["A", None], dtype=kind)})
    with pytest.raises(InputError, match="line 3: no population"):
        read_populations(frame)


def test_a_row_of_units_completes_the_headings(write):
    text = "Chr\tPosition\tRate\tMap\n\t[bp]\tcM/Mb\tcM\n1\t5,000\t3\t0\n1\t108,000\t2\t0.5\n"
    found = read_maps([write("x.map", text)]).named["1"]
    assert (found.positions_bp.tolist(), found.length_cm) == ([5000, 108_000], 0.5)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_locations, "id,x_km,y_km\n,m,m\na,1,2\n", "x cannot be given in 'm'"),
        (read_locations, "id,x,y\n,km,(leagues)\na,1,2\n", "y cannot be given in '.leagues"),
        (read_locations, "id,lat,lon\n,°S,°E\na,1,2\n", "latitude cannot be given in '°S'"),
        (read_chromosome_lengths, "chrom,length\n,Mb\n1,248\n", "length cannot be given in 'Mb'"),
        (read_chromosome_lengths, "chrom,length\n,M\n1,2.8\n", "length cannot be given in 'M'"),
        (read_bed, "chrom,start,end\n-,kb,kb\n1,2,8\n", "start cannot be given in 'kb'"),
    ],
)
def test_other_units_are_not_passed_over(write, read, text, message):
    with pytest.raises(InputError, match=f"line 2: {message}"):
        read(write("x.csv", text))


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compression_is_known_from_the_content_and_a_cut_file_is_refused(write, library):
    content = library.compress(CLEAN.encode())
    assert_clean(read_locations(write("samples", content)))
    with pytest.raises(InputError, match="cut short or damaged"):
        read_locations(write("samples", content[:-9]))


@pytest.mark.parametrize("fewest", [1, 10**6])
@given(st.lists(st.sampled_from(["a,1", "b,2", "", ",", "# c", '"d\ne",3', "id,x"]), max_size=30))
def test_ranges_of_lines_hold_each_row_once(tmp_path_factory, fewest, rows):
    path = tmp_path_factory.getbasetemp() / "ranges.csv"
    path.write_text("\n".join(["id,x", *["f,0"] * 100, *rows, ""]))

    def rows_in(lines):
        with reading.Sheet(path) as sheet:
            tables = sheet.chunks(sheet.header({"id": ["id"], "x": ["x"]}, {"id"}), lines)
            return [row for x in tables for row in zip(x.lines, x.text("id"), x.numbers("x"))]

    with reading.Sheet(path) as sheet:
        whole = sheet.read(sheet.header({"id": ["id"], "x": ["x"]}, {"id"}))
    with patch.multiple(reading, FEWEST_FOR_ARROW=fewest, _BLOCK=3):
        found = [row for first in range(0, 170, 17) for row in rows_in(range(first, first + 17))]
    assert found == [*zip(whole.lines, whole.text("id"), whole.numbers("x"))]


@given(
    st.sampled_from("\t, "),
    st.lists(
        st.lists(st.sampled_from(["a", "a ", " a", "", " ", "id", " id", "x"]), max_size=3),
        max_size=3,
    ),
)
def test_a_row_reads_the_same_wherever_it_is_and_whatever_parses_it(
    tmp_path_factory, separator, rows
):
    path = tmp_path_factory.getbasetemp() / "padded.txt"

    def cells(before, after, fewest):
        lines = [["id", "x"], *[["f", "f"]] * before, *rows, *[["f", "f"]] * after]
        path.write_text("".join(separator.join(x) + "\n" for x in lines))
        limits = {"FEWEST_FOR_ARROW": fewest, "_CHUNK": fewest}
        with patch.multiple(reading, **limits), reading.Sheet(path) as sheet:
            tables = sheet.chunks(sheet.header({"id": ["id"], "x": ["x"]}, {"id"}))
            try:
                found = [x for t in tables for x in t.mapped("{}/{}".format, "id", "x")]
            except InputError:
                return None
        return [x for x in found if x != "f/f"]

    assert cells(100, 0, 1) == cells(100, 0, 10**6) == cells(10, 90, 10**6)


def test_the_row_names_that_r_writes_may_be_the_ids(write):
    path = write("x", '"id" "pop"\n"a" "a" "A"\n"b" "b" "B"\n')
    assert read_populations(path).members() == {"A": ["a"], "B": ["b"]}


def test_bars_within_names_are_no_separator(write):
    found = read_bed(write("x", "gi|12|ref| 0 10\ngi|13|ref| 5 9\n"))
    assert [*found.bounds] == ["gi|12|ref|", "gi|13|ref|"]


def test_a_long_preamble_is_passed_over_with_its_lines_counted(write):
    with reading.Sheet(write("x", "##contig\n" * 2000 + "#id\tx\na\t1\n"), preamble="##") as sheet:
        assert sheet.read(sheet.header({"id": ["id"]}, {"id"})).lines == [2002]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_chromosome_lengths, "chrom\tLength (Mb)\n1\t180\n", r"line 1: .*'Length \(Mb\)'"),
        (read_chromosome_lengths, "chrom Length (M)\n1 1.8\n2 1.6\n", r"'Length \(M\)' is in a"),
        (read_bed, "#chrom\tstart_kb\tend_kb\n1\t10\t2000\n", "'start_kb' is in a unit"),
        (read_bed, "1\t10.000\t20.000\n", "line 1: start 10.000 has a point"),
        (lambda x: read_maps([x]), "chr,id,Morgans,bp\n1,a,0,1\n1,b,12,90000000\n", "'Morgans'"),
        (lambda x: read_maps([x]), "chr,pos,cM\n1,0,0\n1,90000,60\n", "may be in kb or Mb"),
    ],
)
def test_numbers_in_another_unit_are_not_taken_as_they_stand(write, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write("x.txt", text))


@pytest.mark.parametrize("title", ["Regions of a few kb", "name from to"])
def test_a_title_may_mention_a_unit(write, title):
    assert read_bed(write("x.bed", f"{title}\n1 10 20\n")).bounds["1"][1].tolist() == [20]


def test_blanks_may_divide_a_heading_from_its_unit(write):
    text = "chr Position (bp) Map (cM)\n1 0 0\n1 5000000 3\n"
    assert read_maps([write("x.map", text)]).named["1"].length_cm == 3


def test_a_dense_map_in_named_bases_may_list_linkage_groups(write):
    text = "marker,Linkage group,cM,bp\na,1,0,1\nb,1,30,200\nc,2,35,300\nd,2,45,500\n"
    found = read_maps([write("x.csv", text)]).named
    assert {name: x.length_cm for name, x in found.items()} == {"1": 30, "2": 10}
