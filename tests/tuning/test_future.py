"""Choosing on the future: what a cut may see, and inputs whose times or catalogue are awkward."""

import numpy as np
import pandas as pd
import pytest

from sparkcf.data.timeline import DAY
from sparkcf.models.blend.model import Blend
from sparkcf.ranking.lists import recommend
from sparkcf.tuning import selection
from sparkcf.tuning.metrics import list_measures
from sparkcf.tuning.splits import HeldOut
from sparkcf.tuning.validation import WINDOWS, Validation
from tests import timed
from tests.support import settings
from tests.timed import AISLES, ITEMS, START, USERS, aisle_of

ROWS = timed.events()


def arrays(model):
    own = model.signals
    return [own.indptr, own.columns, own.weights, own.item_features, own.content.leads.toarray(), model.stats.trend]


def assert_same(first, second):
    for mine, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def scrambled(rows, later):
    """With other items and types in the `later` rows, some of them returns of what the user had before."""
    rng = np.random.default_rng(0)
    changed = rows.assign(item=rng.integers(ITEMS, size=len(rows)), event=rng.choice(list(timed.TYPES), len(rows)))
    changed.loc[changed["event"] == "return", "item"] = rows.groupby("user")["item"].transform("first")
    return pd.concat([rows[~later], changed[later]])


@pytest.mark.parametrize("window", range(WINDOWS))
@pytest.mark.parametrize("order", ["time", "position"])
def test_no_event_after_a_cut_reaches_the_signals_of_that_cut(order, window):
    def signals(rows):
        last = Validation.ahead(timed.dataset(rows, catalogue=timed.details(), order=order))
        assert last.kind == {"time": "time", "position": "last"}[order]
        return [arrays(Blend.fit(trial.past, None)) for trial in (last, *last.earlier())]

    if order == "time":
        later = ROWS["time"] > timed.dataset(ROWS).timeline.cuts[window]
    else:
        later = ROWS.groupby("user").cumcount(ascending=False) <= window
    first, second = signals(ROWS), signals(scrambled(ROWS, later))
    assert_same(first[window], second[window])
    assert not window or not np.array_equal(first[window - 1][3], second[window - 1][3])


@pytest.mark.slow
def test_the_ranker_that_is_judged_has_not_seen_the_window_that_judges_it():
    later = ROWS["time"] > timed.dataset(ROWS).timeline.cuts[0]
    first, second = (Blend.tune(Validation.ahead(timed.dataset(rows)), None) for rows in (ROWS, scrambled(ROWS, later)))
    assert_same(*([own.model.rankers.new.weights, own.model.rankers.repeats.weights] for own in (first, second)))
    assert not np.array_equal(first.parameters.new.weights, second.parameters.new.weights)


def test_row_order_and_block_count_change_no_list():
    other = timed.trained(timed.dataset(ROWS.sample(frac=1, random_state=0), 7, timed.details()))
    first, second = (recommend(model, timed.request(ROWS), 10) for model in (timed.usual()[1], other))
    np.testing.assert_allclose(first.scores, second.scores, atol=0.01)
    assert np.mean(first.items == second.items) > 0.99


def test_auto_chooses_blend_and_its_figure_is_a_forecast():
    rows = timed.events(users=1500)  # some 500 come back in a window, so each figure is good to a few percent
    later = rows["time"] > rows["time"].quantile(0.94)
    data, values = timed.dataset(rows[~later]), settings()
    chosen = selection.select(data, selection.candidates(data, "auto", values), values)
    model, quality = chosen.refit(data).ranker, chosen.quality
    assert (model.name, quality.split) == ("blend", "time")
    assert quality.ndcg > 3 * quality.popular_ndcg

    back = rows["user"].isin(rows["user"][later]) & rows["user"].isin(rows["user"][~later])
    held = HeldOut.of(timed.request(rows[back & ~later]), timed.histories(rows[back & later]), model.stats)
    held = held.users(held.returning)
    came = list_measures(recommend(model, held.request, 10), held.relevant, 10)[0].mean()
    assert quality.ndcg == pytest.approx(came, rel=0.2)


def test_where_few_users_come_back_their_last_events_are_held_out():
    visits = ROWS.assign(time=START + ROWS["user"] * DAY + ROWS.groupby("user").cumcount())
    assert Validation.ahead(timed.dataset(visits)).kind == "last"
    assert Validation.ahead(timed.dataset(ROWS[["user", "item"]])) is None


def with_robot(rows):
    rng, size = np.random.default_rng(0), 100_000
    times = rng.integers(rows["time"].min(), rows["time"].max(), size)
    robot = {"user": USERS, "item": rng.choice(rows["item"].unique(), size), "event": "view", "time": times}
    return pd.concat([rows, pd.DataFrame(robot)])


def with_sale(rows):
    """In the last hour, many strangers come for one item."""
    times = rows["time"].max() + 6 * np.arange(600)
    return pd.concat([rows, pd.DataFrame({"user": USERS + np.arange(600), "item": 5, "event": "view", "time": times})])


def squeezed(days):
    return START + (ROWS["time"] - START) * days / timed.DAYS


EANS = np.random.default_rng(0).permutation(ITEMS)
AWKWARD = {
    "one instant": lambda: (ROWS.assign(time=START), None),
    "two days": lambda: (ROWS.assign(time=squeezed(2)), None),
    "two dates": lambda: (ROWS.assign(time=squeezed(2) // DAY * DAY), None),
    "an event in 2099": lambda: (pd.concat([ROWS, ROWS[:1].assign(time=4_080_000_000)]), None),
    "half without times": lambda: (ROWS.assign(time=ROWS["time"].where(ROWS.index % 2 == 0, -np.inf)), None),
    "a busy last hour": lambda: (with_sale(ROWS), None),
    "a user with 100,000 events": lambda: (with_robot(ROWS), None),
    "an empty column": lambda: (ROWS, timed.details(colour=[None] * ITEMS)),
    "distinct columns": lambda: (ROWS, timed.details(code=[f"c{n}" for n in EANS], ean=[str(n) for n in EANS])),
}
SLOW = ("two dates", "half without times", "a busy last hour")


@pytest.mark.parametrize("case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in AWKWARD])
def test_awkward_inputs_give_sensible_lists(case):
    rows, catalogue = AWKWARD[case]()
    model = timed.trained(timed.dataset(rows, catalogue=catalogue), "auto")
    lists = recommend(model, timed.request(rows), 10, explain=True)
    items = lists.items[:USERS]
    assert np.isfinite(lists.scores[:USERS]).all()
    assert np.mean(aisle_of(items) == np.arange(USERS)[:, None] % AISLES) > 0.85
    if case not in ("one instant", "two dates", "half without times"):  # which cannot say that an item stopped
        assert model.name == "blend"
        assert np.mean((items[:, :5] % timed.SHELF == timed.STOPPED).any(1)) < 0.05


@pytest.mark.parametrize("size", [1, pytest.param(30, marks=pytest.mark.slow)])
def test_a_handful_of_events_still_trains(size):
    for name in ("auto", "blend"):
        model = timed.trained(timed.dataset(ROWS[:size], catalogue=timed.details()), name)
        lists = recommend(model, timed.request(ROWS[:size]), 3, repeats="include", explain=True)
        assert np.isfinite(lists.scores[:, 0]).all()
