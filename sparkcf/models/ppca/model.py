"""`ppca`: probabilistic PCA on the observed cells, by variational Bayes (Ilin and Raiko, JMLR 2010).

Inside, ratings are standardised, so that the same start and thresholds suit every scale.
"""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy import ndarray

from sparkcf.config import PpcaSettings
from sparkcf.data.blocks import Sums, add_up
from sparkcf.data.dataset import Dataset
from sparkcf.data.matrix import Matrix
from sparkcf.data.memory import Memory, Shape, check_rank
from sparkcf.data.request import Request
from sparkcf.data.storable import stored
from sparkcf.models.base import Answers, Scorer, Trainable, Trial, Tuned, factors_of, product_scorer
from sparkcf.models.ppca import start as ppca_start
from sparkcf.models.ppca.fold_in import FoldIn
from sparkcf.models.ppca.gaussians import (
    Evidence,
    Prior,
    first_moment,
    layout,
    means_of,
    posterior,
    second_moment,
    with_means,
)
from sparkcf.models.ppca.influence import Influence
from sparkcf.numerics.tiles import spans

log = logging.getLogger("sparkcf")

RANKS = (8, 32)  # the range within which the data set the rank
MOMENT_BYTES = 256 * 2**20  # the most that the items' moments, sent and summed at every step, take by default
USER_CELLS = 24_000_000  # packed moments held at once for a block's users
NOISE_DAMPING = 50  # an item's own noise counts as much as the common one from this many ratings
MIN_NOISE = 1e-4
OVERSHOOT, PLAIN_STEPS = 0.6, 3  # after the first steps, items move this much further than the step says
SETTLED = 4e-5  # converged: two steps in a row move predictions by less than this share of the noise variance
IMMATERIAL = 1.5  # or, on a small input, by less than this many ratings' noise in all
STEADY, NEAR = 5_000_000, 1.5e-4  # from so many ratings, and on a sample of more, one step below this share will do


@dataclass(frozen=True, kw_only=True)
class Ppca(Trainable):
    name = "ppca"
    smaller = "lower ppca.rank"
    tunes_on_sample = True

    moments: ndarray = stored("moments")  # (m + 1, packed) float32 E[y yᵀ] of each item; the last is an unknown item's
    noise: ndarray = stored("noise")  # (m + 1,) σ² of each item
    user_basis: ndarray = stored("user_basis")  # (m, p) Q
    user_prior: Prior = stored("user_prior")
    steps: int = stored("steps", 0)

    @classmethod
    def tune(cls, trial: Trial, settings: PpcaSettings) -> Tuned:
        return Tuned(settings, cls.fit(trial.past, settings, rough=trial.share < 1))

    @classmethod
    def fit(cls, data: Dataset, parameters: PpcaSettings, earlier: Self | None = None, rough: bool = False) -> Self:
        stats, rank = data.stats, earlier.rank if earlier else cls.rank_for(data.shape, parameters, data.memory)
        if earlier is None:
            if rank < cls.rank_for(data.shape, parameters, Memory.unlimited()):
                log.warning("Memory holds ppca to rank %d; with more, it would be more accurate", rank)
            first = ppca_start.start(data, rank, data.seed)
            # Priors learnt from these small starting factors would collapse the model to its biases.
            features, prior = first.item_features, Prior.standard(first.item_features.shape[1], rank)
            moments = with_means(np.zeros((stats.items + 1, layout(rank).size), np.float32), first.item_means)
            noise = np.full(stats.items + 1, max(first.noise, MIN_NOISE))
            model = cls(stats=stats, moments=moments, noise=noise, user_basis=first.user_basis, user_prior=prior)
        else:
            model, features = replace(earlier, stats=stats, steps=0), ppca_start.item_features(data, data.seed)
            prior = model._item_prior(features)
        rough |= stats.ratings > STEADY
        calm, enough, small = (0, 1, NEAR) if rough else (0, 2, max(SETTLED, IMMATERIAL / stats.ratings))
        while calm < enough and model.steps < parameters.max_steps:
            model, moved = model._step(data, features, prior, OVERSHOOT * (model.steps >= PLAIN_STEPS))
            prior, calm = model._item_prior(features), calm + 1 if moved < small else 0
        log.info(
            "ppca at rank %d %s %d steps", rank, "converged in" if calm == enough else "stopped after", model.steps
        )
        return model

    def resume(self, trial: Trial, settings: PpcaSettings, places: ndarray) -> Tuned:
        """A new item starts as an unknown one. Each step finds the items anew, so what these arrays knew of the
        held-out ratings soon fades. A large input's trial takes too few steps for that, so it starts from nothing."""
        rows, basis = np.append(places, -1), np.where(places[:, None] < 0, 0, self.user_basis[places])
        carried = replace(self, moments=self.moments[rows], noise=self.noise[rows], user_basis=basis)
        if trial.share < 1 or trial.past.stats.ratings > STEADY:
            return replace(self.tune(trial, settings), start=carried)
        return Tuned(settings, self.fit(trial.past, settings, carried))

    def _step(self, data: Dataset, features: ndarray, prior: Prior, overshoot: float) -> tuple[Self, float]:
        """One pass: users, their prior, items and the noise. Also how far the items moved the predictions."""
        *sums, squares, ff, fx, user_moments = data.sum(self.item_sums, self.moments.nbytes)
        precision = (1 / self.noise[:, None]).astype(np.float32)
        evidence = Evidence(*(np.pad(part, ((0, 1), (0, 0))) * precision for part in sums))
        moments = evidence.posterior(prior, features)
        errors = evidence.squared_errors(moments) * self.noise + np.append(squares, 0)
        common = errors.sum() / self.stats.ratings
        noise = (errors + NOISE_DAMPING * common) / (np.append(self.stats.counts, 0) + NOISE_DAMPING)

        move = means_of(moments) - means_of(self.moments)
        if overshoot:
            moments = with_means(moments, means_of(moments) + overshoot * move)
        user_prior = Prior.learn(ff, fx, user_moments)
        model = replace(self, moments=moments, noise=noise.clip(MIN_NOISE), user_prior=user_prior, steps=self.steps + 1)
        return model, evidence.effect(move) / self.stats.ratings

    def item_sums(self, block: Matrix) -> Sums:
        """The user step for a block, and what its users tell the items and the users' prior."""
        items = self.moments[:-1]

        def of(piece: Matrix) -> Sums:
            features = ppca_start.features(piece.counts, piece.dot(ppca_start.user_pattern(piece), self.user_basis))
            ratings, precision = (piece.values - self.stats.mean) / self.stats.unit, 1 / self.noise[piece.items]
            evidence = Evidence(piece.dot(precision, items), piece.dot(precision * ratings, items[:, : self.rank + 2]))
            users = evidence.posterior(self.user_prior, features)
            moments, means = piece.tdot(np.ones(len(ratings)), users), piece.tdot(ratings, users[:, : self.rank + 2])
            return moments, means, piece.column_sums(ratings**2), *Prior.evidence(features, users)

        return add_up(map(of, block.pieces(self.moments.shape[1], USER_CELLS)))

    def _item_prior(self, features: ndarray) -> Prior:
        return Prior.learn(*Prior.evidence(features[self.stats.known], self.moments[self.stats.known]))

    @classmethod
    def rank_for(cls, shape: Shape, settings: PpcaSettings, available: Memory) -> int:
        if settings.rank:
            return settings.rank
        supported = int(np.clip(1.5 * shape.ratings / (shape.users + shape.items), *RANKS))
        most = max(1, min(supported, max(RANKS[0], shape.items // 5), shape.items - 1, shape.users - 1))
        affordable = (
            rank
            for rank in range(most, 1, -1)
            if 4 * shape.items * layout(rank).size <= MOMENT_BYTES and cls._memory(rank, shape).within(available)
        )
        return next(affordable, 1)

    @staticmethod
    def _memory(rank: int, shape: Shape) -> Memory:
        moments = 2 * shape.items * (rank + 2) * (rank + 3)
        start = ppca_start.nbytes(shape.items, rank)
        users = 8 * min(USER_CELLS, shape.users * (rank + 2) ** 2)
        worker = max(4 * moments + users + 700 * shape.items, 1500 * shape.items)
        return Memory.needed(max(6 * moments, start), worker, max(moments, 400 * shape.items))

    @classmethod
    def footprint(cls, shape: Shape, settings: PpcaSettings, available: Memory) -> Memory:
        return cls._memory(cls.rank_for(shape, settings, available), shape)

    @classmethod
    def check(cls, shape: Shape, settings: PpcaSettings) -> None:
        check_rank("ppca.rank", settings.rank, min(shape.users, shape.items), shape)

    @property
    def rank(self) -> int:
        return len(self.user_prior.covariance) - 1

    @property
    def chosen(self) -> dict[str, Any]:
        return {"ppca.rank": self.rank}

    @cached_property
    def _fold(self) -> FoldIn:
        return FoldIn(self.moments, self.noise, self.user_basis, self.user_prior, self.stats)

    def user_factors(self, block: Matrix) -> ndarray:
        """(b, z): the means of one user step."""
        return self._fold.means(block)

    def estimate(self, request: Request, rows: ndarray, items: ndarray, unknown: ndarray, stddev: bool) -> Answers:
        """The posterior mean, and the variance of the noise plus both posteriors. An unknown id takes its prior."""
        block, stats = request.matrix, self.stats
        if not stddev:  # which is most of the work
            users = np.ones((len(block), self.rank + 2))
            users[:, 1:] = factors_of(self, request)
            runs = spans(len(rows), self.moments.shape[1])
            parts = [first_moment(users[rows[run]], self.moments[items[run]]) for run in runs]
            return Answers(stats.mean + stats.unit * np.concatenate([np.zeros(0), *parts]), unknown)
        means, squares, size = np.empty(len(rows)), np.empty(len(rows)), self.moments.shape[1]
        order = rows.argsort(kind="stable")
        ascending = rows[order]
        for run in spans(len(block), 2 * size):
            users = posterior(*self._fold.system(block.take(run)))
            asked = order[slice(*ascending.searchsorted([run.start, run.stop]))]
            for span in spans(len(asked), size):
                pairs = asked[span]
                user, item = users[rows[pairs] - run.start], self.moments[items[pairs]]
                means[pairs], squares[pairs] = first_moment(user, item), second_moment(user, item)
        spread = np.sqrt(self.noise[items] + np.maximum(squares - means**2, 0))
        return Answers(stats.mean + stats.unit * means, unknown, stats.unit * spread)

    def item_factors(self) -> ndarray:
        """(c, w)."""
        return means_of(self.moments[:-1])

    def item_directions(self) -> ndarray:
        """w, in coordinates where users vary alike in every direction."""
        return self.item_factors()[:, 1:] @ np.linalg.cholesky(self.user_prior.covariance[1:, 1:])

    @cached_property
    def _scoring_factors(self) -> ndarray:
        stats, factors = self.stats, self.item_factors().astype(float)
        rows = [
            stats.mean + stats.unit * factors[:, 0],
            np.full(len(factors), stats.unit),
            stats.unit * factors[:, 1:].T,
        ]
        return np.vstack(rows).astype(np.float32, order="C")

    def scorer(self, request: Request) -> Scorer:
        """(1, b, z) meets (μ + c, 1, w), in the ratings' units."""
        return product_scorer(factors_of(self, request), 1.0, self._scoring_factors)

    @cached_property
    def _influence(self) -> Influence:
        return Influence(self.moments, self.noise, self.user_basis, self.user_prior, self.stats, self.typical_item)

    def because(self, request: Request, items: ndarray) -> ndarray:
        return self._influence.because(request.matrix, factors_of(self, request), items)
