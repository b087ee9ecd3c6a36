"""`predict`, `recommend` and `similar`: the live model's answers, into a table or back to the caller."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from numpy import ndarray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcf import inputs
from sparkcf.config import Settings
from sparkcf.errors import SparkcfError
from sparkcf.hadoop import shown
from sparkcf.models.filters import Filters
from sparkcf.pipeline import requests
from sparkcf.spark.fitted import Fitted
from sparkcf.store import layout, leases, live, models, prune, runs
from sparkcf.store.layout import Live
from sparkcf.store.tables import Store, Table

log = logging.getLogger("sparkcf")

MAX_PRINTED = 10_000  # rows that a one-off returns without --output


@dataclass(frozen=True)
class Opened:
    store: Store
    live: Live
    fitted: Fitted
    filters: Filters  # the live run's own
    settings: Settings

    @classmethod
    def at(cls, spark: SparkSession, root: str, settings: Settings) -> "Opened":
        store = Store(spark, root)
        now = live.require(store)
        runs.events(store)  # refuses a store that a newer release has written to
        saved, fitted = models.load(store, now.run)
        return cls(store, now, fitted, saved.filters, settings)

    def allowed(self) -> ndarray | None:
        return requests.filters(self.store.spark, self.fitted.catalogue, self.settings, self.filters).allowed

    def output(self, place: str | None, kind: str) -> Table:
        table = self.store.output(kind if place is None else place, kind)
        table.read()
        return table

    def write(self, table: Table, rows: DataFrame) -> dict[str, Any]:
        log.info("Writing %s", shown(table.path))
        inside = table.path.startswith(f"{self.store.root}/")  # a store that we only read may be read-only
        with (
            leases.lease(self.store, live.ticket(self.live), self.settings.store.lease_minutes)
            if inside
            else nullcontext()
        ):
            live.write_output(table, rows, self.live)
        if inside and table.kind not in layout.TABLES:  # prune does not know this one
            prune.vacuum(self.store, table, self.settings.store)
        written = table.read()
        assert written is not None
        fallback = F.col("source") == "fallback" if "source" in written.columns else F.lit(False)
        count, fallbacks, run_id = written.agg(F.count("*"), F.count_if(fallback), F.first("run_id")).collect()[0]
        if count and run_id != self.live.run.run_id:
            log.warning("The newer run %s has written this table meanwhile, and its rows stay", run_id)
        return {
            "run_id": run_id or self.live.run.run_id,
            "table": shown(table.path),
            "rows": count,
            "fallbacks": fallbacks,
        }


def predict(
    spark: SparkSession,
    pairs: str,
    store: str,
    settings: Settings,
    history: str | None = None,
    output: str | None = None,
) -> dict[str, Any]:
    opened = Opened.at(spark, store, settings)
    fitted, table = opened.fitted, opened.output(output, layout.PREDICTIONS)
    model = fitted.models.require_predictor()
    asked = inputs.read_pairs(spark, pairs, settings.input)
    given = requests.histories(spark, history, fitted, settings, keyed=True) if history is not None else None
    requests.check_items(asked, pairs, fitted.catalogue, settings)
    requests.check_users(asked, pairs, fitted, given, settings)
    return opened.write(table, fitted.answers(model, asked, given))


def recommend(
    spark: SparkSession,
    store: str,
    settings: Settings,
    users: str | None = None,
    history: str | None = None,
    output: str | None = None,
    items: str | None = None,
) -> dict[str, Any]:
    opened = Opened.at(spark, store, settings)
    fitted, one_off = opened.fitted, users is not None or history is not None
    table = opened.output(output, layout.RECOMMENDATIONS) if output is not None or not one_off else None
    if one_off and table and table.kind == layout.RECOMMENDATIONS:
        raise SparkcfError(
            "With --users or --history, lists never replace the production table. Name another --output."
        )
    allowed = opened.allowed()
    asking = (
        requests.histories(spark, history, fitted, settings, keyed=users is not None) if history is not None else None
    )
    if users is not None:
        named = inputs.read_ids(spark, users, "user", settings.input).distinct()
        requests.check_users(named, users, fitted, asking, settings)
        asking = fitted.with_histories(named, asking)
    lists = fitted.recommendations(settings.lists.n, allowed, asking)
    if table is not None:
        return opened.write(table, lists)

    assert asking is not None
    most = asking.count() * min(settings.lists.n, len(fitted.catalogue))
    if most > MAX_PRINTED:
        raise SparkcfError(
            f"These lists take up to {most:,} rows, and at most {MAX_PRINTED:,} are printed. Give --output TABLE."
        )
    rows = lists.toArrow().sort_by([("user", "ascending"), ("rank", "ascending")]).to_pylist()
    return {"run_id": opened.live.run.run_id, "recommendations": requests.titled(spark, rows, items, settings)}


def similar(spark: SparkSession, store: str, settings: Settings, output: str | None = None) -> dict[str, Any]:
    opened = Opened.at(spark, store, settings)
    table = opened.output(output, layout.SIMILAR_ITEMS)
    return opened.write(table, opened.fitted.similar_items(settings.lists.n, opened.allowed()))
