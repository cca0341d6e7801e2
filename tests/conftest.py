import signal

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A job that a shell starts in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The folders and files of `make quick`.
QUICK = (
    "tests/additive/test_defaults",
    "tests/additive/test_features_against_r",
    "tests/additive/test_reading",
    "tests/additive/test_results",
    "tests/additive/test_serial",
    "tests/basis",
    "tests/data",
    "tests/frequentist",
    "tests/learning/test_inference",
    "tests/learning/test_robust",
    "tests/many/test_forms",
    "tests/single/test_curve",
    "tests/single/test_derived",
    "tests/single/test_diagnosis",
    "tests/single/test_loo",
    "tests/solvers",
    "tests/test_against_r",
    "tests/test_bad_input",
)


def pytest_itemcollected(item):
    if item.nodeid.startswith(QUICK):
        item.add_marker("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
