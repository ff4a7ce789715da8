from contextlib import nullcontext
from itertools import groupby
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from logitkit.engine.kernels import tiers

from .support import kernels

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


tiers.mode = "never"  # No test depends on how much work came before it.


@pytest.fixture(params=["never", "always"], ids=["numpy", "kernels"])
def either_tier(request):
    """Run a test on NumPy alone, and again with the kernels."""
    with patch.object(tiers, "mode", request.param):
        yield request.param


@pytest.fixture(params=["small", "blocks"])
def either_engine(request, either_tier):
    """In each tier, run a test on the route that small data takes, and again on the blocks of large data."""
    with kernels(mode=either_tier) if request.param == "blocks" else nullcontext():
        yield


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="Run one in so many of each file's tests.")


def pytest_collection_modifyitems(config, items):
    by_file = groupby(items, lambda item: item.path)
    items[:] = [item for _, own in by_file for item in [*own][:: config.getoption("one_in")]]
