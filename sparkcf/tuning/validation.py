"""How good a trial fit is on its held-out ratings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy import ndarray

from sparkcf.data.blocks import Blocks, Sums
from sparkcf.data.dataset import Dataset
from sparkcf.data.histories import Histories, Split
from sparkcf.data.request import Request
from sparkcf.models.base import Model
from sparkcf.ranking.lists import recommend_each
from sparkcf.ranking.passes import with_models
from sparkcf.ranking.predictions import predict
from sparkcf.tuning.metrics import Sample, error_moments, list_measures, mae_rmse, moments
from sparkcf.tuning.splits import HeldOut, by_hash, by_last, by_time, trial_sample

M = TypeVar("M", bound=Model)

LIST_LENGTH = 10
LIST_USERS = (3_000, 8_000)  # users whose lists are judged: the more, the narrower the catalogue
LIST_CELLS = 50_000_000
WINDOWS = 3
FEWEST_RETURNING, FEWEST_LAST = 50, 10  # users, below which a window, or the last events, say too little
CLEAR_LEAD = 2  # standard errors
JOINED_RATINGS = 20_000  # held-out ratings judged where each costs a sweep over other users


@dataclass(frozen=True)
class Quality:
    """Held-out figures, with standard errors. A model that can only rank is judged on its means' predictions."""

    LISTS: ClassVar = ("users", "ndcg", "ndcg_se", "popular_ndcg", "split")

    ratings: int = 0
    mae: float | None = None
    rmse: float | None = None
    error_ratio: float | None = None  # RMSE over that of the global mean
    error_ratio_se: float = 0.0
    users: int = 0
    ndcg: float | None = None
    ndcg_se: float = 0.0
    popular_ndcg: float | None = None  # of `trending`, where there are times
    split: str = "hash"  # on which the lists were judged
    share: float = 1.0  # of the users, on whom a hashed trial was made


@dataclass(frozen=True)
class Validation:
    """A split, and the measures of any model on it."""

    past: Dataset
    splits: Blocks[Split]
    held_out: Blocks[HeldOut]
    kind: Literal["hash", "time", "last"]
    share: float = 1.0

    @classmethod
    def _by(cls, data: Dataset, kind: Any, split: Callable[[Histories], Split]) -> Self:
        stats, repeats, splits = data.stats, data.repeats, data.histories.map(split)
        splits = splits.cached() if kind == "hash" else splits  # the others cost less to make again than to keep
        held_out = splits.map(lambda split: HeldOut.of(Request(split.past), split.future, stats, repeats))
        timeline = data.timeline.at_cut() if data.timeline and kind == "time" else None
        return cls(data.part(splits.map(lambda split: split.past), timeline), splits, held_out, kind)

    @classmethod
    def of(cls, data: Dataset, salt: int = 0) -> Self:
        """By a hash of the pairs. `release` frees it."""
        return cls._by(data, "hash", by_hash(data, data.seed + salt))

    @classmethod
    def on_sample(cls, data: Dataset) -> Self:
        """`of`, with the same ratings held out, but without most other users of a large input."""
        sample, share = trial_sample(data, data.seed)
        return replace(cls._by(sample, "hash", by_hash(data, data.seed)), share=share)

    @classmethod
    def ahead(cls, data: Dataset) -> Self | None:
        """On the future: the last window or, where too few users come back in it, each one's last event."""
        if data.timeline and len(data.timeline.cuts) > 1:
            by_window = cls._by(data, "time", by_time(data.timeline.cuts[0]))
            if by_window.returning_users >= FEWEST_RETURNING:
                return by_window
        if data.order and (by_event := cls._by(data, "last", by_last)).returning_users >= FEWEST_LAST:
            return by_event
        return None

    def earlier(self) -> Iterator[Self]:
        trial = self
        for back in range(1, WINDOWS):
            past = trial.past
            if self.kind == "time" and not (past.timeline and past.timeline.cuts):
                return
            if self.kind == "hash":
                trial = self.of(self.past, back)
            else:
                trial = self._by(
                    past,
                    self.kind,
                    by_time(past.timeline.cuts[0]) if past.timeline and self.kind == "time" else by_last,
                )
            try:
                yield trial
            finally:
                trial.release()

    def release(self) -> None:
        self.past.release()
        if self.kind == "hash":
            self.splits.release()

    @cached_property
    def _sizes(self) -> Sums:
        return self.held_out.sum(lambda held: (len(held.ratings.values), np.count_nonzero(held.returning)))

    @property
    def held_ratings(self) -> int:
        return int(self._sizes[0])

    @property
    def returning_users(self) -> int:
        return int(self._sizes[1])

    def _sum(self, models: Sequence[Model], function: Callable[[Sequence[Model], HeldOut], Sums]) -> Sums:
        return tuple(with_models(self.held_out, models, self.past.peers, function).sum(lambda sums: sums))

    def rating_errors(self, models: Sequence[Model]) -> list[Sample]:
        """Each model's `error_moments` on the held-out ratings, with the global mean's squared error beside them."""
        share = JOINED_RATINGS / max(1, self.held_ratings) if models[0].needs_peers else 1

        def errors(ready: Sequence[Model], held: HeldOut) -> Sums:
            held = held.users(held.ratings.counts, share)
            truth = held.ratings
            trivial = (truth.values - ready[0].stats.mean) ** 2
            answers = (predict(model, held.request, truth.rows, truth.items, stddev=False) for model in ready)
            return tuple(error_moments(answer.values, truth.values, trivial) for answer in answers)

        return [Sample(total) for total in self._sum(models, errors)]

    def list_gains(self, model: Model, betas: ndarray) -> Sample:
        """nDCG on the held-out likes, for each β."""
        share = np.clip(LIST_CELLS / model.stats.items, *LIST_USERS) / max(1, self.returning_users)
        repeats = self.past.repeats

        def gains(ready: Sequence[Model], held: HeldOut) -> Sums:
            held = held.users(held.returning, share)
            every = recommend_each(ready[0], betas.tolist(), held.request, LIST_LENGTH, repeats)
            return (moments(*(list_measures(lists, held.relevant, LIST_LENGTH)[0] for lists in every)),)

        return Sample(self._sum([model], gains)[0])

    def ndcg(self, model: Model) -> float:
        return float(self.list_gains(model, model.betas[:1]).means[0])

    def rmse(self, models: Sequence[Model]) -> list[float]:
        return [mae_rmse(sample)[1] for sample in self.rating_errors(models)]


def judge_lists(validation: Validation, model: M) -> tuple[M, Quality]:
    """The model with its best β, and the quality of its lists."""
    betas = np.append(model.betas, np.inf)
    gains = validation.list_gains(model, betas)
    # Without evidence (no held-out like, or lists that every β fills alike) the middle of the range is the safe guess.
    best = max(range(len(betas)), key=lambda place: (gains.means[place].round(12), -abs(place - len(betas) // 3)))
    if validation.kind != "hash" and 0 < best == len(betas) - 1:
        # A window holds few users, and luck must not take the model out of its own lists.
        lead = np.eye(len(betas))[best] - np.eye(len(betas))[finite := int(gains.means[:-1].argmax())]
        best = best if gains.means @ lead > CLEAR_LEAD * gains.standard_error(lead) else finite
    best, quality = 0 if model.makes_lists else best, Quality(split=validation.kind)
    if gains.count:
        error, popular = gains.standard_error(np.eye(len(betas))[best]), float(gains.means[-1])
        quality = replace(
            quality, users=gains.count, ndcg=float(gains.means[best]), ndcg_se=error, popular_ndcg=popular
        )
    return replace(model, beta=float(betas[best])), quality


def with_errors(quality: Quality, validation: Validation, model: Model) -> Quality:
    """`quality` with that of the model's predictions, where there are ratings."""
    if model.stats.kind != "ratings" or not validation.held_ratings:
        return quality
    (errors,) = validation.rating_errors([model])
    mae, rmse = mae_rmse(errors)
    quality = replace(quality, ratings=errors.count, mae=mae, rmse=rmse)
    if (trivial := float(errors.means[2])) > 1e-12:
        ratio = rmse / trivial**0.5
        error = errors.standard_error(np.array([0, 1, -(ratio**2)])) / (2 * max(ratio, 1e-6) * trivial)
        quality = replace(quality, error_ratio=ratio, error_ratio_se=error)
    return quality
