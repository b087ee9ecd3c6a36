"""Users' events, and their split into a past and a future."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from sparkcf.config import Kind
from sparkcf.data.cached import cached_property
from sparkcf.data.matrix import Matrix
from sparkcf.data.repeats import event_order, firsts, merged_values
from sparkcf.data.rows import UserRows
from sparkcf.numerics.compiled import compiled
from sparkcf.numerics.tiles import offsets

NO_TIME, NO_TYPE = -np.inf, -1


@dataclass(frozen=True)
class Histories(UserRows):
    """A block of users' events, by item and then by time. With neither times nor types, repeats are already merged.

    An item that the catalogue lacks has a position of `width` or more.
    """

    PER_ENTRY = ("items", "values", "times", "types")

    kind: Kind = "ratings"
    times: ndarray | None = None  # epoch seconds, or places in an order
    types: ndarray | None = None  # int8 places among `Stats.event_types`
    merged: int = 0  # input rows that were merged into another

    @classmethod
    def collect(
        cls,
        rows: ndarray,
        items: ndarray,
        values: ndarray,
        times: ndarray | None = None,
        types: ndarray | None = None,
        *,
        width: int,
        keys: ndarray,
        kind: Kind,
        users: Any = None,
    ) -> Self:
        """From events in any order. `rows` are their users' places among `keys`."""
        pairs = rows.astype(np.int64, copy=False) << 32 | items
        order = pairs.argsort()
        indptr, items, has_repeats = _unpacked(pairs, order, len(keys))
        if has_repeats:
            event_order(pairs, order, values, times, types)
        values = values[order]
        times, types = None if times is None else times[order], None if types is None else types[order]
        block = cls(indptr, items, values, width, keys, users, kind, times, types)
        if has_repeats and times is None and types is None:
            merged = merged_values(block.firsts, values, None, kind)
            return replace(block.where(block.firsts), values=merged, merged=len(values) - len(merged))
        return block

    @classmethod
    def of(cls, matrix: Matrix, kind: Kind = "ratings") -> Self:
        return cls(matrix.indptr, matrix.items, matrix.values, matrix.width, matrix.keys, matrix.users, kind)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The users of all the parts, without their ids, in the order of their keys."""
        names = [name for name in (*cls.PER_ENTRY, "keys") if getattr(parts[0], name) is not None]
        columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        indptr = offsets(np.concatenate([part.counts for part in parts]))
        return replace(parts[0], indptr=indptr, users=None, merged=0, **columns).take(columns["keys"].argsort())

    @cached_property
    def firsts(self) -> ndarray:
        """Which events are the first of their user and item."""
        first = firsts(self.items)
        if len(self) > 1:
            first[self.indptr[:-1][self.counts > 0]] = True
        return first

    @property
    def lasts(self) -> ndarray:
        return np.append(self.firsts[1:], True)[: len(self.items)]

    @cached_property
    def pairs(self) -> Matrix:
        """One value for each pair that has an event. Among events and counts, it is 0 or less for a rejected item."""
        indptr, items, values = self.indptr, self.items, self.values
        if (self.times is not None or self.types is not None) and np.count_nonzero(first := self.firsts) < len(first):
            indptr, items, values = (
                offsets(first)[indptr],
                items[first],
                merged_values(first, values, self.times, self.kind),
            )
        return Matrix(indptr, items, values, self.width, self.keys, self.users)

    @cached_property
    def matrix(self) -> Matrix:
        """The evidence of taste: `pairs`, without what was disliked or returned."""
        pairs = self.pairs
        return pairs if self.kind == "ratings" or (kept := pairs.values > 0).all() else pairs.where(kept)

    @cached_property
    def positive(self) -> Self:
        """The events behind `matrix`: neither negative ones, nor any of an item that ended up rejected."""
        if self.kind == "ratings" or self.values.min(initial=1) > 0:
            return self
        return self.where((self.values > 0) & (self.pairs.values > 0)[np.cumsum(self.firsts) - 1])

    def known(self) -> Self:
        """Without the items that the catalogue lacks."""
        return self.where(self.items < self.width)


@compiled
def _unpacked(pairs: ndarray, order: ndarray, users: int) -> tuple[ndarray, ndarray, bool]:
    """Where each row starts, the items in this order, and whether any pair comes twice."""
    indptr, items, has_repeats = np.zeros(users + 1, np.int32), np.empty(len(order), np.int32), False
    for place in range(len(order)):
        pair = pairs[order[place]]
        if not 0 <= pair >> 32 < users:
            raise IndexError("An event has no user, or no item.")
        indptr[(pair >> 32) + 1] += 1
        items[place] = pair & 0xFFFFFFFF
        has_repeats |= place > 0 and pair == pairs[order[place - 1]]
    for user in range(users):
        indptr[user + 1] += indptr[user]
    return indptr, items, has_repeats


class Split(NamedTuple):
    """The same users twice."""

    past: Histories  # what a model may learn from, and is asked with
    future: Histories  # what it is judged on

    @classmethod
    def of(cls, histories: Histories, held: ndarray) -> "Split":
        """With the events marked in `held` as the future."""
        return cls(histories.where(~held), replace(histories.where(held), users=None))
