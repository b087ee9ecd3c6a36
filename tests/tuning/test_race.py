"""Choosing on a sample of the users, and dropping what is hopeless."""

import numpy as np
import pytest

import sparkcf
from sparkcf.data import dataset
from sparkcf.models.ease.model import Ease
from sparkcf.models.projection import subspace
from sparkcf.pipeline.gate import judge
from sparkcf.tuning import selection, splits
from sparkcf.tuning.selection import Earlier
from sparkcf.tuning.validation import Validation
from tests.support import local, own, planted, settings

MATRIX = planted(users=1200)


@pytest.fixture
def large(monkeypatch):
    """Makes a small input count as large."""
    for name, value in (("HELD_RATINGS", 300), ("PER_ITEM", 20), ("FEWEST_USERS", 100)):
        monkeypatch.setattr(splits, name, value)


def raced(data, **options):
    return selection.select(data, selection.candidates(data, "auto", settings()), settings(), **options)


def cells(blocks):
    return {(key, item) for block in blocks for key, item in zip(block.spread(block.keys), block.items, strict=True)}


@pytest.mark.parametrize("gathered", [0, 10**6])
def test_a_sample_holds_out_the_same_ratings_and_keeps_its_users_whole(large, monkeypatch, gathered):
    monkeypatch.setattr(dataset, "GATHERED", gathered)
    data = local(MATRIX, 3, threads=2)
    whole, sample = Validation.of(data), Validation.on_sample(data)
    assert sample.past.stats.users == pytest.approx(sample.share * 1200, rel=0.25)
    assert sample.share < 0.3
    assert cells(split.future for split in sample.splits.blocks) == cells(s.future for s in whole.splits.blocks)
    past = cells(sample.past.histories.blocks)
    users = {key for key, _ in past}
    assert past == {cell for cell in cells(whole.past.histories.blocks) if cell[0] in users}


def test_a_sample_keeps_enough_ratings_for_each_item(large, monkeypatch):
    monkeypatch.setattr(splits, "PER_ITEM", 10_000)
    assert Validation.on_sample(local(MATRIX)).share == 1


def test_what_a_race_on_a_sample_keeps_is_as_good_as_what_a_whole_one_does(large):
    test = Validation.of(local(MATRIX), salt=1)
    on_sample, whole = raced(test.past), raced(test.past, whole=True)
    assert on_sample.quality.share < whole.quality.share == 1
    ours, theirs = (chosen.refit(test.past).predictor for chosen in (on_sample, whole))
    assert ours.stats.users == 1200
    assert test.rmse([ours]) == pytest.approx(test.rmse([theirs]), rel=0.01)


def test_ease_solves_a_sample_at_a_smaller_penalty_and_gives_the_whole_inputs(large):
    trial = Validation.on_sample(local(MATRIX))
    tuned = Ease.tune(trial, own(Ease, l2=100.0))
    assert tuned.parameters.l2 == tuned.model.l2 == 100
    wanted = Ease.fit(trial.past, own(Ease, l2=100 * trial.share**0.6))
    np.testing.assert_allclose(tuned.model.weights.toarray(), wanted.weights.toarray(), atol=1e-6)


def test_the_next_night_is_judged_without_the_live_arrays_and_fitted_from_them(large):
    data = local(MATRIX)
    first = raced(data)
    models = first.refit(data)
    second = raced(data, earlier=Earlier(models, np.arange(60)))
    assert second.quality.rmse == first.quality.rmse
    assert second.refit(data).predictor.steps < models.predictor.steps


@pytest.mark.parametrize(("margin", "searched"), [(1.02, False), (10, True)])
def test_projection_goes_past_its_heat_only_if_it_could_win(monkeypatch, margin, searched):
    for name, value in (("WIDE", 10), ("HOPELESS_RMSE", margin), ("HOPELESS_NDCG", 2)):
        monkeypatch.setattr(selection, name, value)
    (trial,) = (trial for trial in raced(local(MATRIX)).trials if trial.model.name == "projection")
    assert len(trial.tuned.curve) == (subspace.FIRST_SEARCH if searched else selection.HEAT_RANK)


def test_a_sample_that_falls_short_of_a_larger_live_trial_is_tried_again_whole(spark, ratings, tmp_path, monkeypatch):
    def night():
        return sparkcf.train(ratings, tmp_path, model="ppca", settings={"tuning.reuse": False}, spark=spark)

    night()
    for name, value in (("HELD_RATINGS", 100), ("PER_ITEM", 1), ("FEWEST_USERS", 1)):
        monkeypatch.setattr(splits, name, value)
    monkeypatch.setattr(judge, "below_live", lambda ours, *_, **__: ["worse"] * (ours.share < 1))
    assert night().metrics.share < 1  # which the next night is compared with, and then there is no second chance
    with pytest.raises(sparkcf.GateError, match="worse"):
        night()
