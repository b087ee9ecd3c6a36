"""Free the runs that are no longer kept, and the attempts that never finished."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from pyspark.sql import functions as F

from sparkcf.config import StoreSettings
from sparkcf.store import layout, leases, live, models, runs
from sparkcf.store.layout import Attempt, Live
from sparkcf.store.tables import ForeignError, Store, Table

USER_COLUMNS = {
    layout.RECOMMENDATIONS: ["user"],
    layout.PREDICTIONS: ["user"],
    layout.NEIGHBOURS: ["user", "neighbour"],
}


def prune(store: Store, settings: StoreSettings) -> list[Attempt]:
    """Free what may go, vacuum, and return what went. It is safe beside running jobs, and to kill at any point."""
    latest = _latest(store)
    before = live.read(store)
    # In this order: an attempt takes its lease before it writes, and publishes before it lets the lease go.
    stored = _stored(store, [run for run in latest if not (before and run in before.kept)], before)
    running = leases.in_progress(store, clear=True)

    def doomed(current: Live) -> list[Attempt]:
        # Another try at a kept run has nothing to publish, whatever its lease says, and its rows double the run's.
        ids = {run.run_id for run in current.kept}
        return sorted(run for run in stored - set(current.kept) if run.attempt not in running or run.run_id in ids)

    def trimmed(current: Live | None) -> Live | None:
        """An attempt whose lease ran out may only be asleep: it loses the right to publish before it loses its rows."""
        if current is None:
            return None
        wanted = replace(current, kept=current.kept[: settings.keep_runs])
        late = {run.attempt for run in doomed(wanted) if run.attempt > current.since}
        wanted = replace(wanted, revoked=tuple(sorted({*current.revoked, *late})))
        return current if wanted == current else replace(wanted, sequence=current.sequence + 1)

    now = live.update(store, trimmed)
    if now is None:  # nothing could stop a sleeper from publishing, so only attempts that have ended may go
        freed = sorted(run for run in stored if latest[run]["status"] in ("failed", "stopped"))
    else:
        freed = doomed(now)
        _erase_from_stale_outputs(store, now, freed)
    for name in layout.MODEL_TABLES:
        if freed and store[name].read() is not None:
            store[name].delete(F.col("attempt").isin([run.attempt for run in freed]))

    dead = [run for run, row in latest.items() if row["status"] == "started" and run.attempt not in running]
    for run, row in _latest(store).items() if dead else ():  # read again: one may have ended since
        if run in dead and row["status"] == "started" and not (now and run in now.kept):
            runs.record(store, run, "abandoned", row, "The job died, or its lease ran out.")
    for name in layout.TABLES:
        vacuum(store, store[name], settings)
    return freed


def vacuum(store: Store, table: Table, settings: StoreSettings) -> None:
    """Files that a job has written and not yet committed look like garbage, so nothing younger than a lease goes."""
    ages = [(time.time() - began / 1e6) / 3600 for began in leases.in_progress(store)]
    with suppress(ForeignError):
        table.vacuum(max([settings.retention_hours, *ages]))


def _latest(store: Store) -> dict[Attempt, dict[str, Any]]:
    return {Attempt(row["attempt"], row["run_id"]): row for row in runs.events(store)}


def _stored(store: Store, others: list[Attempt], current: Live | None) -> set[Attempt]:
    """The kept runs, and those of the `others` that have rows in a model table."""
    frames = [frame.select("attempt") for name in layout.MODEL_TABLES if others and (frame := store[name].read())]
    found = (
        {row.attempt for row in reduce(lambda one, other: one.union(other), frames).distinct().collect()}
        if frames
        else set()
    )
    return {*(run for run in others if run.attempt in found), *(current.kept if current else ())}


def _erase_from_stale_outputs(store: Store, now: Live, freed: list[Attempt]) -> None:
    """An output that nobody refreshes outlives its run. Users who have since left the source must still leave it."""
    kept_ids = {run.run_id for run in now.kept}
    if not any(run.run_id not in kept_ids for run in freed) or (users := store[layout.USERS].read()) is None:
        return
    before = users.where(F.col("attempt").isin([run.attempt for run in freed])).select("user_text").distinct()
    erased = before.join(models.rows_of(store, layout.USERS, now.run), "user_text", "left_anti")
    for name, columns in USER_COLUMNS.items():
        holder = store[name].holder()
        if holder is not None and holder not in kept_ids and not erased.isEmpty():
            for column in columns:
                match = F.col(f"stored.{column}").cast("string") == F.col("user_text")
                store[name].delete_matching(erased, match & (F.col("stored.run_id") == holder))
