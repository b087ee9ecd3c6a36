"""Where `ppca` starts: features from who rated what, and a first guess at the items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from sparkcf.data.blocks import Sums
from sparkcf.data.dataset import Dataset
from sparkcf.data.matrix import Matrix
from sparkcf.data.stats import DAMPING, Stats
from sparkcf.numerics.linalg import BlockLanczos, fix_signs

PATTERN_RANK = 32
PASSES = 3  # features and a starting point need the subspaces only roughly

Cells = Callable[[Matrix], ndarray]  # a matrix, as its values at a block's ratings


@dataclass(frozen=True)
class Start:
    user_basis: ndarray  # (m, p) Q, the top right singular vectors of A
    item_features: ndarray  # (m + 1, p + 2); the last row, as in every item array, is an unknown item's
    item_means: ndarray  # (m + 1, k + 1) c and w
    noise: float


def nbytes(items: int, rank: int) -> int:
    """On the driver: three solvers hold eight blocks of vectors each, and the one that is being fed twice as many."""
    widths = [BlockLanczos.block_width(items, count) for count in (PATTERN_RANK, PATTERN_RANK, rank)]
    return 8 * items * 8 * (sum(widths) + max(widths))


def features(counts: ndarray, pattern: ndarray) -> ndarray:
    """f = (1, log(1 + count), A Q)."""
    result = np.empty((len(counts), pattern.shape[1] + 2))
    result[:, 0], result[:, 1], result[:, 2:] = 1, np.log1p(counts), pattern
    return result


def user_scale(block: Matrix) -> ndarray:
    return np.maximum(block.counts, 1) ** -0.5


def user_pattern(block: Matrix) -> ndarray:
    """A: the 0/1 pattern with each row divided by √count."""
    return block.spread(user_scale(block))


def _item_pattern(stats: Stats) -> tuple[Cells, int]:
    """The pattern with each column divided by √count, and how many of its directions become features."""
    scale = np.maximum(stats.counts, 1) ** -0.5
    # A prior with as many features as it has rows would explain them all, and leave them no freedom.
    return lambda block: scale[block.items], max(1, min(PATTERN_RANK, stats.items // 8, stats.users // 8))


def _item_features(stats: Stats, values: ndarray, vectors: ndarray) -> ndarray:
    return features(np.append(stats.counts, 0), np.pad(vectors * np.sqrt(values), ((0, 1), (0, 0))))


def item_features(data: Dataset, seed: int) -> ndarray:
    (pattern,) = _truncated_svds(data, [_item_pattern(data.stats)], seed)
    return _item_features(data.stats, *pattern)


def start(data: Dataset, rank: int, seed: int) -> Start:
    stats, by_item = data.stats, _item_pattern(data.stats)
    damped = (stats.counts + DAMPING) ** -0.5

    def scaled_residuals(block: Matrix) -> ndarray:
        return _residuals(block, stats) * damped[block.items] * block.spread((block.counts + DAMPING) ** -0.5)

    problems = [(user_pattern, by_item[1]), by_item, (scaled_residuals, rank)]
    (_, basis), pattern, (values, vectors) = _truncated_svds(data, problems, seed)
    (squares,) = data.sum(lambda block: (float((_residuals(block, stats) ** 2).sum()),))
    means = np.column_stack([stats.item_biases / stats.unit, np.pad(vectors * values**0.25, ((0, 1), (0, 0)))])
    return Start(basis, _item_features(stats, *pattern), means, squares / stats.ratings)


def _residuals(block: Matrix, stats: Stats) -> ndarray:
    return (block.values - stats.baseline(block, block.rows, block.items)) / stats.unit


def _truncated_svds(data: Dataset, problems: list[tuple[Cells, int]], seed: int) -> list[tuple[ndarray, ndarray]]:
    """Each matrix's squared singular values and right vectors, from shared passes."""
    stats, matrices = data.stats, [cells for cells, _ in problems]
    solvers = [BlockLanczos(stats.items, count, 1e-3, seed) for _, count in problems]

    def products(requests: list[ndarray], block: Matrix) -> Sums:
        cells = [matrix(block).astype(np.float32) for matrix in matrices]
        return tuple(block.tdot(own, block.dot(own, request)) for own, request in zip(cells, requests, strict=True))

    for _ in range(PASSES):
        requests = [np.ascontiguousarray(solver.request, np.float32) for solver in solvers]
        images = data.sum(partial(products, requests), sum(request.nbytes for request in requests))
        for solver, image in zip(solvers, images, strict=True):
            if image.shape[1]:
                solver.feed(image.astype(float))
    return [(solver.values, fix_signs(solver.vectors)) for solver in solvers]
