"""Files as people save them, each with what `sparkcf inspect` has to say about it."""

import json
from pathlib import Path

import pytest

from sparkcf.config import load_settings
from sparkcf.errors import SparkcfError
from sparkcf.pipeline.inspection import inspect

FILES = Path(__file__).with_name("files")
EXPECTED = json.loads((FILES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_inspect_gives_the_expected_result(spark, name):
    entry = EXPECTED[name]
    settings = load_settings(None, entry.get("set", []))
    if "error_names" in entry:
        with pytest.raises(SparkcfError, match=entry["error_names"]) as caught:
            inspect(spark, str(FILES / name), settings)
        assert caught.value.status == 2
    else:
        result = inspect(spark, str(FILES / name), settings)
        assert {key: result[key] for key in entry["result"]} == pytest.approx(entry["result"], abs=1e-6)


def test_latin_1_names_stay_apart_once_the_encoding_is_given(spark):
    result = inspect(spark, str(FILES / "latin-1.csv"), load_settings(None, ["input.encoding=latin-1"]))
    assert (result["ratings"], result["users"]) == (30, 10)
