"""`pearson`: Pear_After_SVD's baseline, with neighbours by correlation over co-rated items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from sparkcf.config import Settings
from sparkcf.models import spectrum
from sparkcf.models.base import Scorer
from sparkcf.models.block import DENSE_FROM, Block, spans
from sparkcf.models.dataset import Dataset
from sparkcf.models.memory import Memory, Shape
from sparkcf.models.neighbourhood import Neighbourhood, PeerBlock, Similarities

ITEM_RANK = 16  # of the SVD behind `similar` and the stored factors; predictions and lists do not use it
RUN_CELLS = 8_000_000


@dataclass(frozen=True, kw_only=True)
class Pearson(Neighbourhood):
    name = "pearson"

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, start: Any = None) -> Self:
        rank = min(ITEM_RANK, data.stats.users, data.stats.items)
        near = None if start is None else start.components
        return cls.factorise(
            replace(data, engine=None), settings.seed, "user_mean", rank, near, size=settings.pearson.size
        )

    @classmethod
    def footprint(cls, shape: Shape, settings: Settings, available: Memory) -> Memory:
        return spectrum.footprint(shape.items, ITEM_RANK)

    @classmethod
    def check(cls, shape: Shape, settings: Settings) -> None:
        """Any input will do."""

    @property
    def chosen(self) -> dict[str, Any]:
        return {}

    def prepare(self, block: Block) -> list[sparse.csr_array]:
        """Deviations from the user's mean, their squares, and the 0/1 pattern."""
        flat = 1e-12 * max(abs(self.stats.low), abs(self.stats.high))
        deviations = np.where(np.abs(block.deviations) > flat, block.deviations, 0)
        return [block.matrix(cells) for cells in (deviations, deviations**2, np.ones(len(deviations)))]

    def compare(self, own: list[sparse.csr_array], peer: PeerBlock) -> Iterator[tuple[slice, Similarities]]:
        dense = peer.block.density >= DENSE_FROM
        theirs = [matrix.T.toarray() if dense else matrix.T.tocsr() for matrix in peer.prepared]
        for run in spans(own[0].shape[0], max(len(peer.block), peer.block.width * dense), RUN_CELLS):
            tile = _correlations([matrix[run].toarray() if dense else matrix[run] for matrix in own], theirs)
            yield run, _reader(tile, run.start)

    def scorer(self, block: Block) -> Scorer:
        """Eq. 1 over the fixed neighbours; one who did not rate an item counts as giving it their mean."""
        deviations, alone = self.neighbour_mean(block, lambda peer: peer.prepared[0])
        return Scorer(lambda span: (deviations[span].toarray() + block.means[span, None]).astype(np.float32), alone)


def _correlations(own: list[Any], theirs: list[Any]) -> ndarray:
    """Eq. 2, with each sum over the items that both users rated. The arrays are all dense or all sparse."""
    (deviations, squares, pattern), (their_deviations, their_squares, their_pattern) = own, theirs
    lengths = (squares @ their_pattern) * (pattern @ their_squares)
    cells = lengths.data if sparse.issparse(lengths) else lengths
    np.divide(1, np.sqrt(cells), out=cells, where=cells > 0)
    correlations = (deviations @ their_deviations) * lengths
    return correlations.toarray() if sparse.issparse(correlations) else correlations


def _reader(tile: ndarray, first: int) -> Similarities:
    return lambda rows, columns: (
        tile[rows - first] if isinstance(columns, slice) else tile[np.ix_(rows - first, columns)]
    )
