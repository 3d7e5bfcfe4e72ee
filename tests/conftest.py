import os
from pathlib import Path

import pytest

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
NO_REAL_DATA = "the public data sets are not in ../shared/data"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(NO_REAL_DATA)
    return REAL_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With RAIL_GIS_NO_SKIPS set, fail each skipped test, except for a clone without the public data."""
    report = yield
    if report.skipped and os.environ.get("RAIL_GIS_NO_SKIPS") and NO_REAL_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"A skip is a failure here: {report.longrepr}"
    return report
