import pytest

from coalscope import InputError
from coalscope.genome.samples import read_locations, read_populations


@pytest.mark.parametrize(
    "text",
    [
        "a A\nb B\n",
        "Our samples\t\n\t\na\tA\nb\tB\n",
        "Our samples\na\tA\nb\tB\n",
        "a\tA \n\nb\t\tB\n",
    ],
)
def test_two_bare_columns_are_id_and_population(write, text):
    assert read_populations(write("pops.txt", text)).members() == {"A": ["a"], "B": ["b"]}


@pytest.mark.parametrize("blank", "\t ")
def test_a_stacks_popmap_may_have_groups(write, blank):
    path = write("popmap", "a A north\nb A north\nc B north\n".replace(" ", blank))
    assert read_populations(path).members() == {"A": ["a", "b"], "B": ["c"]}


@pytest.mark.parametrize(
    "text",
    [
        "a a A\nb b A\n",
        "a North Sea\nb North Cape\n",
        "id site sex\na A F\nb A F\n",
        "Ind,Site\na,A\nb,B\n",
        "id\n",
        "a A\nb\nc\nd\n",
    ],
)
def test_other_tables_are_not_taken_for_a_popmap(write, text):
    with pytest.raises(InputError, match="Name two columns id and population"):
        read_populations(write("popmap", text))


@pytest.mark.parametrize("header", ["", "Sample\n"])
def test_a_list_of_names_is_one_population(write, header):
    assert read_populations(write("keep.txt", f"{header}a\nb\n")).members() == {"all": ["a", "b"]}


def test_populations_before_their_samples_are_named_as_the_cause(write):
    with pytest.raises(InputError, match="Add the header `population id`"):
        read_populations(write("keep.txt", "A a\nA b\nA c\n"))


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("id,X,Y\na,8.4,50.0\nb,10.4,52.0", "degrees"),
        ("id,x,y\na,8,50\nb,10,52", "degrees"),
        ("id,X,Y,dist_to_coast_km\na,8.43,50.01,3\nb,9.42,51.18,3", "degrees"),
        ("id,x,y\na,34.74,37.01\nb,36.74,39.18", "degrees"),
        ("id,x,y\na,-1.2,-0.5\nb,1.3,0.7", "degrees"),
        ("id,x,y\na,-25.1,135.2\nb,-27.3,140.7", "degrees"),
        ("id,x,y\na,-70.5,-45.2\nb,20.3,65.7", "degrees"),
        ("id,easting,northing\na,8.4,50.0\nb,10.4,52.0", "degrees"),
        ("id,x,y\na,498900,5398901\nb,499100,5399098", "metres"),
        ("id,easting,northing\na,498.9,5398.9\nb,499.1,5399.1", "kilometres"),
    ],
)
def test_coordinates_that_could_be_in_another_unit_stop(write, text, unit):
    with pytest.raises(InputError, match=f"may be {unit}"):
        read_locations(write("samples.csv", text))


@pytest.mark.parametrize(
    ("header", "per_km"),
    [
        ("x_m,y_m", 1000),
        ("Easting,Northing", 1000),
        ("X (m),Y (m)", 1000),
        ("x,y\n,metres,metres", 1000),
        ("Easting (km),Northing (km)", 1),
        ("x_km,y_km", 1),
        ("x,y", 1),
    ],
)
def test_metres_and_kilometres_give_the_same_places(write, header, per_km):
    text = f"id,{header}\na,{498.5 * per_km},{5398.25 * per_km}\n"
    found = read_locations(write("samples.csv", text))
    assert (found.coordinates.tolist(), found.geographic) == ([[498.5, 5398.25]], False)
