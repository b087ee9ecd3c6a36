"""Whatever happens to a run, each table that a reader opens holds one complete, good run."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyspark.sql import functions as F

import sparkcf
from sparkcf.pipeline import history
from sparkcf.spark import blocks
from sparkcf.spark.fitted import Fitted
from sparkcf.spark.rows import as_frame
from sparkcf.store import prune, reader
from sparkcf.store.tables import Store, Table
from tests.nights import Killed, holders, interrupt, kill, night, published, stored
from tests.support import named, planted, settings, snapshot, table, write_csv

RATINGS = named(planted())


@pytest.mark.slow
def test_a_failure_at_each_commit_leaves_whole_tables_and_a_retry_finishes(
    spark, ratings, store, tmp_path, monkeypatch
):
    """A copy of the store before each commit is what a kill at that moment leaves, its lease included."""
    copies, commit = [], Table.commit

    def copying(self, write):
        copies.append(shutil.copytree(store, tmp_path / f"before-{len(copies)}-{self.kind}"))
        return commit(self, write)

    with monkeypatch.context() as patch:
        patch.setattr(Table, "commit", copying)
        night(spark, ratings, store, "night-2", store__keep_runs=1)
    assert len(copies) >= 12
    for copy in copies:
        assert set(holders(copy)) <= {"night-1", "night-2"}
        night(spark, ratings, copy, "night-2", store__keep_runs=1)
        assert holders(copy) == ["night-2"] * 3, copy
        assert published(copy) == ["night-1", "night-2"]
        assert (table(copy, "live")[0]["sequence"], len(table(copy, "users")), len(table(copy, "items"))) == (
            2,
            240,
            60,
        )


def test_a_retry_finishes_what_is_left_and_publishes_once(spark, ratings, store, monkeypatch):
    interrupt(monkeypatch, "similar_items", kill)
    with pytest.raises(Killed):
        night(spark, ratings, store, "night-2")
    assert holders(store) == ["night-2", "night-2", "night-1"]
    assert night(spark, ratings, store, "night-2")["status"] == "already published"
    assert holders(store) == ["night-2"] * 3
    before = snapshot(store)
    assert night(spark, ratings, store, "night-1")["status"] == "already published"
    assert (snapshot(store), published(store)) == (before, ["night-1", "night-2"])


def test_a_write_that_fails_half_way_changes_nothing_and_is_recorded(spark, ratings, store, monkeypatch):
    lists = Fitted.recommendations

    def failing(*arguments):
        return as_frame(spark, lists(*arguments)).withColumn(
            "score", F.when(F.col("user") == "u200", F.raise_error("disk full")).otherwise(F.col("score"))
        )

    monkeypatch.setattr(Fitted, "recommendations", failing)
    with pytest.raises(Exception, match="disk full"):
        night(spark, ratings, store, "night-2")
    assert holders(store) == ["night-2", "night-1", "night-1"]
    assert [(run["run_id"], run["status"]) for run in history.list_runs(spark, str(store))["runs"]][-1] == (
        "night-2",
        "failed",
    )


@pytest.mark.parametrize("overtaken_at", ["live", "recommendations"])
def test_a_slow_older_run_never_replaces_a_newer_one(spark, ratings, store, monkeypatch, overtaken_at):
    interrupt(monkeypatch, overtaken_at, lambda: night(spark, ratings, store, "newer"))
    older = night(spark, ratings, store, "older")
    assert holders(store) == ["newer"] * 3
    assert older["status"] == ("superseded" if overtaken_at == "live" else "published")
    assert ("older" in dict(stored(store))) == (overtaken_at != "live")


@pytest.mark.slow
def test_a_retry_of_an_older_run_does_not_replace_a_newer_one(spark, ratings, store, monkeypatch):
    interrupt(monkeypatch, "arrays", kill)
    with pytest.raises(Killed):
        night(spark, ratings, store, "older")
    night(spark, ratings, store, "newer")
    assert night(spark, ratings, store, "older")["status"] == "superseded"
    assert holders(store) == ["newer"] * 3


def test_an_input_that_is_replaced_between_two_scans_is_worth_a_retry(spark, cli, store, tmp_path, monkeypatch):
    def export(rows):
        pq.write_table(pa.table(list(zip(*rows, strict=True)), ["user", "item", "rating"]), tmp_path / "r.parquet")

    export(RATINGS)
    index = blocks.index_items
    monkeypatch.setattr(blocks, "index_items", lambda rows: (index(rows), export(RATINGS[:-9]))[0])
    assert "was replaced" in cli("train", tmp_path / "r.parquet", "--store", store, status=4)["error"]


@pytest.mark.slow
def test_a_vacuum_spares_the_files_of_a_job_in_progress(spark, store):
    uncommitted, opened = store / "users" / "part-0.parquet", Store(spark, str(store))
    with opened.leases.hold(1):
        uncommitted.write_text("being written")
        prune.vacuum(opened, [opened["users"]], 0)
        assert uncommitted.exists()
    prune.vacuum(opened, [opened["users"]], 0)
    assert not uncommitted.exists()


@pytest.mark.slow
def test_two_first_runs_at_once_never_mix(spark, ratings, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda name: night(spark, ratings, tmp_path / "s", name), "ab"))
    assert holders(tmp_path / "s") == [max(table(tmp_path / "s", "runs"), key=lambda row: row["attempt"])["run_id"]] * 3
    assert {result["status"] for result in results} <= {"published", "superseded"}


@pytest.mark.slow
def test_a_retry_that_overlaps_its_first_attempt_publishes_once(spark, ratings, store, monkeypatch):
    interrupt(monkeypatch, "users", lambda: night(spark, ratings, store, "night-2"))
    assert night(spark, ratings, store, "night-2")["status"] == "already published"
    assert (holders(store), published(store)) == (["night-2"] * 3, ["night-1", "night-2"])
    assert [run_id for run_id, _ in stored(store)] == ["night-1", "night-2"]


def test_prune_spares_a_run_in_progress_and_fences_off_one_whose_lease_ran_out(spark, ratings, store, monkeypatch):
    def prune_twice():
        assert history.prune(spark, str(store), settings())["pruned"] == []
        assert history.list_runs(spark, str(store))["runs"][-1]["status"] == "running"
        for lease in (store / "_leases").iterdir():
            os.utime(lease, (0, 0))
        assert history.prune(spark, str(store), settings())["pruned"] == ["sleeper"]

    interrupt(monkeypatch, "live", prune_twice)
    with pytest.raises(sparkcf.SparkcfError, match="stalled"):
        night(spark, ratings, store, "sleeper")
    assert holders(store) == ["night-1"] * 3


def test_the_gate_keeps_yesterdays_tables_until_forced(cli, store, tmp_path):
    values = np.random.default_rng(0).permutation([rating for _, _, rating in RATINGS])
    shuffled = write_csv(
        tmp_path / "shuffled.csv", [(*row[:2], value) for row, value in zip(RATINGS, values, strict=True)]
    )
    options = ("--store", store, "--model", "projection")
    assert (
        "gate.max_shrink" in cli("run", write_csv(tmp_path / "tenth.csv", RATINGS[::10]), *options, status=3)["error"]
    )
    assert "RMSE" in cli("train", shuffled, *options, "--set", "gate.max_changed=1", status=3)["error"]
    cli("run", write_csv(tmp_path / "empty.csv", []), *options, status=2)
    assert holders(store) == ["night-1"] * 3
    listed = cli("runs", "--store", store)["runs"]
    assert [(run["status"], run["live"]) for run in listed] == [
        ("published", True),
        ("stopped", False),
        ("stopped", False),
        ("failed", False),
    ]
    assert listed[2]["metrics"]["rmse"] > listed[0]["metrics"]["rmse"]
    cli("train", shuffled, *options, "--force", "--run-id", "forced")
    assert holders(store) == ["forced", "night-1", "night-1"]


def test_rollback_restores_a_run_and_its_list_settings_after_a_vacuum(spark, cli, ratings, store, monkeypatch):
    def lists():
        return sorted((row["user"], row["rank"], row["item"]) for row in table(store, "recommendations"))

    first = lists()
    night(spark, ratings, store, "night-2", lists__n=9, store__retention_hours=0)
    with pytest.raises(Exception, match=r"(?i)not found|no such file"):  # so time travel cannot be what restores it
        DeltaTable(store / "recommendations", version=0).to_pyarrow_table()
    interrupt(monkeypatch, "recommendations", kill)
    with pytest.raises(Killed):
        history.rollback(spark, str(store), None, settings())
    assert cli("rollback", "--store", store)["sequence"] == 3
    assert (holders(store), lists()) == (["night-1"] * 3, first)
    assert "nothing to roll back to" in cli("rollback", "--store", store, status=2)["error"]
    assert "night-1, night-2" in cli("rollback", "night-0", "--store", store, status=2)["error"]
    cli("rollback", "night-2", "--store", store)
    assert len(lists()) == 240 * 9


@pytest.mark.slow
def test_an_erased_user_leaves_every_file_of_the_store(spark, cli, store, tmp_path):
    cli("predict", write_csv(tmp_path / "pairs.csv", [("u001", "i01"), ("u002", "i01")], "user,item"), "--store", store)
    source = write_csv(tmp_path / "erased.csv", [row for row in RATINGS if row[0] != "u001"])
    assert night(spark, source, store, "night-2", store__keep_runs=1, store__retention_hours=0)["pruned"] == ["night-1"]
    assert [row["user"] for row in table(store, "predictions")] == ["u002"]
    texts = itertools.chain(
        (str(pq.ParquetFile(file).read().to_pylist()) for file in store.rglob("*.parquet")),
        (file.read_text() for file in store.rglob("*.json")),
    )
    assert not any("u001" in text for text in texts)


def test_it_refuses_to_write_over_what_it_did_not_make(cli, ratings, store, tmp_path):
    write_deltalake(tmp_path / "theirs" / "users", pa.table({"run_id": ["x"], "user": [1]}))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "keep.txt").write_text("mine")
    before = snapshot(tmp_path)
    assert "did not make" in cli("train", ratings, "--store", tmp_path / "theirs", status=2)["error"]
    assert "is a Delta table" in cli("train", ratings, "--store", tmp_path / "theirs" / "users", status=2)["error"]
    assert (
        "did not make"
        in cli("recommend", "--store", store, "--output", tmp_path / "theirs" / "users", status=2)["error"]
    )
    assert "no Delta table" in cli("similar", "--store", store, "--output", tmp_path / "notes", status=2)["error"]
    assert snapshot(tmp_path) == before


def test_it_refuses_a_newer_format(spark, cli, ratings, store):
    Store(spark, str(store))["live"].rewrite(lambda rows: rows.withColumn("format_version", F.lit(3)))
    assert "format version 3" in cli("train", ratings, "--store", store, status=2)["error"]
    with pytest.raises(sparkcf.SparkcfError, match="format version 3"):
        sparkcf.load(store)


@pytest.mark.slow
def test_a_store_that_is_not_on_a_local_disk_is_read_through_spark(spark, ratings, store, monkeypatch):
    monkeypatch.setattr(Table, "_local", None)
    night(spark, ratings, store, "night-2")
    assert history.rollback(spark, str(store), None, settings())["run_id"] == "night-1"
    assert (holders(store), reader.require_live(Store(spark, str(store))).sequence) == (["night-1"] * 3, 3)
