"""A run's rows in the `arrays`, `items` and `users` tables."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from sparkcf.errors import SparkcfError
from sparkcf.spark.fitted import Fitted
from sparkcf.store import codec, layout
from sparkcf.store.codec import Saved
from sparkcf.store.layout import Attempt
from sparkcf.store.tables import Store, Table


def save(store: Store, run: Attempt, saved: Saved, fitted: Fitted) -> None:
    """Append the run's rows. No reader looks at them until `live` names this attempt."""

    def stamped(frame: DataFrame) -> DataFrame:
        return frame.select(F.lit(run.run_id).alias("run_id"), "*", F.lit(run.attempt).cast("long").alias("attempt"))

    store[layout.ARRAYS].append(stamped(store.spark.createDataFrame(codec.encode(saved))))
    users = fitted.users.select("user", "count", "mean", "factors", "items", "ratings")
    for table, role, frame in ((store[layout.ITEMS], "item", fitted.items), (store[layout.USERS], "user", users)):
        retype(table, role, frame.schema[role].dataType)
        table.append(stamped(frame.withColumn(f"{role}_text", frame[role].cast("string"))))


def retype(table: Table, role: str, kind: DataType | str) -> None:
    """Give the id column this type. Each id is also kept as text, so a run with ids of another type loses nothing."""
    frame = table.read()
    if frame is not None and frame.select(F.col(role).try_cast(kind)).schema[0].dataType != frame.schema[role].dataType:
        table.rewrite(lambda rows: rows.withColumn(role, F.col(f"{role}_text").try_cast(kind)))


def rows_of(store: Store, name: str, run: Attempt) -> DataFrame:
    frame = store[name].read()
    if frame is None:
        raise _lost(store, run)
    return frame.where(F.col("attempt") == run.attempt)


def _lost(store: Store, run: Attempt) -> SparkcfError:
    return SparkcfError(
        f"The model of run {run.run_id} is no longer in {store.root}. If it was just replaced, try again."
    )


def load_facts(store: Store, run: Attempt) -> dict[str, Any] | None:
    rows = store[layout.ARRAYS].collect(f"attempt = {run.attempt:d} and name = '{codec.MANIFEST}'")
    return codec.decode_facts(rows) if rows else None


def load(store: Store, run: Attempt) -> tuple[Saved, Fitted]:
    users = rows_of(store, layout.USERS, run)  # fixed first: if the arrays are still there after it, so were these
    rows = store[layout.ARRAYS].collect(f"attempt = {run.attempt:d}")
    if not rows:
        raise _lost(store, run)
    saved = codec.decode(rows)
    users = users.withColumn("user", users["user_text"].cast(saved.facts["user_type"]))
    return saved, Fitted(saved.models, saved.catalogue, users)
