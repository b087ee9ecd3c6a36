import pytest

from sparkcf.config import InputSettings
from sparkcf.inputs import read_ratings


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def read(spark):
    """Read ratings with these input settings; they are released after the test."""
    opened = []

    def read(source, **settings):
        opened.append(read_ratings(spark, str(source), InputSettings(**settings)))
        return opened[-1]

    yield read
    for ratings in opened:
        ratings.release()


@pytest.fixture
def rows(read):
    """The usable rows of a source, as sorted tuples."""
    return lambda source, **settings: sorted(map(tuple, read(source, **settings).rows.collect()))
