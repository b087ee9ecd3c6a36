"""One side of `ppca`, users or items: Gaussian posteriors over x = (bias, vector), and their learnt prior.

A rating is μ + b + c + z·w + noise. All that one side needs of the other is E[y] and E[y yᵀ] for y = (1, x), and
the latter travels as its packed upper triangle, whose first row is E[y] itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from sparkcf.data.storable import storable, stored
from sparkcf.numerics.compiled import compiled, frozen, inner
from sparkcf.numerics.tiles import spans

LANES = 32
CELLS = 100_000  # of the stacks of small matrices that are worked on at once


class Layout(NamedTuple):
    """Where things stand in a packed E[y yᵀ] of rank k. Below, a = (1, vector) is what multiplies the other's x."""

    size: int
    a: ndarray  # (k + 1,) places of a in y
    aa: ndarray  # (k + 1, k + 1) places of E[a aᵀ]
    bias_a: ndarray  # (k + 1,) places of E[bias a]
    xx: ndarray  # (k + 1, k + 1) places of E[x xᵀ]
    upper: ndarray  # flat places of the upper triangle in a (k + 1, k + 1) matrix
    swap: ndarray  # (k + 2,) y with its 1 and its bias exchanged: a prediction is y · swapped y of the other side
    swapped: ndarray  # the same exchange, packed
    twice: ndarray  # 2 off the diagonal and 1 on it


@cache
def layout(rank: int) -> Layout:
    rows, columns = np.triu_indices(rank + 2)
    place = np.zeros((rank + 2, rank + 2), np.intp)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    a, swap = np.r_[0, 2 : rank + 2], np.r_[1, 0, 2 : rank + 2]
    upper = np.flatnonzero(np.triu(np.ones((rank + 1, rank + 1))))
    swapped, twice = place[swap[rows], swap[columns]], 2.0 - (rows == columns)
    return Layout(len(rows), a, place[np.ix_(a, a)], place[1, a], place[1:, 1:].copy(), upper, swap, swapped, twice)


def rank_of(moments: ndarray) -> int:
    return math.isqrt(2 * moments.shape[-1]) - 2


def means_of(moments: ndarray) -> ndarray:
    return moments[:, 1 : rank_of(moments) + 2]


def _runs(moments: ndarray) -> Iterator[slice]:
    return spans(len(moments), 2 * moments.shape[1], CELLS)


def pack(means: ndarray, covariances: ndarray | float = 0.0) -> ndarray:
    """Packed E[y yᵀ] for each x with this mean and covariance."""
    second = (covariances + means[:, :, None] * means[:, None, :]).reshape(len(means), -1)
    return np.hstack([np.ones((len(means), 1)), means, second.take(layout(means.shape[1] - 1).upper, axis=1)])


def with_means(moments: ndarray, means: ndarray) -> ndarray:
    """The same covariances around other means."""
    moved = np.ones_like(moments)
    for run in _runs(moments):
        moved[run, 1:] = (moments[run] - pack(means_of(moments[run])) + pack(means[run]))[:, 1:]
    return moved


def first_moment(one: ndarray, other: ndarray) -> ndarray:
    """E[b + c + z·w] for each pair of rows of packed moments, one from each side. `one` may stop after E[y]."""
    swap = layout(rank_of(other)).swap
    return np.vecdot(one[:, : len(swap)], other[:, swap], dtype=float)


def second_moment(one: ndarray, other: ndarray) -> ndarray:
    """E[(b + c + z·w)²], likewise."""
    places, result = layout(rank_of(other)), np.empty(len(one))
    for run in _runs(one):
        result[run] = np.vecdot(one[run], other[run].take(places.swapped, axis=1) * places.twice)
    return result


@storable("prior")
@dataclass(frozen=True)
class Prior:
    """x ~ N(Gᵀf, Σ), for a user or an item with features f."""

    weights: ndarray = stored("weights")  # G
    covariance: ndarray = stored("covariance")  # Σ

    @classmethod
    def standard(cls, features: int, rank: int) -> Self:
        return cls(np.zeros((features, rank + 1)), np.eye(rank + 1))

    @staticmethod
    def evidence(features: ndarray, moments: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        """FᵀF, FᵀX and the summed moments of some rows; they add up."""
        return features.T @ features, features.T @ means_of(moments), moments.sum(0, dtype=float)

    @classmethod
    def learn(cls, ff: ndarray, fx: ndarray, moments: ndarray) -> Self:
        """G = (FᵀF + I)⁻¹FᵀX, and Σ is the mean of E[(x − Gᵀf)(x − Gᵀf)ᵀ]."""
        weights = np.linalg.solve(ff + np.eye(len(ff)), fx)
        explained = weights.T @ fx
        scatter = moments[layout(rank_of(moments)).xx] - explained - explained.T + weights.T @ ff @ weights
        return cls(weights, scatter / moments[0] + 1e-6 * np.eye(len(scatter)))

    @cached_property
    def precision(self) -> ndarray:
        return np.linalg.inv(self.covariance)

    @cached_property
    def pull(self) -> ndarray:
        return self.weights @ self.precision


def posterior(precision: ndarray, shift: ndarray) -> ndarray:
    """Packed moments, from each row's posterior precision, and that times its mean."""
    size = shift.shape[1]
    flat = precision.reshape(len(shift), size * size)
    return _moments(flat, np.arange(size * size).reshape(size, size), np.zeros((size, size)), shift)


def _moments(squares: ndarray, places: ndarray, prior_precision: ndarray, shift: ndarray) -> ndarray:
    """In the precision of `squares`, whose rows have the data's share of each precision matrix at `places`."""
    found = np.empty((len(shift), layout(len(places) - 1).size), squares.dtype)
    given = frozen(places, np.int32), frozen(prior_precision, np.float64), frozen(shift, np.float64)
    _invert(frozen(squares, squares.dtype.type), *given, found)
    return found


@compiled
def _invert(squares: ndarray, places: ndarray, prior_precision: ndarray, shift: ndarray, found: ndarray) -> None:
    """Gauss-Jordan sweeps on the upper triangle, which end at −P⁻¹. `LANES` systems stand side by side in vectors."""
    size = len(places)
    cells, pivots = np.empty((size, size, LANES), found.dtype), np.empty((size, LANES), found.dtype)
    scale, factor, means = np.empty(LANES, found.dtype), np.empty(LANES, found.dtype), np.empty(size)
    for first in range(0, len(shift), LANES):
        for lane in range(LANES):
            own = squares[min(first + lane, len(shift) - 1)]
            for row in range(size):
                for column in range(row, size):
                    cells[row, column, lane] = own[places[row, column]] + prior_precision[row, column]
        for swept in range(size):
            for row in range(size):
                for lane in range(LANES):
                    pivots[row, lane] = cells[min(row, swept), max(row, swept), lane]
            for lane in range(LANES):
                scale[lane] = 1 / pivots[swept, lane]
            for row in range(size):
                for lane in range(LANES):
                    factor[lane] = pivots[row, lane] * scale[lane]
                _subtract(cells[row, row:], pivots[row:], factor)
            for row in range(size):
                for lane in range(LANES):
                    swept_cell = -scale[lane] if row == swept else pivots[row, lane] * scale[lane]
                    cells[min(row, swept), max(row, swept), lane] = swept_cell
        for lane in range(min(LANES, len(shift) - first)):
            out, at = found[first + lane], size + 1
            for row in range(size):
                mean = 0.0
                for column in range(size):
                    mean -= cells[min(row, column), max(row, column), lane] * shift[first + lane, column]
                out[0], out[1 + row], means[row] = 1, mean, mean
            for row in range(size):
                for column in range(row, size):
                    out[at], at = means[row] * means[column] - cells[row, column, lane], at + 1


@inner
def _subtract(cells: ndarray, pivots: ndarray, factor: ndarray) -> None:
    for column in range(len(cells)):
        for lane in range(len(factor)):
            cells[column, lane] -= pivots[column, lane] * factor[lane]


class Evidence(NamedTuple):
    """Sums over each row's ratings r (less μ), every term divided by that rating's noise variance."""

    moments: ndarray  # Σ E[y yᵀ] of the other side, packed
    ratings: ndarray  # Σ r E[y]

    def shift(self) -> ndarray:
        """Σ (r E[a] − E[bias a])."""
        places = layout(rank_of(self.moments))
        return self.ratings.take(places.a, axis=1) - self.moments.take(places.bias_a, axis=1)

    def posterior(self, prior: Prior, features: ndarray) -> ndarray:
        """The user step, and the item step: the precision is Σ⁻¹ + Σ E[a aᵀ], and pulls towards Σ⁻¹Gᵀf + `shift`."""
        aa = layout(rank_of(self.moments)).aa
        return _moments(self.moments, aa, prior.precision, self.shift() + features @ prior.pull)

    def squared_errors(self, own: ndarray) -> ndarray:
        """Each row's Σ E[(r − prediction)²] − Σ r², given its own moments."""
        return second_moment(self.moments, own) - 2 * first_moment(self.ratings, own)

    def effect(self, move: ndarray) -> float:
        """The summed squared change in predictions when each row's x changes by `move`."""
        aa = layout(rank_of(self.moments)).aa
        runs = _runs(self.moments)
        return float(sum(np.vdot(move[run, None] @ self.moments[run].take(aa, axis=1), move[run]) for run in runs))
