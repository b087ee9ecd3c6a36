"""A few test users' histories beside their lists, for the report. They are drawn by a hash, whatever their hits."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from sparkcf.config import ListSettings
from sparkcf.data.hashing import uniform
from sparkcf.data.item_details import ItemDetails
from sparkcf.evaluation.cases import Cases
from sparkcf.evaluation.frequent import frequencies
from sparkcf.evaluation.splits import moment
from sparkcf.models.base import REASONS, Lists, Model
from sparkcf.ranking import lists
from sparkcf.spark.scoring import Scoring
from sparkcf.spark.stream import Stream

USERS, HISTORY_ROWS, MISSED_ROWS = 4, 10, 5
TELLING = 3  # users with fewer items in their history are shown only for want of others


@dataclass(frozen=True)
class Example:
    draw: float
    case: Cases  # of one user
    found: Lists


def examples(scoring: Scoring, cases: Stream, settings: ListSettings, details: ItemDetails | None) -> dict[str, Any]:
    model, catalogue = scoring.model, scoring.catalogue
    titles = None if details is None else details.titles(catalogue)

    def named(place: int) -> dict[str, Any]:
        return {"item": catalogue.ids[place].as_py(), "title": None if titles is None else titles[place].as_py()}

    (drawn,) = scoring.apply(cases, lambda ready, block: _drawn(ready, block, settings)).sum(lambda own: (own,))
    chosen = sorted(drawn, key=attrgetter("draw"))[:USERS]
    return {"model": model.name, "users": [_described(example, model, settings, named) for example in chosen]}


def _drawn(model: Model, block: Cases, settings: ListSettings) -> list[Example]:
    rows = np.flatnonzero(block.held_out(model.stats, settings.repeats).returning)
    draws = uniform(block.future.keys, "examples") + (block.request.matrix.counts < TELLING)
    found = []
    for row in rows[np.argsort(draws[rows])[:USERS]]:
        case = block.take(np.array([row]))
        own = lists.recommend(model, case.request, settings.n, repeats=settings.repeats, explain=True)
        found.append(Example(draws[row], case, own))
    return found


def _described(
    example: Example, model: Model, settings: ListSettings, named: Callable[[int], dict[str, Any]]
) -> dict[str, Any]:
    stats, found, past = model.stats, example.found, example.case.request.histories
    assert found.reasons is not None
    assert found.because is not None
    pairs, counts = past.matrix, frequencies(past).values
    latest = np.zeros(len(counts)) if past.times is None else past.positive.times[past.positive.lasts]
    wanted = example.case.held_out(stats, settings.repeats).relevant.items
    filled = np.flatnonzero(np.isfinite(found.scores[0]))
    items, reasons, because = found.items[0, filled], found.reasons[0, filled], found.because[0, filled]

    def entry(item: int) -> dict[str, Any]:
        """With what the history holds of it."""
        if item not in pairs.items:
            return named(item)
        at = np.searchsorted(pairs.items, item)
        own = {"rating": pairs.values[at]} if stats.kind == "ratings" else {"count": counts[at]}
        dated = stats.order == "time" and np.isfinite(latest[at])
        return named(item) | own | ({"date": moment(latest[at]).date()} if dated else {})

    history = [entry(item) for item in pairs.items[np.lexsort((-pairs.values, -counts, -latest))[:HISTORY_ROWS]]]
    listed = [
        entry(item)
        | {"reason": REASONS[reason], "hit": item in wanted, "because": [named(c) for c in cited if 0 <= c != item]}
        for item, reason, cited in zip(items, reasons, because, strict=True)
    ]
    missed = wanted[(wanted >= 0) & ~np.isin(wanted, items)]
    return {
        "user": past.users[0].as_py(),
        "history": history,
        "had": len(counts),
        "listed": listed,
        "wanted": len(wanted),
        "missed": [named(item) for item in missed[:MISSED_ROWS]],
    }
