from pathlib import Path

import coalscope


def test_no_folder_of_the_source_holds_over_15_files():
    for package in Path(coalscope.__file__).parent.rglob("__init__.py"):
        files = [x.name for x in package.parent.iterdir() if x.is_file()]
        assert len(files) <= 15, package.parent
