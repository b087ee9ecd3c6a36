"""Choosing each user's best items from a model's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from sparkcf.data.matrix import Matrix
from sparkcf.models.base import Model, Scorer
from sparkcf.numerics.shortlists import top_of_product, top_of_tile
from sparkcf.numerics.tiles import spans

SHARED_TILE = 30_000  # items, up to which several variants' lists are quicker from one tile of sparse scores

Top = tuple[ndarray, ndarray]  # items and scores, as in `Lists`


def restrict(scores: ndarray, allowed: ndarray | None) -> ndarray:
    return scores if allowed is None else np.where(allowed, scores, np.float32(-np.inf))


class Choice(NamedTuple):
    """What the lists of a block of users may hold."""

    barred: Matrix
    among: Matrix | None  # each user's only items
    allowed: ndarray | None
    groups: Sequence[ndarray] | None  # of ascending items. A row then holds a list for each, side by side
    n: int

    def take(self, rows: ndarray) -> "Choice":
        return self._replace(barred=self.barred.take(rows), among=None if self.among is None else self.among.take(rows))

    def best(self, scorer: Scorer, variants: Sequence[Model]) -> list[Top]:
        """For each variant, by the scores plus its `list_term`."""
        barred, allowed = self.barred, self.allowed
        terms = [restrict(variant.list_term, allowed) for variant in variants]
        shared = len(variants) > 1 and barred.width <= SHARED_TILE
        if scorer.product and self.among is None and self.groups is None and not shared:
            orders = (variant.by_list_term for variant in variants)
            usable = (order if allowed is None else order[allowed[order]] for order in orders)
            return [
                top_of_product(scorer.product, term, order, (barred.indptr, barred.items), self.n)
                for term, order in zip(terms, usable, strict=True)
            ]
        parts = []
        for span in spans(len(barred), barred.width):
            tile = scorer.tile(span)
            if self.among is not None:
                cells = self.among.cells(span)
                own, tile = tile[cells], np.full_like(tile, -np.inf)
                tile[cells] = own
            parts.append([self._of_tile(tile, span, term) for term in terms])
        if not parts:  # there are no users
            return [self._of_tile(np.zeros((0, barred.width), np.float32), slice(0, 0), term) for term in terms]
        return parts[0] if len(parts) == 1 else [_joined(tops, 0) for tops in zip(*parts, strict=True)]

    def _of_tile(self, tile: ndarray, span: slice, term: ndarray) -> Top:
        if self.groups is None:
            return top_of_tile(tile, term, (self.barred.indptr[span.start : span.stop + 1], self.barred.items), self.n)
        tile[self.barred.cells(span)] = -np.inf
        none = np.zeros(len(tile) + 1, np.int32), np.zeros(0, np.int32)
        tops = [top_of_tile(tile.take(group, axis=1), term[group], none, self.n) for group in self.groups]
        return _joined([(group[places], own) for group, (places, own) in zip(self.groups, tops, strict=True)], 1)


def _joined(tops: Sequence[Top], axis: int) -> Top:
    items, scores = zip(*tops, strict=True)
    return np.concatenate(items, axis, dtype=np.int32), np.concatenate(scores, axis)
