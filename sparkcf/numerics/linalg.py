"""Linear algebra that several models share."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

from sparkcf.errors import SparkcfError
from sparkcf.numerics.compiled import compiled, frozen
from sparkcf.numerics.products import by_column
from sparkcf.numerics.tiles import spans

HEAVY_SHARE, HEAVY_ROWS = 1 / 5, 300  # more rows than that, each with such a share of the columns, repay dense tiles
GRAM_TILE = 16_000_000  # cells of such rows that are dense at once
MAX_PASSES = 300


@compiled
def solve_positive(matrices: ndarray, vectors: ndarray) -> ndarray:
    """Solve a stack of small positive definite systems, by LDLᵀ: it takes no root, so rounding cannot make it fail."""
    size = vectors.shape[1]
    found, lower, scaled = vectors.copy(), np.empty((size, size)), np.empty(size)  # D stands on L's diagonal
    for system in range(len(found)):
        matrix, x = matrices[system], found[system]
        for column in range(size):
            for earlier in range(column):
                scaled[earlier] = lower[column, earlier] * lower[earlier, earlier]
                x[column] -= lower[column, earlier] * x[earlier]
            for row in range(column, size):
                rest = matrix[row, column]
                for earlier in range(column):
                    rest -= lower[row, earlier] * scaled[earlier]
                lower[row, column] = rest if row == column else rest / lower[column, column]
        for row in range(size):
            x[row] /= lower[row, row]
        for row in range(size - 1, 0, -1):
            for earlier in range(row):
                x[earlier] -= lower[row, earlier] * x[row]
    return found


def add_upper_gram(gram: ndarray, rows: ndarray) -> None:
    """Add XᵀX of some dense rows to the upper triangle of `gram`, in place."""
    syrk = linalg.get_blas_funcs("syrk", dtype=gram.dtype)
    syrk(1.0, rows.T, beta=1.0, c=gram.T, lower=True, overwrite_c=True)


def packed_gram(matrix: sparse.csr_array, earlier: ndarray | None = None) -> ndarray:
    """The upper triangle of XᵀX, as `pack_upper` has it, in X's precision. It is added into the `earlier` rows'."""
    width, precision = matrix.shape[1], matrix.dtype.type
    packed = np.zeros(width * (width + 1) // 2, precision) if earlier is None else earlier
    if (heavy := np.diff(matrix.indptr) > HEAVY_SHARE * width).sum() > HEAVY_ROWS:
        square, dense, matrix = np.zeros((width, width), precision), matrix[heavy], matrix[~heavy]
        for span in spans(dense.shape[0], width, GRAM_TILE):
            add_upper_gram(square, dense[span].toarray())
        for first, row in enumerate(_packed_rows(packed)):
            row += square[first, first:]
    matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    indptr, labels = frozen(matrix.indptr, np.int32), frozen(matrix.indices, np.int32)
    _add_pairs(indptr, labels, frozen(matrix.data, precision), *by_column(indptr, labels, width), packed)
    return packed


@compiled
def _add_pairs(
    indptr: ndarray, labels: ndarray, values: ndarray, starts: ndarray, rows: ndarray, places: ndarray, packed: ndarray
) -> None:
    """One row of the triangle at a time, so that it stays in cache."""
    width, first = len(starts) - 1, 0
    for column in range(width):
        sums = packed[first - column : first - column + width]
        for entry in range(starts[column], starts[column + 1]):
            value = values[places[entry]]
            for other in range(np.uint64(places[entry]), np.uint64(indptr[rows[entry] + 1])):
                sums[np.uint32(labels[other])] += value * values[other]
        first += width - column


def pack_upper(square: ndarray) -> ndarray:
    """The upper triangle, row after row: half as much to hold and to send."""
    return np.concatenate([row[first:] for first, row in enumerate(square)])


def unpack_upper(packed: ndarray, dtype: type) -> ndarray:
    """The square that `pack_upper` was given, with zeros below the diagonal."""
    rows = _packed_rows(packed)
    square: ndarray = np.zeros((len(rows[0]),) * 2, dtype)
    for first, row in enumerate(rows):
        square[first, first:] = row
    return square


def _packed_rows(packed: ndarray) -> list[ndarray]:
    return np.split(packed, np.cumsum(np.arange(math.isqrt(2 * len(packed)), 1, -1)))


def mirror(upper: ndarray) -> ndarray:
    """Copy the upper triangle onto the lower, in place."""
    for span in spans(len(upper), len(upper)):
        corner = np.triu(upper[span, span])
        upper[span, span] = corner + np.triu(corner, 1).T
        upper[span.stop :, span] = upper[span, span.stop :].T
    return upper


def top_eigen(symmetric: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """The `count` largest eigenvalues, descending, and their vectors as columns."""
    size = len(symmetric)
    if 4 * count < size:
        values, vectors = linalg.eigh(symmetric, subset_by_index=(size - count, size - 1))
    else:
        values, vectors = linalg.eigh(symmetric, driver="evd")
    return np.maximum(values[::-1][:count], 0), vectors[:, ::-1][:, :count]


def top_by_arpack(
    apply: Callable[[ndarray], ndarray], size: int, count: int, typical: float, seed: int
) -> tuple[ndarray, ndarray]:
    """`top_eigen` of a positive semi-definite operator: far fewer products than `BlockLanczos`, but one at a time.

    ARPACK's tolerance is a share of each eigenvalue, so a `typical` one is added to all, lest any be zero.
    """
    rng, values, vectors = np.random.default_rng(seed), np.zeros(0), np.zeros((size, 0))

    def rest(vector: ndarray) -> ndarray:
        """The operator without the pairs found so far."""
        column = vector.reshape(-1, 1)
        return apply(column) + typical * column - vectors @ (values[:, None] * (vectors.T @ column))

    def top_of_rest(count: int, tolerance: float) -> tuple[ndarray, ndarray]:
        operator = LinearOperator((size, size), rest, dtype=float)
        try:
            found, directions = eigsh(operator, count, which="LA", tol=tolerance, v0=rng.standard_normal(size))
        except ArpackNoConvergence as error:
            raise _not_converged("ARPACK's limit") from error
        return found - typical, directions

    # One vector at a time can miss copies of a repeated eigenvalue, so look for anything large that is left.
    while not len(values) or top_of_rest(1, 1e-3)[0][0] > values[-1] + 1e-7 * (values[-1] + typical):
        more, directions = top_of_rest(count, 1e-9)
        best = np.argsort(-np.append(values, more), kind="stable")[:count]
        values, vectors = np.append(values, more)[best], np.hstack([vectors, directions])[:, best]
    return np.maximum(values, 0), vectors


def _not_converged(limit: str) -> SparkcfError:
    return SparkcfError(
        f"The model's components did not converge within {limit}: on this input the last of them are too "
        "close to the next ones to tell apart. Give another rank, or use another model."
    )


def fix_signs(vectors: ndarray) -> ndarray:
    """Each column with its largest entry positive."""
    largest = np.abs(vectors).round(9).argmax(0)
    return np.ascontiguousarray(vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])]))


def unit_rows(vectors: ndarray, zero: float = 1e-12) -> ndarray:
    """Rows of length 1, or of zeros where the length is at most `zero`."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > zero)


def orthonormal(vectors: ndarray, against: ndarray) -> ndarray:
    """An orthonormal basis for what `vectors` add to the orthonormal columns of `against`."""
    vectors = unit_rows(vectors.T, 0).T
    for _ in range(2):  # the second round removes what rounding left in the first
        vectors = vectors - against @ (against.T @ vectors)
        values, rotation = np.linalg.eigh(vectors.T @ vectors)
        keep = values > 1e-12
        vectors = vectors @ (rotation[:, keep] / np.sqrt(values[keep]))
    return vectors


class BlockLanczos:
    """The top eigenpairs of a positive semi-definite operator that costs a pass over the data to apply.

    It asks for many vectors at a time, where ARPACK asks for one: apply the operator to `request`, `feed` the
    result, and repeat until `request` has no columns. Several problems can share each pass.
    """

    BLOCKS = 10  # how many blocks the basis holds before it restarts from its best vectors

    def __init__(self, size: int, count: int, tolerance: float, seed: int, start: ndarray | None = None) -> None:
        self.count, self.tolerance = count, tolerance
        self.width = self.block_width(size, count)
        guess = np.random.default_rng(seed).standard_normal((size, self.width))
        if start is not None:
            guess[:, : start.shape[1]] = start[:, : self.width]
        self.basis = self.images = self.vectors = np.zeros((size, 0))
        self.projected, self.values = np.zeros((0, 0)), np.zeros(0)
        self.request = orthonormal(guess, self.basis)

    @staticmethod
    def block_width(size: int, count: int) -> int:
        return min(size, count + max(6, count // 5))

    @classmethod
    def nbytes(cls, size: int, count: int) -> int:
        return 8 * size * cls.block_width(size, count) * (3 * cls.BLOCKS + 6)

    def feed(self, images: ndarray) -> None:
        old = self.basis.shape[1]
        self.basis = np.hstack([self.basis, self.request])  # one after the other, so that only one is held twice
        self.images = np.hstack([self.images, images])
        border = self.basis.T @ images
        self.projected = np.block([[self.projected, border[:old]], [border.T]])
        values, rotation = top_eigen(self.projected, min(len(self.projected), 3 * self.width))
        best = rotation[:, : self.width]
        vectors = self.basis @ best
        residuals = self.images @ best - vectors * values[: self.width]
        self.values, self.vectors = values[: self.count], vectors[:, : self.count]

        unsettled = np.linalg.norm(residuals, axis=0) > self.tolerance * values[: self.width] + 1e-12 * values[0]
        if not unsettled[: self.count].any():
            unsettled[:] = False
        elif len(self.projected) >= self.BLOCKS * self.width:
            self.basis = self.basis @ rotation
            self.images, self.projected = self.images @ rotation, np.diag(values)
        self.request = orthonormal(residuals[:, unsettled], self.basis)

    def approach(self, apply: Callable[[ndarray], ndarray], passes: int) -> tuple[ndarray, ndarray]:
        """The best pairs that so many passes find, converged or not."""
        for _ in range(passes):
            if self.request.shape[1]:
                self.feed(apply(self.request))
        return self.values, self.vectors

    def solve(self, apply: Callable[[ndarray], ndarray]) -> tuple[ndarray, ndarray]:
        """The pairs to within the tolerance, or an error."""
        self.approach(apply, MAX_PASSES)
        if self.request.shape[1]:
            raise _not_converged(f"{MAX_PASSES} passes")
        return self.values, self.vectors
