"""Time the reader on a large CSV, beside Spark's own read with a given schema and one group-by on the pair."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pyspark.sql import SparkSession

from sparkcf.config import InputSettings
from sparkcf.inputs import read_ratings


def write_csv(path: str, rows: int = 10_000_000) -> None:
    """Ratings of 10,000 items by 70,000 users, sorted by user, with a header and epoch times."""
    random = np.random.default_rng(0)
    table = pa.table(
        {
            "userId": np.sort(random.integers(1, 70_001, rows)),
            "movieId": random.integers(1, 10_001, rows),
            "rating": random.integers(1, 11, rows) / 2,
            "timestamp": random.integers(800_000_000, 1_700_000_000, rows),
        }
    )
    csv.write_csv(table, path)


def compare(spark: SparkSession, csv_path: str) -> dict[str, float]:
    """Seconds for each side, as the median of three, and their ratio. The file is laid out as by `write_csv`."""

    def plain() -> None:
        frame = spark.read.csv(csv_path, schema="user long, item long, rating double, time long", header=True)
        frame.groupBy("user", "item").count().write.save(format="noop", mode="overwrite")

    def reader() -> None:
        read_ratings(spark, csv_path, InputSettings()).release()

    trials = [(_seconds(plain), _seconds(reader)) for _ in range(3)]
    theirs, ours = (median(side) for side in zip(*trials, strict=True))
    return {"spark_seconds": theirs, "sparkcf_seconds": ours, "ratio": ours / theirs}


def _seconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
