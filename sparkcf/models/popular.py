"""`popular`: the most rated items that the user has not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from sparkcf.data.dataset import Dataset
from sparkcf.data.request import Request
from sparkcf.models.base import Scorer, Trainable, blank_scorer


@dataclass(frozen=True, kw_only=True)
class Popular(Trainable):
    name = "popular"
    tunes_on_sample = True

    @classmethod
    def fit(cls, data: Dataset, parameters: None, earlier: Self | None = None) -> Self:
        return cls(stats=data.stats, beta=np.inf)

    @property
    def follows_trends(self) -> bool:
        return False

    @property
    def betas(self) -> ndarray:
        return np.zeros(0)

    def scorer(self, request: Request) -> Scorer:
        return blank_scorer(request)
