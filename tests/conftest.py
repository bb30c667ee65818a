import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from coalscope.cli import main
from coalscope.core import parallel

_UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, max_examples=30, database=None, **_UNTIMED)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """The folder of other people's data, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared/data")
    return folder


class Cli:
    def run(self, *arguments, status=0):
        result = CliRunner().invoke(main, [str(x) for x in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def error(self, *arguments):
        """The one message that bad input must give."""
        result = self.run(*arguments, status=1)
        assert result.stdout == ""
        assert result.stderr.count("Error:") == 1
        return result.stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture
def write(tmp_path):
    def to_file(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return to_file


@pytest.fixture
def eager(monkeypatch):
    """Workers start however little work there is."""
    monkeypatch.setitem(parallel.local.START_SECONDS, "process", 0)


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a Dask scheduler with two workers."""
    from tests.clusters import cluster

    with cluster(tmp_path_factory.mktemp("dask"), workers=2) as (address, _):
        yield address


@pytest.fixture(scope="session")
def demo_run(cli, tmp_path_factory):
    """The folder that `coalscope demo` wrote, and what it printed."""
    folder = tmp_path_factory.mktemp("a demo")
    return folder, cli.run("demo", "-o", folder).stdout


@pytest.fixture(scope="module")
def demo(demo_run, tmp_path_factory):
    """A copy of that folder, which a module may write into."""
    return shutil.copytree(demo_run[0], tmp_path_factory.mktemp("demo"), dirs_exist_ok=True)
