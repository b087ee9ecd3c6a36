"""The `live` table: which run answers, changed only by conditional updates."""

import time
from collections.abc import Callable
from dataclasses import astuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcf.store import layout
from sparkcf.store.layout import Attempt, Live
from sparkcf.store.tables import Store, Table

SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "sequence": pa.int64(),
        "attempt": pa.int64(),
        "kept": pa.list_(pa.struct({"attempt": pa.int64(), "run_id": pa.string()})),
        "since": pa.int64(),
        "revoked": pa.list_(pa.int64()),
        "origin": pa.int64(),
        "format_version": pa.int32(),
    }
)


def read(store: Store) -> Live | None:
    rows = store[layout.LIVE].collect()
    return Live.from_row(rows.to_pylist()[0], store.root) if rows else None


def require(store: Store) -> Live:
    live = read(store)
    if live is None:
        raise layout.no_live_run(store.root)
    return live


def ticket(live: Live | None) -> int:
    """A number for something that begins now: the time, unless another machine's clock has run ahead of ours."""
    return max(time.time_ns() // 1000, live.since + 1 if live else 0)


def update(store: Store, change: Callable[[Live | None], Live | None]) -> Live | None:
    """Apply `change` atomically, and return the row that then stands. `change` returns its argument to do nothing.

    The write carries the next sequence number as its txnVersion, so of two writers who read the same row, Delta
    lets one through. The other finds a row that is not its own, and decides again.
    """
    current = read(store)
    while (wanted := change(current)) is not current:
        assert wanted is not None
        sequence = wanted.sequence
        row = dict(zip(SCHEMA.names, _columns(wanted), strict=True))
        frame = store.spark.createDataFrame(pa.Table.from_pylist([row], SCHEMA)).coalesce(1)
        store[layout.LIVE].replace(frame, "sparkcf-live", lambda: sequence)  # noqa: B023
        if (current := read(store)) == wanted:
            break
    return current


def _columns(live: Live) -> list[object]:
    kept = [astuple(run) for run in live.kept]
    run = live.run
    return [run.run_id, live.sequence, run.attempt, kept, live.since, live.revoked, live.origin, layout.FORMAT_VERSION]


def with_run(live: Live | None, run: Attempt, began: int, keep: int) -> Live:
    """The row that publishes `run`, whose first attempt was at `began`."""
    if live is None:
        return Live(1, (run,), began, (), run.attempt)
    revoked = tuple(attempt for attempt in live.revoked if attempt > began)
    return Live(live.sequence + 1, (run, *live.kept)[:keep], began, revoked, live.origin)


def write_output(table: Table, rows: DataFrame, live: Live) -> None:
    """Replace an output table with `live`'s rows, unless a later live run has already written it."""
    stamped = rows.withColumn("run_id", F.lit(live.run.run_id))
    # The low half lets the same run write again, say with another N.
    table.replace(stamped, f"sparkcf-{live.origin}", lambda: live.sequence << 32 | table.version() + 1)
