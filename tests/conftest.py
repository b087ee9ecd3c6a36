import os
from pathlib import Path

import pytest
from hypothesis import settings

from sparkcf.config import SparkSettings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)


@pytest.fixture(scope="session")
def spark():
    """The one SparkSession of the test run: local, on loopback, with Delta."""
    from sparkcf.spark.session import start

    session = start(SparkSettings(master="local[2]", memory="3g"))
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets named by SPARKCF_DATA."""
    folder = os.environ.get("SPARKCF_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SPARKCF_DATA does not name a folder of real ratings")
    return Path(folder)
