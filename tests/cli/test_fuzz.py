import pytest
from hypothesis import given

from tests import fuzzing


@pytest.mark.parametrize("name", fuzzing.FILES)
def test_the_undamaged_file_is_read(tmp_path, name):
    assert fuzzing.attempt(tmp_path, name, [])


@pytest.mark.parametrize("name", fuzzing.FILES)
@given(changes=fuzzing.edits)
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path_factory, name, changes):
    fuzzing.attempt(tmp_path_factory.getbasetemp(), name, changes)
