"""The tables that follow the live run: its lists, similar items and neighbours."""

import logging
from collections.abc import Callable

from numpy import ndarray
from pyspark.sql import DataFrame

from sparkcf.hadoop import shown
from sparkcf.spark.fitted import Fitted
from sparkcf.store import layout, live, models
from sparkcf.store.layout import Live
from sparkcf.store.tables import Store

log = logging.getLogger("sparkcf")

LISTS = (layout.RECOMMENDATIONS, layout.SIMILAR_ITEMS)


def refresh(store: Store, now: Live, fitted: Fitted, names: list[str], n: int, allowed: ndarray | None) -> None:
    """Bring the id types and the named tables in line with the live run; `neighbours` only if it has them."""
    makers: dict[str, Callable[[], DataFrame]] = {
        layout.RECOMMENDATIONS: lambda: fitted.recommendations(n, allowed),
        layout.SIMILAR_ITEMS: lambda: fitted.similar_items(n, allowed),
        layout.NEIGHBOURS: fitted.neighbours,
    }
    for name in names:
        if name != layout.NEIGHBOURS or fitted.models.ranker.needs_peers:
            log.info("Writing %s", shown(store[name].path))
            live.write_output(store[name], makers[name](), now)
    models.match_types(store, fitted)  # last: a new schema ends any read of the table that has already been planned
