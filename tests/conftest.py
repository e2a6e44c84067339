import gc
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # parallel test workers would starve each other's BLAS threads


def pytest_collection_finish():
    """Spare the garbage collector the libraries and the collected tests, which live to the end."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache folder, and off the network."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXACTTENSOR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("EXACTTENSOR_MNIST_MIRROR", tmp_path_factory.mktemp("empty").as_uri())
        yield
