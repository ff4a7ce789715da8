import pytest
from hypothesis import HealthCheck, settings

from .support import kernels

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(params=["numpy", "kernels"])
def either_engine(request):
    """Run a test on the plain path that small data takes, and again on the compiled, blocked path of large data."""
    if request.param == "numpy":
        yield
    else:
        with kernels():
            yield
