import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server whose warm action may read the folder `server.root`."""
    folder = tmp_path_factory.mktemp("server")
    root = folder / "root"
    root.mkdir()
    with Server(folder / "cache", "--source-root", root) as running:
        running.root = root
        yield running
        assert running.process.poll() is None


@pytest.fixture(scope="session")
def big(tmp_path_factory):
    """A Parquet file that is large enough to be cut into segments."""
    path = tmp_path_factory.mktemp("big") / "big.parquet"
    rows = np.arange(6_000_000)
    pq.write_table(pa.table({"id": rows, "twice": 2 * rows}), path, use_dictionary=False)
    return path
