"""Rows on their way to a table, which are on Spark or in the driver."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from sparkcf.numerics.tiles import spans
from sparkcf.spark import connect, platform
from sparkcf.spark.stream import PIECE_BYTES, Stream

Rows: TypeAlias = DataFrame | pa.Table

BATCH = 5_000  # rows sent inside one task, whose size a cluster limits
FEW_ROWS = 100_000  # more would slow the planning of each query, if they stood in it


def schema_of(rows: Rows) -> StructType:
    return from_arrow_schema(rows.schema) if isinstance(rows, pa.Table) else rows.schema


def as_frame(spark: SparkSession, rows: Rows) -> DataFrame:
    """A large table goes to the workers in pieces. A Connect server would hold several copies of it in its heap."""
    if not isinstance(rows, pa.Table):
        return rows
    if len(rows) <= FEW_ROWS and not (connect.is_remote(spark) and rows.nbytes >= PIECE_BYTES):
        return platform.from_arrow(spark, pa.Table.from_batches(rows.to_batches(BATCH), rows.schema))
    pieces = [
        batch.take(np.arange(span.start, span.stop))  # a copy, since a slice pickles all that it is cut from
        for batch in rows.to_batches()
        for span in spans(len(batch), batch.nbytes // max(1, len(batch)), PIECE_BYTES)
    ]
    return Stream.of(spark, pieces).rows(lambda piece: piece.columns, schema_of(rows))


def with_constant(rows: Rows, name: str, value: str | int) -> Rows:
    if isinstance(rows, pa.Table):
        return rows.append_column(name, pa.repeat(value, len(rows)))
    return rows.withColumn(name, F.lit(value).cast("string" if isinstance(value, str) else "long"))


def with_text(rows: Rows, name: str, of: str) -> Rows:
    """With a copy of the column `of` as text."""
    if isinstance(rows, pa.Table):
        return rows.append_column(name, rows[of].cast(pa.string()))
    return rows.withColumn(name, rows[of].cast("string"))
