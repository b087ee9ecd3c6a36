"""Recommendation lists and similar items, cut to N inside each tile."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import Any, cast

import numpy as np
from numpy import ndarray

from sparkcf.config import Repeats
from sparkcf.data.matrix import Matrix
from sparkcf.data.request import Request
from sparkcf.models.base import Answers, Embeds, Lists, Model, Relates, Scorer, blank_scorer, factors_of
from sparkcf.numerics.products import Entries
from sparkcf.numerics.shortlists import top_of_rows, top_of_tile
from sparkcf.numerics.tiles import offsets, spans
from sparkcf.ranking.choice import Choice
from sparkcf.ranking.reasons import Explainer

SIMILAR_AMONG = 20_000  # the most rated items, with whose factors each item's are compared


def recommend(
    model: Any,
    request: Request,
    n: int,
    allowed: ndarray | None = None,
    repeats: Repeats = "exclude",
    explain: bool = False,
) -> Lists:
    """Each user's best items among those `allowed`. With `explain`, also the reasons."""
    if not model.makes_lists or model.beta == np.inf:
        return _from_scores([model], request, n, allowed, repeats, explain)[0]
    found = model.top(request, min(n, model.stats.items), allowed, repeats, explain)
    if len(strangers := (~model.stats.says_something(request.matrix)).nonzero()[0]):
        plain = recommend(model.impersonal, request.take(strangers), n, allowed, repeats, explain)
        for own, theirs in zip(found, plain._replace(fallback=np.ones(len(strangers), bool)), strict=True):
            if own is not None:
                own[strangers] = theirs
    return found


def recommend_within(model: Any, request: Request, n: int, groups: Sequence[ndarray], repeats: Repeats) -> list[Lists]:
    """Explained lists within each group of ascending items. A model that scores every item does so once for all."""
    if model.makes_lists and model.beta < np.inf:
        masks = (np.bincount(group, minlength=model.stats.items) > 0 for group in groups)
        lengths = (min(n, len(group)) for group in groups)
        return [recommend(model, request, own, mask, repeats, True) for own, mask in zip(lengths, masks, strict=True)]
    (found,) = _from_scores([model], request, n, None, repeats, True, groups)
    assert found.reasons is not None
    assert found.because is not None
    runs = starmap(slice, pairwise(_starts(groups, n)))
    return [
        Lists(found.items[:, run], found.scores[:, run], found.fallback, found.reasons[:, run], found.because[:, run])
        for run in runs
    ]


def _starts(groups: Sequence[ndarray], n: int) -> ndarray:
    """Of each group's list, when they stand side by side."""
    return offsets(np.array([min(n, len(group)) for group in groups]))


def recommend_each(model: Model, betas: Sequence[float], request: Request, n: int, repeats: Repeats) -> list[Lists]:
    """Lists at each β, ascending. They share their scores."""
    variants = [replace(model, beta=float(beta)) for beta in betas]
    if model.makes_lists:
        return [recommend(variant, request, n, None, repeats) for variant in variants]
    return _from_scores(variants, request, n, None, repeats)


def _from_scores(
    variants: Sequence[Model],
    request: Request,
    n: int,
    allowed: ndarray | None,
    repeats: Repeats,
    explain: bool = False,
    groups: Sequence[ndarray] | None = None,
) -> list[Lists]:
    """With `groups`, a row holds a list for each, side by side. Only a single variant can be explained."""
    model, block = variants[0], request.matrix
    if explain and model.explains and model.embeds and model.beta < np.inf:  # scores and reasons both need them
        request = replace(request, factors=factors_of(cast(Embeds, model), request))
    scorer = model.scorer(request) if model.beta < np.inf else blank_scorer(request)
    fallback, left_out = _strangers(block, scorer), request.left_out(model.stats, repeats)
    choice = Choice(left_out, block if repeats == "only" else None, allowed, groups, n)
    explainer = Explainer(model, scorer, choice) if explain else None
    personal = [variant for variant in variants if variant.beta < np.inf]
    found = choice.best(explainer.scorer if explainer else scorer, personal) if personal else []
    if personal and np.count_nonzero(fallback):
        strangers = np.flatnonzero(fallback)
        (plain,) = choice.take(strangers).best(blank_scorer(request.take(strangers)), [model.impersonal])
        for items, scores in found:
            items[strangers], scores[strangers] = plain
    if len(personal) < len(variants):
        found += choice.best(blank_scorer(request), variants[len(personal) :])
    results = [Lists(items, scores, fallback) for items, scores in found]
    return [explainer.explained(request, results[0], repeats)] if explainer else results


def _strangers(block: Matrix, scorer: Scorer) -> ndarray:
    return block.indptr[1:] == block.indptr[:-1] if scorer.no_evidence is None else scorer.no_evidence


def pair_scores(model: Any, request: Request, rows: ndarray, items: ndarray, repeats: Repeats = "exclude") -> Answers:
    """The list score of each (row, item), for ascending `rows`. An unknown item scores 0."""
    block, values = request.matrix, np.zeros(len(rows))
    if model.makes_lists:
        strangers = ~model.stats.says_something(block)
        values = model.pair_scores(
            request, offsets(np.bincount(rows, minlength=len(block))), np.maximum(items, 0), repeats
        )
    else:
        scorer = model.scorer(request)
        strangers = _strangers(block, scorer)
        for span in spans(len(block), block.width):
            pairs = slice(*np.searchsorted(rows, [span.start, span.stop]))
            values[pairs] = scorer.tile(span)[rows[pairs] - span.start, items[pairs]] * (model.beta < np.inf)
        values += np.maximum(model.list_term[items], 0)
    values = np.where(strangers[rows], model.standing[items], values)
    return Answers(np.where(items < 0, 0, values), (items < 0) | strangers[rows])


def similar(model: Model, items: slice, n: int, allowed: ndarray | None = None) -> Lists:
    """The items most like each of a run of items."""
    shape = (items.stop - items.start, min(n, model.stats.items))
    found = Lists(np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32), np.zeros(shape[0], bool))
    if model.relates:
        weights = cast(Relates, model).related(items)
        rows = Entries(weights.indptr, weights.indices, weights.data).frozen()
        return Lists(*top_of_rows(rows, items.start, allowed, shape[1]), found.fallback)
    usable, order = model.scored if allowed is None else model.scored & allowed, model.by_standing
    among = np.sort(order[usable[order]][: max(n + 1, SIMILAR_AMONG * model.embeds)])
    likeness = model.likeness(among)
    for span in spans(shape[0] if len(among) else 0, len(among)):
        own = slice(items.start + span.start, items.start + span.stop)
        places = among.searchsorted(np.arange(own.start, own.stop + 1))  # so that a row's own item is barred
        best, scores = top_of_tile(likeness(own), np.zeros(len(among)), (places, np.arange(len(among))), n)
        found.items[span, : best.shape[1]], found.scores[span, : best.shape[1]] = among[best], scores
    return found
