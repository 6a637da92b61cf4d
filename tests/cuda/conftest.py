import os

import pytest

from gpu import IS_SIMULATED, REFUSAL


def pytest_configure(config):
    config.addinivalue_line("markers", "simulated: reads the simulated GPU's counts")
    config.addinivalue_line("markers", "downloads: needs the network")
    config.addinivalue_line("markers", "without_gpu: is for a machine that has none")

    if os.environ.get("HEADRACE_REQUIRE_GPU") and (REFUSAL or IS_SIMULATED):
        raise pytest.UsageError(f"a real GPU is required: {REFUSAL or 'this one is simulated'}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("without_gpu"):
        if not REFUSAL:
            pytest.skip("there is a GPU")
    elif REFUSAL:
        pytest.skip("there is no GPU")
    elif item.get_closest_marker("simulated") and not IS_SIMULATED:
        pytest.skip("the GPU is real")
