import pytest
from harness import Server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its warm action may read `server.root`."""
    folder = tmp_path_factory.mktemp("server")
    root = folder / "root"
    root.mkdir()
    with Server(folder / "cache", "--source-root", root) as running:
        running.root = root
        yield running
        assert running.process.poll() is None
