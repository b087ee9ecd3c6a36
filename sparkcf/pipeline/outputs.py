"""The tables that follow the live run: its lists, similar items and neighbours."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type

from sparkcf.config import Settings
from sparkcf.models.trending import Trending
from sparkcf.numerics.topn import top_n
from sparkcf.pipeline import requests
from sparkcf.pipeline.requests import ItemLists
from sparkcf.spark.files import shown
from sparkcf.spark.fitted import Fitted
from sparkcf.spark.rows import Rows
from sparkcf.store import format_1, layout, live, models, reader, restrictions, runs
from sparkcf.store.codec import Saved
from sparkcf.store.layout import Attempt, Live
from sparkcf.store.record import RunRecord
from sparkcf.store.restrictions import ListOptions
from sparkcf.store.tables import Store, Table

log = logging.getLogger("sparkcf")

T = TypeVar("T")


@dataclass(frozen=True)
class LiveRun:
    """The run that answers, under the store's rules as they stood in `live`."""

    store: Store
    live: Live
    saved: Saved
    record: RunRecord
    fitted: Fitted

    @classmethod
    def open(cls, store: Store) -> Self:
        now = reader.require_live(store)
        runs.events(store)  # refuses a store that a newer release has written to
        return cls.at(store, now)

    @classmethod
    def at(cls, store: Store, now: Live) -> Self:
        stored, users = models.load(store, now.run)
        saved = stored.saved
        return cls(store, now, saved, stored.record, Fitted(saved.models, saved.catalogue, store.spark, users))

    @cached_property
    def own_options(self) -> ListOptions:
        """How the run was told to make its lists."""
        pairs = restrictions.load_pairs(self.store, self.live.run.attempt)
        own = self.record.settings["lists"]
        return ListOptions(own["n"], self.saved.filters, pairs, repeats=own["repeats"])

    @property
    def withdrawn(self) -> np.ndarray:
        return restrictions.withdrawn(self.store, self.fitted.catalogue)

    def allowed(self, options: ListOptions) -> np.ndarray | None:
        return restrictions.allowed(self.store, options.filters, self.fitted.catalogue)

    def options_for(self, settings: Settings, lists: ItemLists | None = None) -> tuple[ListOptions, dict[str, int]]:
        """`lists.n`, and the allow and deny lists that are asked for or else the run's own; and their unknown ids."""
        given = requests.restrictions(self.store.spark, self.fitted.catalogue, settings, self.saved.filters, lists)
        pairs = given.pairs if "deny" in given.unknown else self.own_options.pairs
        repeats = settings.lists.repeats if "repeats" in settings.lists.model_fields_set else self.own_options.repeats
        return ListOptions(settings.lists.n, given.filters, pairs, repeats=repeats), given.unknown

    def remembered(self, options: ListOptions, attempt: int) -> ListOptions:
        """`options`, with their lists stored under `attempt`."""
        job = Attempt(attempt, self.live.run.run_id)
        saved_as = restrictions.save(self.store, job, self.fitted.catalogue, options.filters, options.pairs)
        return replace(options, saved_as=saved_as)

    def options_of(self, name: str) -> ListOptions:
        """How the table of this name was last made."""
        notes = format_1.list_notes(self.store[name].notes() or {}, self.store[name])
        n, repeats = notes.get("n", self.own_options.n), notes.get("repeats", self.own_options.repeats)
        if (attempt := notes.get("restrictions")) is None:
            return replace(self.own_options, n=n, repeats=repeats)
        filters = restrictions.load_filters(self.store, attempt, self.fitted.catalogue)
        return ListOptions(n, filters, restrictions.load_pairs(self.store, attempt), attempt, repeats)

    def rows(self, name: str, options: ListOptions, users: DataFrame | None = None) -> Rows:
        """The rows of an output. `users` are `user_rows` to list for, in place of every training user."""
        if name == layout.NEIGHBOURS:
            return self.fitted.neighbours()
        allowed = self.allowed(options)
        if name == layout.SIMILAR_ITEMS:
            return self.fitted.similar_items(options.n, allowed)
        return self.fitted.recommendations(options.n, allowed, users, options.pairs, options.repeats, self.withdrawn)

    def default_list(self, options: ListOptions) -> pa.Table:
        """What to show a user who has no rows."""
        catalogue, scores = self.fitted.catalogue, Trending(stats=self.fitted.stats, beta=np.inf).list_term
        allowed = self.allowed(options)
        items, best = top_n(np.where(True if allowed is None else allowed, scores, -np.inf)[None], options.n)
        filled = np.isfinite(best)
        ranks = np.arange(1, filled.sum() + 1, dtype=np.int32)
        return pa.table({"rank": ranks, "item": catalogue.ids.take(items[filled]), "score": best[filled].astype(float)})

    def write(self, table: Table, rows: Rows, options: ListOptions | None = None) -> None:
        log.info("Writing %s", shown(table.path))
        notes = {"n": options.n, "restrictions": options.saved_as, "repeats": options.repeats} if options else {}
        notes = {name: value for name, value in notes.items() if value is not None}
        if options and table.kind == layout.RECOMMENDATIONS:  # first, so that a retry need only look at the lists
            live.write_output(self.store, self.store[layout.DEFAULT_LIST], self.default_list(options), self.live, {})
        live.write_output(self.store, table, rows, self.live, notes)

    def under_latest_rules(self, work: Callable[[Self], T]) -> T:
        """`work(run)`, and again for as long as someone forgets or withdraws while it is being done."""
        run = self
        while True:
            result = work(run)
            if reader.require_live(self.store).rules == run.live.rules:
                return result
            run = self.open(self.store)

    def existing_outputs(self) -> list[str]:
        return [name for name in (*layout.LIST_TABLES, layout.NEIGHBOURS) if self.store[name].notes()]

    def refresh(self, tables: Mapping[str, ListOptions]) -> None:
        """Bring the id types and these tables in line with the live run; `neighbours` only if it has them."""

        def write_all(run: Self) -> None:
            for name, options in tables.items():
                options = options if run.live.run == self.live.run else run.options_of(name)
                if name != layout.NEIGHBOURS or run.fitted.models.ranker.needs_peers:
                    log.info("Making %s", name)
                    run.write(self.store[name], run.rows(name, options), options)
            models.match_types(self.store, from_arrow_type(run.saved.catalogue.ids.type), run.fitted.user_type)

        self.under_latest_rules(write_all)
