"""A store of each released format, with the answers that it gave when it was written. Its ratings are synthetic."""

import json
import shutil
from pathlib import Path

import pytest

import sparkcf
from sparkcf.store import models, reader
from sparkcf.store.tables import Store
from tests.support import table


@pytest.fixture(params=[1, 2], ids="format-{}".format)
def old(request, tmp_path):
    """A folder with `store`, which keeps a run of each model under that model's name, `ratings.csv` and the answers."""
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    return tmp_path


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


def check_answers(model, folder):
    answers = answers_in(folder)
    expected = answers["runs"][model.run_id]
    found = model.recommend(answers["history"], 3)
    assert [item for item, _ in found] == [item for item, _ in expected["recommend"]]
    assert dict(found) == pytest.approx(dict(expected["recommend"]), abs=1e-5)
    if expected["predict"]:
        assert model.predict(answers["history"], answers["asked"]) == pytest.approx(expected["predict"], abs=1e-6)


def test_the_live_run_gives_the_answers_that_it_gave(old):
    model = sparkcf.load(old / "store")
    assert model.run_id == "ppca"
    check_answers(model, old)


@pytest.mark.parametrize("old", [2], indirect=True)
def test_its_rules_and_its_catalogue_still_hold(old):
    """i14 was withdrawn, and the user `gone` forgotten."""
    model = sparkcf.load(old / "store")
    assert {item for item, _ in model.recommend(["i01"], 15, where={"shelf": "s2"})} == {"i02", "i05", "i08", "i11"}
    assert model.recommend(user="gone").source == "fallback"
    assert model.recommend(user="u000").source == "model"


def test_every_kept_run_opens_on_spark(spark, old):
    store = Store(spark, str(old / "store"))
    kept = reader.require_live(store).kept
    assert sorted(run.run_id for run in kept) == sorted(answers_in(old)["runs"])
    for run in kept:
        stored, users = models.load(store, run)
        saved = stored.saved
        assert (saved.models.ranker.name, len(saved.catalogue), users.count()) == (run.run_id, 15, 60)


@pytest.mark.slow
def test_it_rolls_back_to_every_kept_run_and_takes_a_new_one(cli, old):
    store = old / "store"
    for name in sorted(answers_in(old)["runs"].keys() - {"ppca"}):
        cli("rollback", name, "--store", store)
        check_answers(sparkcf.load(store), old)
        lists = table(store, "recommendations")
        assert {row["run_id"] for row in lists} == {name}
        assert "i00" not in {row["item"] for row in lists}
    cli("run", old / "ratings.csv", "--store", store, "--model", "projection", "--run-id", "new", "--force")
    assert {row["run_id"] for row in table(store, "recommendations")} == {sparkcf.load(store).run_id} == {"new"}
