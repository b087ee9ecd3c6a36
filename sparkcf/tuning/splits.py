"""Ways to hold events out of a block of histories. None depends on how the users are blocked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from sparkcf.config import Repeats
from sparkcf.data.dataset import Dataset
from sparkcf.data.hashing import sampled, uniform
from sparkcf.data.histories import Histories, Split
from sparkcf.data.matrix import Matrix
from sparkcf.data.request import Request
from sparkcf.data.stats import Stats

HELD_SHARE = 0.1
HELD_RATINGS = 200_000  # enough to choose a setting; larger inputs hold out from a sample of their users
PER_ITEM = 200  # ratings, on average, that a sample keeps: with fewer, plain models would win where they should not
FEWEST_USERS = 5_000


def _held_users(data: Dataset, seed: int) -> tuple[float, str]:
    """The share of the users from whom ratings are held out, and the salt of their draws."""
    return HELD_RATINGS / (HELD_SHARE * max(1, data.stats.ratings)), f"held users {seed}"


def trial_sample(data: Dataset, seed: int) -> tuple[Dataset, float]:
    """Enough of the users to choose on, with all those that `by_hash` holds ratings out from; and their share."""
    stats, (share, salt) = data.stats, _held_users(data, seed)
    share = max(share, PER_ITEM * stats.active_items / max(1, stats.ratings), FEWEST_USERS / max(1, stats.users))
    return (data.sample(share, salt), share) if share < 1 else (data, 1.0)


def by_hash(data: Dataset, seed: int) -> Callable[[Histories], Split]:
    """Hold out some pairs, with all their events, by a hash of the ids. Every user keeps one to train on."""
    item_keys = data.item_keys * np.uint64(3)  # 3: user 7 with item 7 must not cancel
    user_share, salt = _held_users(data, seed)

    def split(block: Histories) -> Split:
        out = block.spread(uniform(block.keys, salt) < user_share)
        pairs = block.spread(block.keys)[out] + item_keys[block.items[out]]
        out[out] = uniform(pairs, f"held ratings {seed}") < HELD_SHARE
        return Split.of(block, out & block.spread(block.row_sums(out) < block.counts))

    return split


def by_time(cut: float) -> Callable[[Histories], Split]:
    """Hold out all that came after the cut."""

    def split(block: Histories) -> Split:
        assert block.times is not None
        return Split.of(block, block.times > cut)

    return split


def by_last(block: Histories) -> Split:
    """Hold out each user's last event, with any at the same instant, unless that is all that they have."""
    assert block.times is not None
    latest = np.full(len(block), -np.inf)
    np.maximum.at(latest, block.rows, block.times)
    out = block.times == block.spread(latest)
    return Split.of(block, out & block.spread(block.row_sums(out) < block.counts))


@dataclass(frozen=True)
class HeldOut:
    """A request, and the answers that it is judged by. Among those, an item of -1 is one that the catalogue lacks."""

    request: Request
    ratings: Matrix  # of pairs that are not in the history, since the model has seen those
    relevant: Matrix  # what a list should have held

    @classmethod
    def of(cls, request: Request, future: Histories, stats: Stats, repeats: Repeats = "exclude") -> Self:
        def part(pairs: Matrix, repeats: Repeats) -> Matrix:
            if repeats != "include":
                pairs = pairs.where(request.histories.pairs.holds(pairs.rows, pairs.items) == (repeats == "only"))
            return replace(pairs, items=np.where(pairs.items < pairs.width, pairs.items, -1))

        return cls(request, part(future.matrix, "exclude"), part(stats.relevant(future), repeats))

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, rows: ndarray | slice) -> "HeldOut":
        return HeldOut(self.request.take(rows), self.ratings.take(rows), self.relevant.take(rows))

    def users(self, marks: ndarray, share: float = 1.0) -> "HeldOut":
        """A share of the users whose mark is not 0."""
        rows = np.flatnonzero(marks)
        return self.take(rows[sampled(self.ratings.keys[rows], share)])

    @property
    def returning(self) -> ndarray:
        """Which users have both a history and something relevant."""
        return (self.relevant.counts > 0) & (self.request.histories.counts > 0)
