"""A block of users as a sparse matrix, with one value for each user and item."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import sparse

from sparkcf.data.cached import cached_property
from sparkcf.data.hashing import id_keys
from sparkcf.data.rows import UserRows
from sparkcf.numerics.compiled import frozen
from sparkcf.numerics.products import by_column, rows_times
from sparkcf.numerics.tiles import spans

DENSE_FROM = 0.15  # the density from which BLAS on dense tiles beats a sparse product


@dataclass(frozen=True)
class Matrix(UserRows):
    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Matrix":
        users, items = matrix.shape
        return cls(matrix.indptr, matrix.indices, matrix.data.astype(float), items, id_keys(range(users)))

    @cached_property
    def means(self) -> ndarray:
        """Each user's mean rating; 0 for an empty row."""
        return self.row_sums(self.values) / np.maximum(self.counts, 1)

    @cached_property
    def deviations(self) -> ndarray:
        """Each rating minus its user's mean."""
        return self.values - self.spread(self.means)

    @property
    def density(self) -> float:
        return len(self.items) / max(1, len(self) * self.width)

    def _worth_tiles(self, right: ndarray) -> bool:
        return len(self) > 1 and self.density >= DENSE_FROM and right.shape[1] > 2

    @cached_property
    def _by_item(self) -> tuple[ndarray, ndarray, ndarray]:
        return tuple(by_column(frozen(self.indptr, np.int32), frozen(self.items, np.int32), self.width))

    def sparse(self, values: ndarray) -> sparse.csr_array:
        """The (users, m) array that holds `values` at this block's cells."""
        return sparse.csr_array((values, self.items, self.indptr), shape=(len(self), self.width))

    def dot(self, values: ndarray, right: ndarray) -> ndarray:
        """`sparse(values) @ right`, in the precision of `right`."""
        if not self._worth_tiles(right):
            return _times(self.indptr, self.items, values, right)
        matrix = self.sparse(values.astype(right.dtype, copy=False))
        return np.concatenate([matrix[span].toarray() @ right for span in spans(len(self), self.width)])

    def tdot(self, values: ndarray, right: ndarray) -> ndarray:
        """`sparse(values).T @ right`, in the precision of `right`."""
        if not self._worth_tiles(right):
            starts, rows, places = self._by_item
            return _times(starts, rows, values.take(places), right)
        matrix = self.sparse(values.astype(right.dtype, copy=False))
        total = np.zeros((self.width, right.shape[1]), right.dtype)
        for span in spans(len(self), self.width):
            total += matrix[span].toarray().T @ right[span]
        return total


def _times(indptr: ndarray, labels: ndarray, values: ndarray, right: ndarray) -> ndarray:
    precision = right.dtype.type
    parts = frozen(indptr, np.int32), frozen(labels, np.int32), frozen(values, precision), frozen(right, precision)
    return np.asarray(rows_times(*parts))
