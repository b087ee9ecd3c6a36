"""What `projection` and `svd` share: fill a user's row, and project it onto k directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy import ndarray

from sparkcf.config import Fill
from sparkcf.data.blocks import Sums
from sparkcf.data.dataset import Dataset
from sparkcf.data.histories import Split
from sparkcf.data.matrix import Matrix
from sparkcf.data.request import Request
from sparkcf.data.storable import stored
from sparkcf.models.base import (
    CITED,
    Answers,
    Scorer,
    Trainable,
    Trial,
    factors_of,
    product_scorer,
    with_ones,
    with_typical,
)
from sparkcf.models.projection.filled import Votes
from sparkcf.models.projection.spectrum import Spectrum, footprint
from sparkcf.numerics.effects import through_factors
from sparkcf.numerics.products import Entries
from sparkcf.numerics.tiles import spans

FIRST_SEARCH, LAST_SEARCH = 48, 384  # the search for k doubles from the first to the last while the error still falls
WORTH_DOUBLING = 0.0005  # the share of the error that the last doubling must have taken off

S = TypeVar("S", bound="Subspace")


@dataclass(frozen=True, kw_only=True)
class Subspace(Trainable):
    fill: Fill = stored("fill")
    seed: int = stored("seed")
    from_mean: bool = stored(
        "from_mean"
    )  # whether the user's mean is taken out before the projection and put back after it
    components: ndarray = stored("components")  # (m, k) V, with P = V Vᵀ
    spectrum: ndarray = stored("spectrum")  # (k,)
    trace: float = stored("trace")

    @classmethod
    def of(cls, data: Dataset, fill: Fill, from_mean: bool, found: Spectrum) -> Self:
        directions: dict[str, Any] = {"components": found.vectors, "spectrum": found.values, "trace": found.trace}
        return cls(stats=data.stats, fill=fill, seed=data.seed, from_mean=from_mean, **directions)

    @property
    def rank(self) -> int:
        return self.components.shape[1]

    def item_factors(self) -> ndarray:
        return self.components

    def item_directions(self) -> ndarray:
        """Without what all items share, which is the users' levels, and with weak components kept weak."""
        return (self.components - self.components.mean(0)) * np.sqrt(self.spectrum)

    @cached_property
    def _votes(self) -> Votes:
        return Votes.of(self.fill, self.stats.item_means, self.seed)

    @cached_property
    def _constant(self) -> ndarray:
        return self._votes.right.T @ self.components

    @cached_property
    def scoring_factors(self) -> ndarray:
        return with_ones(self.components)

    def levels(self, block: Matrix) -> ndarray:
        return block.means if self.from_mean else np.zeros(len(block))

    def user_factors(self, block: Matrix) -> ndarray:
        """z = (a − level) V for each filled row a."""
        return self._votes(block).minus(self.levels(block)).dot(self.components, self._constant)

    def reconstruct(self, factors: ndarray, block: Matrix, rows: ndarray, items: ndarray) -> ndarray:
        """level + z · V[q]: PCF's Eq. 7, its Eq. 6 where the level is 0, and Pear_After_SVD's Eq. 3."""
        values = self.levels(block)[rows]
        for span in spans(len(rows), self.rank):
            values[span] += np.vecdot(factors[rows[span]], self.components[items[span]])
        return values

    def estimate(self, request: Request, rows: ndarray, items: ndarray, unknown: ndarray, stddev: bool) -> Answers:
        values = self.reconstruct(factors_of(self, request), request.matrix, rows, items)
        return Answers(self.stats.or_baseline(values, request.matrix, rows, items, unknown), unknown)

    def scorer(self, request: Request) -> Scorer:
        return product_scorer(factors_of(self, request), self.levels(request.matrix), self.scoring_factors)

    @cached_property
    def _by_item(self) -> tuple[ndarray, ndarray, ndarray]:
        """What a rating adds to a user's (level, z); the slopes in those of each item's score; and a typical item's."""
        scored = self.scoring_factors.T.copy()
        rated = scored.copy()
        rated[:, 0] = 0
        return rated, scored, self.typical_item @ scored

    def probes(self, items: ndarray) -> ndarray:
        """(users, n + 1, k + 1) the slopes of the scores of `items`, and of a typical item, in (level, z)."""
        return with_typical(*self._by_item[1:], items)

    def strongest(self, block: Matrix, probes: ndarray) -> ndarray:
        """`because`, from what (level, z) loses without each like: its own cell, and its share in the user's mean.

        That is exact for a mean fill. Drawn votes are taken at their expectation, the user's mean.
        """
        rated, deviations = self._by_item[0], block.deviations
        of_mean = deviations / block.spread(np.maximum(block.counts - 1, 1))
        per_mean = np.zeros((len(block), self.rank + 1), np.float32)
        if self.from_mean:
            per_mean[:, 0], per_mean[:, 1:] = 1, -self._constant[0]
        if self.fill == "item_mean":
            own = block.values - self.stats.item_means[block.items]
        else:
            own = deviations + of_mean
            per_mean[:, 1:] += self._constant[0]
            per_mean -= block.dot(np.ones(len(block.items)), rated)
        entries = Entries(block.indptr, block.items, np.column_stack([own, of_mean]))
        return through_factors(entries, self.stats.liked(block.values), rated[:, None], per_mean, probes, CITED)

    def because(self, request: Request, items: ndarray) -> ndarray:
        return self.strongest(request.matrix, self.probes(items))

    def truncated(self, rank: int) -> Self:
        return replace(self, components=self.components[:, :rank].copy(), spectrum=self.spectrum[:rank])

    def estimates_by_rank(self, block: Matrix, rows: ndarray, items: ndarray) -> ndarray:
        """(pairs, k) the unclipped estimate with 1, 2, ... k components."""
        return self.levels(block)[rows, None] + np.cumsum(
            self.user_factors(block)[rows] * self.components[items], axis=1
        )

    def error_curve(self, trial: Trial) -> ndarray:
        """(k, 2) each rank up to this model's and its held-out RMSE, from one pass."""
        stats = self.stats

        def errors(split: Split) -> Sums:
            squares, count, asked = np.zeros(self.rank), 0, np.flatnonzero(split.future.counts)
            for span in spans(len(asked), 20 * self.rank):
                past, held = (part.take(asked[span]).matrix for part in split)
                held = held.where(stats.known[held.items])
                estimates = stats.clip(self.estimates_by_rank(past, held.rows, held.items))
                squares += ((estimates - held.values[:, None]) ** 2).sum(0)
                count += len(held.values)
            return squares, count

        squares, count = trial.splits.sum(errors)
        return np.column_stack([np.arange(1, self.rank + 1), np.sqrt(squares / max(1, count))])


def default_rank(data: Dataset) -> int:
    return min(FIRST_SEARCH, data.stats.items, data.stats.users)


def search_rank(trial: Trial, fit: Callable[[int, ndarray | None], S], given: int | None) -> tuple[S, ndarray]:
    """The model from `fit(rank, start)` at the `given` rank, or else at the best one; and its `error_curve`."""
    data = trial.past
    items, most = data.stats.items, min(data.stats.items, data.stats.users)
    rank, start = given or default_rank(data), None
    while not given and rank > 1 and not footprint(items, rank).within(data.memory):
        rank //= 2
    while True:
        model = fit(rank, start)
        curve = model.error_curve(trial)
        if given:
            return model, curve
        best, wider = int(curve[:, 1].argmin()) + 1 if model.rank else 0, min(most, 2 * rank)
        falling = best >= 0.8 * rank and curve[best - 1, 1] < (1 - WORTH_DOUBLING) * curve[(best - 1) // 2, 1]
        if not falling or wider == rank or wider > LAST_SEARCH or not footprint(items, wider).within(data.memory):
            return model.truncated(best), curve
        rank, start = wider, model.components
