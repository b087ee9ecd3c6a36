"""Accuracy floors on public data: default settings, trained on the training file only."""

import numpy as np
import pandas as pd
import pytest

import sparkcf
from tests.shop import DAY, corruptions, timed_set, until
from tests.support import table

COLUMNS = ["user", "item", "rating", "time"]


def predicted(cli, store, file):
    cli("predict", file, "--store", store)
    test = (
        pd.read_parquet(file)
        if file.suffix == ".parquet"
        else pd.read_csv(file, sep="\t", names=COLUMNS, dtype={"user": str, "item": str})
    )
    both = test.merge(pd.DataFrame(table(store, "predictions")), "left", ["user", "item"])
    return (both["prediction"] - both["rating"]).to_numpy(), both["stddev"].to_numpy()


def past_and_wanted(folder, repeats):
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    relevant = test[test["quantity"] > 0] if "quantity" in test else test
    if repeats == "exclude":
        pairs = [pd.MultiIndex.from_frame(rows[["user", "item"]]) for rows in (relevant, train)]
        relevant = relevant[~pairs[0].isin(pairs[1])]
    return train, relevant


def ndcg(store, train, relevant):
    relevant = relevant.loc[relevant["user"].isin(train["user"]), ["user", "item"]].drop_duplicates()
    hits = pd.DataFrame(table(store, "recommendations")).merge(relevant, on=["user", "item"])
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = relevant.groupby("user").size().map(lambda count: (1 / np.log2(np.arange(min(count, 10)) + 2)).sum())
    return (gains / ideal).fillna(0).mean()


@pytest.mark.parametrize(
    ("name", "repeats", "described", "least"),
    [
        pytest.param("online-retail", "exclude", False, 0.113, marks=pytest.mark.slow),
        pytest.param("online-retail", "include", False, 0.385, marks=pytest.mark.drill),
        pytest.param("complete-journey", "include", False, 0.360, marks=pytest.mark.drill),
        pytest.param("amazon-beauty", "exclude", False, 0.058, marks=pytest.mark.drill),
        pytest.param("amazon-beauty", "exclude", True, 0.062, marks=pytest.mark.slow),
        pytest.param("deskdrop", "exclude", False, 0.012, marks=pytest.mark.drill),
        pytest.param("ml-1m-order", "exclude", False, 0.176, marks=pytest.mark.drill),
    ],
)
def test_lists_for_tomorrow_reach_their_floors(cli, real_data, tmp_path, name, repeats, described, least):
    folder = real_data / name
    options = ["--store", tmp_path, "--set", f"lists.repeats={repeats}"]
    run = cli("train", folder / "train.parquet", *options, *["--items", folder / "items.parquet"] * described)
    cli("recommend", *options)

    train, relevant = past_and_wanted(folder, repeats)
    found, forecast = ndcg(tmp_path, train, relevant), run["metrics"]["ndcg"]
    print(f"\n{name}, {repeats}: {found:.4f} by {run['ranker']}, forecast {forecast:.4f}, {run['timings']}")
    assert found >= least
    assert name == "deskdrop" or found / 1.5 <= forecast <= found * 1.5


@pytest.mark.parametrize(
    ("name", "rmse", "liked_from", "least_ndcg"),
    [
        pytest.param("ml-1m", 0.828, 4, 0.293, marks=pytest.mark.slow),
        pytest.param("book-crossing", 1.63, 8, 0.033, marks=pytest.mark.drill),
    ],
)
def test_the_default_model_reaches_its_floors(cli, real_data, tmp_path, name, rmse, liked_from, least_ndcg):
    train, test = (real_data / name / f"{part}.parquet" for part in ("train", "test"))
    assert cli("train", train, "--store", tmp_path)["predictor"] == "ppca"
    errors, stddev = predicted(cli, tmp_path, test)
    assert np.sqrt(np.mean(errors**2)) <= rmse
    assert 0.87 <= np.mean(np.abs(errors) <= 1.6449 * stddev) <= 0.94
    cli("recommend", "--store", tmp_path)
    liked = pd.read_parquet(test).query(f"rating >= {liked_from}")
    assert ndcg(tmp_path, pd.read_parquet(train), liked) >= least_ndcg


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "power", "most"),
    [
        (["--model", "ppca"], 2, 0.895),
        (["--model", "neighbours"], 1, 0.745),
        (["--model", "neighbours", "--set", "neighbours.rank=4", "--set", "neighbours.fill=item_mean"], 1, 0.76),
    ],
    ids=["ppca RMSE", "neighbours MAE", "the paper's neighbours MAE"],
)
def test_errors_on_u1(cli, real_data, tmp_path, options, power, most):
    cli("train", real_data / "ml-100k" / "u1.base", "--store", tmp_path, *options)
    errors = predicted(cli, tmp_path, real_data / "ml-100k" / "u1.test")[0]
    assert np.mean(np.abs(errors) ** power) ** (1 / power) <= most


@pytest.mark.drill
@pytest.mark.parametrize("window", [None, 90], ids=["young and growing", "90-day window"])
@pytest.mark.parametrize("name", ["ml-100k", "online-retail", "complete-journey", "amazon-beauty", "deskdrop"])
def test_ten_successive_days_pass_the_gate_and_corruptions_do_not(cli, real_data, tmp_path, name, window):
    rows = timed_set(real_data, name)
    days = (rows["time"] - rows["time"].min()) // DAY + 1
    # Early on, the data are few and each day changes them most.
    first = days.max() - 11 if window else max(35, days.quantile(0.01, interpolation="higher"))
    night = ("run", tmp_path / "events.parquet", "--store", tmp_path / "store")

    def run(events, status=0):
        events.to_parquet(night[1], index=False)
        return cli(*night, status=status)

    for day in range(first, first + 10):
        assert run(until(rows, day, window))["status"] == "published"
    last = until(rows, first + 10, window)
    for cause, corrupt in corruptions(last).items():
        assert cause in run(corrupt, 3)["error"]
    assert run(last)["status"] == "published"
    assert len({row["run_id"] for row in table(tmp_path / "store", "users")}) == 3


@pytest.mark.drill
@pytest.mark.parametrize(
    ("name", "repeats"),
    [
        ("online-retail", "exclude"),
        ("complete-journey", "include"),
        ("amazon-beauty", "exclude"),
        ("deskdrop", "exclude"),
    ],
)
def test_ten_nights_of_reuse_are_within_two_per_cent_of_a_fresh_run(spark, real_data, tmp_path, name, repeats):
    """The last six nights all reuse, so the tenth is as far from a fresh choice as a run can be."""
    train, relevant = past_and_wanted(real_data / name, repeats)
    day = pd.Timedelta(days=1) if pd.api.types.is_datetime64_any_dtype(train["time"]) else DAY

    def night(store, back, **values):
        train[train["time"] <= train["time"].max() - back * day].to_parquet(tmp_path / "events.parquet", index=False)
        command = sparkcf.train if back else sparkcf.run
        return command(tmp_path / "events.parquet", store, settings={"lists.repeats": repeats} | values).choice.reused

    reused = [night(tmp_path / "reusing", back, tuning={"reuse": back != 6}) for back in range(9, -1, -1)]
    night(tmp_path / "fresh", 0)
    found, fresh = (ndcg(tmp_path / store, train, relevant) for store in ("reusing", "fresh"))
    print(f"\n{name}: {found:.4f} against {fresh:.4f}; runs since a choice {reused}")
    assert reused[-1]
    assert found >= 0.98 * fresh
