"""Stores that are reached through Spark alone, and leases that let one job write at a time."""

import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import sparkcf
from sparkcf.errors import SparkcfError, StoreError
from sparkcf.spark.files import Files
from sparkcf.store import leases, markers, names, places
from sparkcf.store.tables import Store
from tests.nights import night
from tests.support import write_csv


@pytest.fixture
def schema(spark, tmp_path, monkeypatch):
    """The shared session keeps its catalog in memory, which a store otherwise refuses."""
    monkeypatch.setattr(places, "_forgets", lambda _: False)
    name = f"shop_{uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {name} LOCATION '{tmp_path}/a shop'")
    yield name
    spark.sql(f"DROP SCHEMA {name} CASCADE")


def exclusive(spark, folder):
    store = Store(spark, str(folder))
    store.place.exclusive = True
    return store


def row(user="a", **more):
    return pa.Table.from_pylist([{"run_id": "r", "attempt": 1, "user": user, **more}])


def test_names_are_quoted():
    assert names.quoted(*names.parts("table:Main.`a.b``; drop`.c-d")) == "`main`.`a.b``; drop`.`c-d`"
    for bad in ("table:", "table:a b", "table:a..b", "table:`a", "table:a/b"):
        with pytest.raises(SparkcfError, match="not a name"):
            names.parts(bad)


def test_a_catalog_that_would_forget_the_store_is_refused(cli, ratings):
    assert "in memory" in cli("run", ratings, "--store", "table:shop", status=2)["error"]
    with pytest.raises(SparkcfError, match="DESCRIBE SCHEMA shop"):
        sparkcf.load("table:shop")


def test_exclusive_jobs_never_overlap_and_go_in_the_order_of_their_numbers(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", 0.02)
    events = []

    def job(_):
        with exclusive(spark, tmp_path).leases.hold(1) as attempt:
            events.append(attempt)
            time.sleep(0.1)
            events.append(attempt)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(job, range(5)))
    assert events == sorted(events)
    assert len(set(events)) == 5


def test_a_job_gives_up_on_a_writer_that_hangs_but_not_on_one_that_died(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "POLL_SECONDS", 0.02)
    exclusive(spark, tmp_path).place.markers.touch("1-500-1-dead-exclusive")
    with exclusive(spark, tmp_path).leases.hold(1):
        monkeypatch.setattr(leases, "WAIT_SECONDS", 0.1)
        with pytest.raises(StoreError, match="Other jobs"), Store(spark, str(tmp_path)).leases.hold(1):
            pass


def test_a_prune_keeps_clear_of_a_job_that_writes_alone(spark, store, monkeypatch):
    monkeypatch.setattr(leases, "WAIT_SECONDS", 0)
    with exclusive(spark, store).leases.hold(1), pytest.raises(StoreError, match="Other jobs"):
        sparkcf.prune(store)


def test_a_job_that_waited_for_a_run_answers_from_that_run(spark, store, ratings, monkeypatch):
    hold = leases.Leases.hold

    def after_a_run(self, minutes):
        monkeypatch.setattr(leases.Leases, "hold", hold)
        sparkcf.train(ratings, store, model="popular", run_id="night-2", force=True)
        return hold(self, minutes)

    monkeypatch.setattr(leases.Leases, "hold", after_a_run)
    assert sparkcf.similar(store, output="alike").run_id == "night-2"


def test_a_job_that_stalled_commits_only_if_it_is_still_alone(spark, tmp_path):
    store = exclusive(spark, tmp_path)
    with store.leases.hold(1):
        assert store["rejected"].collect() is None
        Store(spark, str(tmp_path))["rejected"].append(row())
        store.leases._turn.renewed -= 60
        store["users"].append(row())
        assert len(store["rejected"].collect()) == 1
        store.leases._turn.renewed -= 60
        store.place.markers.touch("9-60000-1-rival-exclusive")
        with pytest.raises(StoreError, match="stalled"):
            store["users"].append(row())
    assert len(store["users"].collect()) == 1


@pytest.mark.slow
def test_a_table_outside_the_store_has_one_writer_at_a_time_too(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "LOCKED", ())
    monkeypatch.setattr(leases, "WAIT_SECONDS", 0)
    first, second = (Store(spark, str(tmp_path / name)).output(f"{tmp_path}/mail", "predictions") for name in "ab")
    assert first.replace(row("a"))
    with pytest.raises(StoreError, match="Other jobs"):
        first.commit(lambda: second.replace(row("b")))
    assert [found.user for found in spark.read.format("delta").load(first.path).collect()] == ["a"]


@pytest.mark.slow
def test_markers_through_spark_and_through_hadoop_see_each_other(spark, tmp_path):
    root = f"file:{tmp_path}/a [store] é 100%"
    by_spark, by_hadoop = markers.SparkMarkers(spark, root), markers.FileMarkers(Files(spark), root)
    assert by_spark.times() == {}
    by_hadoop.touch("a")
    for name in "bcc":
        by_spark.touch(name)
    assert by_spark.times() == by_hadoop.times() == dict.fromkeys("abc", pytest.approx(time.time(), abs=300))
    for name in "bcc":
        by_spark.delete(name)
    assert list(by_spark.times()) == ["a"]
    assert not list(tmp_path.rglob("lease=*"))


@pytest.mark.drill
def test_a_catalog_that_hides_its_files_keeps_leases_in_a_table(spark, schema, monkeypatch):
    monkeypatch.setattr(places, "ATOMIC", ("file:",))
    store = Store(spark, f"table:{schema}")
    with store.leases.hold(5) as attempt:
        (lease,) = store.leases.in_progress()
        assert (lease.attempt, lease.expires) == (attempt, pytest.approx(time.time() + 300, abs=100))
    assert spark.table(f"{schema}.sparkcf_leases").isEmpty()


@pytest.mark.slow
def test_a_catalogs_tables_keep_their_order_notes_and_retention(spark, schema):
    store = Store(spark, f"table:{schema}")
    lists, users = store["recommendations"], store["users"]
    with store.leases.turn():
        with pytest.raises(Exception, match="broken"):
            lists.replace(spark.range(1).select(F.raise_error("broken").cast("string").alias("run_id")))
        assert lists.replace(row("a"), ("series", lambda: 5))
        lists._remember_files_for(200)
        assert lists.replace(row(7), ("series", lambda: 2**40), {"n": 3})
        lists.rewrite(lambda rows: rows.withColumn("user", F.col("user") + 1))
        assert not lists.replace(row("c"), ("series", lambda: 6))
        assert (lists.collect()["user"].to_pylist(), lists.notes()["n"]) == ([8], 3)
        assert "interval 200 hours" in lists._backend.properties().values()
        users.append(row("a", mean=1.0))
        users.append(row("b", times=[1]))
        assert sorted(map(tuple, users.read().collect())) == [("r", 1, "a", 1.0, None), ("r", 1, "b", None, [1])]
    spark.sql(f"CREATE VIEW {schema}.items AS SELECT 1 AS theirs")
    with pytest.raises(SparkcfError, match="did not make"):
        store.check("items")
    for own in ("live", f"table:spark_catalog.{schema}.LIVE"):
        with pytest.raises(SparkcfError, match="own places"):
            store.output(own, "recommendations")


@pytest.mark.slow
def test_a_store_in_the_catalog(spark, cli, ratings, schema, tmp_path):
    store, gone = f"table:{schema}", write_csv(tmp_path / "gone.csv", [["u001"]], "user")
    assert night(spark, ratings, store, "night-1").prune_error is None
    assert cli("recommend", "--store", store, "--output", "Mail", "-n", 2)["table"] == f"{store}.mail"
    cli("forget", gone, "--store", store)
    for name, rows in (("recommendations", 4), ("mail", 2), ("users", 1)):
        assert spark.table(f"{schema}.{name}").count() == 239 * rows
    assert sparkcf.load(tmp_path / "a shop").run_id == "night-1"
