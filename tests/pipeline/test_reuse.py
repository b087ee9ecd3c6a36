import numpy as np
import pytest

import sparkcf
from sparkcf.models.blend import model as blend
from sparkcf.pipeline import reuse
from sparkcf.pipeline.gate import judge
from sparkcf.tuning import selection
from sparkcf.tuning.selection import Earlier
from tests import timed
from tests.support import local, named, planted, settings, write_csv


def tried(data, earlier=None):
    return selection.select(data, selection.candidates(data, "auto", settings()), settings(), earlier=earlier)


def test_carried_arrays_follow_their_items_and_do_not_flatter_the_held_out_error():
    matrix = planted(users=600)
    yesterday, today = local(matrix[:550, 5:]), local(matrix)
    models = tried(yesterday).refit(yesterday)
    fresh, resumed = tried(today), tried(today, Earlier(models, np.r_[[-1] * 5, :55]))
    assert [trial.model.name for trial in resumed.trials] == list({models.ranker.name: 0, "ppca": 0})
    assert resumed.predictor.model.steps < fresh.predictor.model.steps
    assert resumed.quality.rmse == pytest.approx(fresh.quality.rmse, rel=0.02)

    rated = ~np.isnan(matrix)
    matrix[rated] = np.random.default_rng(0).permutation(matrix[rated])
    assert tried(local(matrix), Earlier(models, np.r_[[-1] * 5, :55])).quality.error_ratio > 0.99


def test_a_large_blend_keeps_its_rankers_and_is_judged_with_those_that_never_saw_the_last_window(monkeypatch):
    rows, model = timed.usual()
    data, earlier = (
        timed.dataset(rows, catalogue=timed.details()),
        Earlier(selection.Models(model, None), np.arange(timed.ITEMS)),
    )
    small = tried(data, earlier)
    assert small.refit(data).ranker.rankers is not model.rankers
    monkeypatch.setattr(blend, "MANY_RETURNING", 0)
    large = tried(data, earlier)
    assert large.refit(data).ranker.rankers is model.rankers
    assert large.quality == small.quality


@pytest.mark.slow
def test_a_run_reuses_until_there_is_a_reason_to_choose_afresh(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(reuse, "CHOOSE_EVERY", 2)
    some, more = (write_csv(tmp_path / f"{users}.csv", named(planted()[:users])) for users in (150, 240))

    def reused(source, **values):
        record = sparkcf.train(source, tmp_path / "store", model="ppca", settings=values, spark=spark)
        return record.choice.reused

    assert [reused(some), reused(some), reused(some), reused(more)] == [0, 1, 0, 0]
    assert reused(more, tuning={"reuse": False}) == 0
    sparkcf.forget(["u000"], tmp_path / "store", spark=spark)
    assert [reused(more), reused(more, seed=1)] == [0, 0]


def test_a_run_that_the_gate_doubts_chooses_afresh_before_it_gives_up(spark, ratings, tmp_path, monkeypatch):
    sparkcf.train(ratings, tmp_path, model="ease", spark=spark)
    verdicts = iter([["worse"], []])
    monkeypatch.setattr(judge, "below_live", lambda *_, **__: next(verdicts))
    record = sparkcf.train(ratings, tmp_path, model="ease", spark=spark)
    assert (record.status, record.choice.reused) == ("published", 0)
