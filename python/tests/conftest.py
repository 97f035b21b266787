import os
import tempfile

import numpy as np
import pytest

import flightsrv

LAUNCHER_PREFIXES = ("RANK", "WORLD_SIZE", "HOROVOD_", "OMPI_", "MV2_", "PMI_", "SLURM_")


def pytest_configure(config):
    config.addinivalue_line("markers", "frameworks: needs PyTorch, TensorFlow, JAX or Hugging Face, unlike its file")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory, no_real_account):
    """One cache, and so one embedded server, serves the tests that do not name another."""
    # A reader that is still alive may renew its hold, and so write to the folder, while that is deleted.
    folder = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
    with pytest.MonkeyPatch.context() as patch, folder as runtime:
        for name in list(os.environ):
            if name.startswith(LAUNCHER_PREFIXES):
                patch.delenv(name)
        patch.setenv("FLIGHTSRV_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FLIGHTSRV_RUNTIME_DIR", runtime)
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        patch.setenv("KERAS_BACKEND", "tensorflow")
        yield


@pytest.fixture(scope="session")
def numbers(environment):
    """103 rows, each of whose columns follows from its id."""
    ids = np.arange(103)
    return flightsrv.make_converter(
        {
            "id": ids,
            "x": np.repeat(ids, 6).reshape(-1, 2, 3).astype(np.float32),
            "tokens": [np.full(i % 5, i, np.int32) for i in ids],
        }
    )
