"""A whole model in one file: items that share users score by how many they share."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sparkcf.data.storable import stored
from sparkcf.models.base import Scorer, Trainable


@dataclass(frozen=True, kw_only=True)
class Toy(Trainable):
    name = "toy"

    together: np.ndarray = stored("together")

    @classmethod
    def fit(cls, data, parameters, earlier=None):
        stats = data.stats

        def count(block):
            likes = block.sparse(stats.liked(block.values).astype(np.float32))
            return ((likes.T @ likes).toarray(),)

        return cls(stats=stats, together=data.sum(count)[0])

    def scorer(self, request):
        block = request.matrix
        return Scorer(block.dot(self.stats.liked(block.values), self.together).__getitem__)

    def related(self, items):
        return sparse.csr_array(self.together[items])
