import os

import pytest
from hypothesis import HealthCheck, settings

# Two test processes share two cores, and threads that wait for each other would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def model_file(tmp_path):
    """A small model that takes the digits dataset."""
    from networks import as_model, digits_network

    path = tmp_path / "small model.pt"
    path.write_bytes(as_model(digits_network()).to_bytes())
    return path


@pytest.fixture(scope="session")
def digits():
    from evo_export.data import load_dataset

    return load_dataset("digits")


@pytest.fixture(scope="session")
def trained(digits):
    """A float network with mixed kernels that has learnt the digits."""
    from evo_export.train import Recipe, fit
    from networks import chain

    graph = chain((8, 8, 1), [(3, 3)] * 4 + [(1, 5), (5, 1)] * 2, (2, 2), [(1, 3), (3, 1)] * 6, (2, 2), 32, 10)
    return fit(graph, digits, Recipe(12), seed=0).network
