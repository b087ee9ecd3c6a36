"""`predict`, `recommend` and `similar`: the live model's answers, into a table or back to the caller."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcf import inputs
from sparkcf.config import Settings
from sparkcf.errors import SparkcfError
from sparkcf.inputs import SourceLike
from sparkcf.pipeline import carousels, requests
from sparkcf.pipeline.outputs import LiveRun
from sparkcf.pipeline.requests import ItemLists
from sparkcf.pipeline.results import Answers
from sparkcf.spark import platform
from sparkcf.spark.files import shown
from sparkcf.spark.rows import Rows, as_frame
from sparkcf.store import layout, live, prune, reader, rules
from sparkcf.store.restrictions import ListOptions
from sparkcf.store.tables import Store, Table

log = logging.getLogger("sparkcf")

MAX_PRINTED = 10_000  # rows that a one-off returns without --output


def _output(store: Store, place: str | None, kind: str) -> Table:
    table = store.output(kind if place is None else place, kind)
    table.schema()
    return table


def _write(
    run: LiveRun,
    table: Table,
    settings: Settings,
    make: Callable[[LiveRun, Any], Rows],
    options: ListOptions | None = None,
    item_lists: ItemLists | None = None,
) -> Answers:
    """Write `make(run, options)` to the table."""
    store, first = run.store, run
    inside = table.is_inside  # a store that we only read may be read-only
    with store.leases.hold(settings.store.lease_minutes) if inside else nullcontext(0) as attempt:

        def write(run: LiveRun) -> LiveRun:
            own = options
            if options is not None and run.live.run != first.live.run:
                own = run.options_for(settings, item_lists)[0]
            if own is not None and table.kind in layout.TABLES:
                own = run.remembered(own, attempt)
            run.write(table, rules.without_forgotten(store, as_frame(store.spark, make(run, own))), own)
            return run

        if reader.require_live(store).run != run.live.run:  # while this job waited for its turn
            run = LiveRun.open(store)
        run = run.under_latest_rules(write)
    if inside and table.kind not in layout.TABLES and not store.place.exclusive:  # or else the next prune does it
        prune.vacuum(store, [table], live.with_retention(run.live, settings.store).retention_hours)
    written = table.read()
    assert written is not None
    fallback = F.col("source") == "fallback" if "source" in written.columns else F.lit(False)
    count, fallbacks, run_id = written.agg(F.count("*"), F.count_if(fallback), F.first("run_id")).collect()[0]
    if count and run_id != run.live.run.run_id:
        log.warning("The newer run %s has written this table meanwhile, and its rows stay", run_id)
    return Answers(run_id=run_id or run.live.run.run_id, table=shown(table.path), rows=count, fallbacks=fallbacks)


def predict(
    spark: SparkSession,
    pairs: SourceLike,
    store: str,
    settings: Settings,
    history: SourceLike | None = None,
    output: str | None = None,
) -> Answers:
    run = LiveRun.open(Store(spark, store))
    table = _output(run.store, output, layout.PREDICTIONS)
    run.fitted.models.require_predictor()
    asked = inputs.read_pairs(spark, pairs, settings.input)

    def answers(run: LiveRun, _: None) -> DataFrame:
        fitted = run.fitted
        given = None
        if history is not None:
            given = requests.histories(spark, history, fitted, settings, keyed=True, cached=cached)
        requests.check_items(asked, pairs, fitted.catalogue, settings)
        requests.check_users(asked, pairs, fitted, given, settings)
        return fitted.answers(fitted.models.require_predictor(), asked, given)

    with ExitStack() as cached:
        return _write(run, table, settings, answers)


def recommend(
    spark: SparkSession,
    store: str,
    settings: Settings,
    users: SourceLike | None = None,
    history: SourceLike | None = None,
    output: str | None = None,
    items: SourceLike | None = None,
    item_lists: ItemLists | None = None,
    by: str | None = None,
    recent: SourceLike | None = None,
) -> Answers:
    if by is not None and output is None:
        raise SparkcfError("--by needs --output TABLE: its lists have a table of their own.")
    run, one_off = LiveRun.open(Store(spark, store)), any(given is not None for given in (users, history, recent, by))
    table = _output(run.store, output, layout.RECOMMENDATIONS) if output is not None or not one_off else None
    if one_off and table and table.kind == layout.RECOMMENDATIONS:
        raise SparkcfError(
            "With --users, --history, --recent or --by, lists never replace the production table. "
            "Name another --output."
        )
    options, unknown = run.options_for(settings, item_lists)

    def asking(run: LiveRun) -> DataFrame | None:
        return requests.asking(spark, run.fitted, settings, cached, users, history, recent)

    def lists(run: LiveRun, options: ListOptions) -> Rows:
        if by is not None:
            return carousels.rows(run, options, asking(run), by, requests.item_details(spark, items, settings))
        return run.rows(layout.RECOMMENDATIONS, options, asking(run))

    with ExitStack() as cached:
        if table is not None:
            return _noting(unknown, _write(run, table, settings, lists, options, item_lists))
        rows = _collected(run, options, asking(run))
    if details := requests.item_details(spark, items, settings) or run.saved.details:
        rows = details.titled(rows, run.saved.catalogue)
    return _noting(unknown, Answers(run_id=run.live.run.run_id, recommendations=rows))


def _collected(run: LiveRun, options: ListOptions, listed: DataFrame | None) -> list[dict[str, Any]]:
    assert listed is not None
    most = listed.count() * min(options.n, len(run.fitted.catalogue))
    if most > MAX_PRINTED:
        raise SparkcfError(
            f"These lists take up to {most:,} rows, and at most {MAX_PRINTED:,} are printed. Give --output TABLE."
        )
    lists = as_frame(run.store.spark, run.rows(layout.RECOMMENDATIONS, options, listed))
    return list(platform.to_arrow(lists).sort_by([("user", "ascending"), ("rank", "ascending")]).to_pylist())


def similar(
    spark: SparkSession, store: str, settings: Settings, output: str | None = None, item_lists: ItemLists | None = None
) -> Answers:
    run = LiveRun.open(Store(spark, store))
    table = _output(run.store, output, layout.SIMILAR_ITEMS)
    options, unknown = run.options_for(settings, item_lists)
    written = _write(run, table, settings, lambda run, own: run.rows(layout.SIMILAR_ITEMS, own), options, item_lists)
    return _noting(unknown, written)


def _noting(unknown_ids: dict[str, int], answers: Answers) -> Answers:
    return answers.model_copy(update={"unknown_ids": unknown_ids}) if unknown_ids else answers
