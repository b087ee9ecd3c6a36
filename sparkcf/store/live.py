"""The `live` table: which run answers, changed only by conditional updates."""

from collections.abc import Callable, Mapping
from dataclasses import astuple, replace

import pyarrow as pa

from sparkcf.config import StoreSettings
from sparkcf.spark.rows import Rows, with_constant
from sparkcf.store import layout, reader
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
        "keep_runs": pa.int32(),
        "retention_hours": pa.int32(),
        "rules": pa.int64(),
        "format_version": pa.int32(),
    }
)


def with_retention(live: Live, settings: StoreSettings) -> Live:
    """`live` with the retention that `settings` name, else the one that it has."""
    keep_runs, retention_hours = (
        getattr(settings if name in settings.model_fields_set else live, name)
        for name in ("keep_runs", "retention_hours")
    )
    return replace(live, kept=live.kept[:keep_runs], keep_runs=keep_runs, retention_hours=retention_hours)


def update(store: Store, change: Callable[[Live | None], Live | None]) -> Live | None:
    """Apply `change` atomically, and return the row that then stands. `change` returns its argument to do nothing.

    The write carries the next sequence number as its txnVersion, so of two writers who read the same row, Delta
    lets one through. The other finds a row that is not its own, and decides again.
    """
    current = reader.live(store)
    while (wanted := change(current)) is not current:
        assert wanted is not None
        sequence = wanted.sequence
        row = dict(zip(SCHEMA.names, _columns(wanted), strict=True))
        frame = pa.Table.from_pylist([row], SCHEMA)
        store[layout.LIVE].replace(frame, ("sparkcf-live", lambda: sequence))  # noqa: B023
        if (current := reader.live(store)) == wanted:
            break
    return current


def _columns(live: Live) -> list[object]:
    kept = [astuple(run) for run in live.kept]
    run = live.run
    own = [live.since, live.revoked, live.origin, live.keep_runs, live.retention_hours, live.rules]
    return [run.run_id, live.sequence, run.attempt, kept, *own, layout.FORMAT_VERSION]


def with_run(live: Live | None, run: Attempt, began: int, settings: StoreSettings) -> Live:
    """The row that publishes `run`, whose first attempt was at `began`."""
    if live is None:
        return Live(1, (run,), began, (), run.attempt, settings.keep_runs, settings.retention_hours)
    revoked = tuple(attempt for attempt in live.revoked if attempt > began)
    live = replace(live, sequence=live.sequence + 1, kept=(run, *live.kept), since=began, revoked=revoked)
    return with_retention(live, settings)


def write_output(store: Store, table: Table, rows: Rows, live: Live, notes: Mapping[str, object]) -> None:
    """Replace an output table with `live`'s rows, unless a later live run has already written it."""
    stamped = with_constant(rows, "run_id", live.run.run_id)
    # The low half lets the same run write again, say with another N.
    order = f"sparkcf-{live.origin}", lambda: live.sequence << 32 | table.version() + 1
    if not table.replace(stamped, order, notes) and reader.require_live(store).answers_as(live):
        table.replace(stamped, None, notes)  # nothing later is live: the store has been restored from a backup
