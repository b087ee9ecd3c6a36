"""Events that the driver holds give what those on Spark do."""

import threading

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from deltalake import DeltaTable

import sparkcf
from sparkcf.data.blocks import LocalBlocks
from sparkcf.data.catalogue import Catalogue
from sparkcf.data.memory import Memory
from sparkcf.spark import held, platform, resources, rows
from tests.support import table

PLENTY = Memory(*[2**34] * 3)


def test_threads_work_side_by_side_and_keep_the_order():
    together = threading.Barrier(2, timeout=60)
    blocks = LocalBlocks(list(range(6)), threads=2)
    assert blocks.fold(lambda run: (together.wait() * 0, list(run))) == (0, list(range(6)))
    assert LocalBlocks(range(9)).fold(lambda run: ([list(run)],)) == ([[0, 1, 2, 3], [4, 5, 6, 7], [8]],)
    assert blocks.map(str).sum(lambda text: (text,)) == ("012345",)


def test_blocks_hold_each_user_whole_and_in_order(monkeypatch):
    monkeypatch.setattr(held, "ONE_BLOCK", 0)
    rng = np.random.default_rng(0)
    events = sorted({(f"u{user}", item) for user, item in rng.integers(40, size=(600, 2)).tolist()})
    users, items = zip(*(events[place] for place in rng.permutation(len(events))), strict=True)
    given = pa.table({"user": users, "item": items, "rating": np.ones(len(items))})
    blocks = held.group_by_user(given, 3, Catalogue(pa.array(range(40))), "events", None).blocks
    found = [pair for own in blocks for pair in zip(own.users.take(own.rows).to_pylist(), own.items, strict=True)]
    assert found == events
    assert [len(block.items) for block in blocks] == pytest.approx([len(events) / 3] * 3, abs=25)


def test_the_driver_holds_only_what_it_has_the_cores_and_the_memory_for(spark, monkeypatch):
    numbers = spark.range(9).selectExpr("id as user", "id as item", "1d as rating")
    texts = numbers.withColumn("user", numbers["user"].cast("string")).selectExpr("repeat(user, 500) as user", "item")
    assert held.holding(numbers, 10**7, PLENTY).memory.driver < PLENTY.driver
    assert not held.holding(numbers, 10**8, PLENTY)
    assert not held.holding(numbers, 10**7, Memory(2**30, 2**34, 2**34))
    assert not held.holding(numbers, 10**7, Memory(2**34, 2**34, 2**30))
    assert not held.holding(texts, 10**7, PLENTY)
    monkeypatch.setattr(resources, "is_local_master", lambda _: False)
    assert not held.holding(numbers, 10**7, PLENTY)
    assert held.holding(numbers, 10**5, PLENTY).threads == 1


def test_a_large_table_reaches_spark_in_pieces(spark, monkeypatch):
    given = pa.table({"user": [f"u{number}" for number in range(50)], "items": [[number] for number in range(50)]})
    monkeypatch.setattr(rows, "FEW_ROWS", 10)
    monkeypatch.setattr(rows, "PIECE_BYTES", 200)
    assert_df_equality(rows.as_frame(spark, given), platform.from_arrow(spark, given))


def test_a_table_of_no_rows_reaches_spark_with_its_types(spark):
    given = pa.table({"user": ["a"], "time": pa.array([0], pa.timestamp("us", "UTC"))})
    frame = rows.as_frame(spark, given.slice(0, 0))
    assert (frame.dtypes, frame.count()) == ([("user", "string"), ("time", "timestamp")], 0)


def test_a_run_in_the_driver_writes_the_tables_of_a_run_on_spark(spark, ratings, tmp_path, monkeypatch):
    monkeypatch.setattr(held, "ONE_BLOCK", 0)
    stores = tmp_path / "driver", tmp_path / "spark"
    for store, partitions in zip(stores, (None, 2), strict=True):
        sparkcf.run(ratings, store, model="projection", run_id="r", settings={"spark.partitions": partitions})
    for name, keys in {
        "users": ["user"],
        "items": ["item"],
        "recommendations": ["user", "rank"],
        "similar_items": ["item", "rank"],
    }.items():
        assert len({DeltaTable(store / name).schema().to_json() for store in stores}) == 1
        ours, theirs = (sorted(table(store, name), key=lambda row: [row[key] for key in keys]) for store in stores)
        for row, other in zip(ours, theirs, strict=True):
            for column in row.keys() - {"attempt"}:
                assert row[column] == pytest.approx(other[column], abs=1e-4), (name, column)
