"""What every model is: an immutable bundle of arrays that scores histories, seen in training or not.

All models rank. What else one can do is said by the protocols that it fits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy import ndarray
from scipy import sparse

from sparkcf.config import Repeats
from sparkcf.data.blocks import Blocks
from sparkcf.data.dataset import Dataset
from sparkcf.data.histories import Split
from sparkcf.data.matrix import Matrix
from sparkcf.data.memory import Memory, Shape
from sparkcf.data.request import Request
from sparkcf.data.stats import Stats
from sparkcf.data.storable import storable, stored
from sparkcf.numerics.linalg import unit_rows
from sparkcf.numerics.products import Entries, Product

Holder = Callable[[Iterable[Any]], Sequence[Any]]  # keeps things for repeated reading: `list`, or a file


class Answers(NamedTuple):
    values: ndarray
    fallback: ndarray  # where means answered, not the model
    stddev: ndarray | None = None


REASONS = ("similar", "again", "trending", "new", "popular")
SIMILAR, AGAIN, TRENDING, NEW, POPULAR = range(len(REASONS))
CITED = 3  # the most items in a `because`


class Lists(NamedTuple):
    items: ndarray  # (rows, at most N), best first
    scores: ndarray  # -inf where a list ends early
    fallback: ndarray  # (rows,) where trends or popularity answered, not the model
    reasons: ndarray | None = None  # places in `REASONS`
    because: ndarray | None = None  # (rows, at most N, CITED) the user's own items, or -1


class Scorer(NamedTuple):
    tile: Callable[[slice], ndarray]  # a new float32 (users, m) array for a run of the request's users
    no_evidence: ndarray | None = None  # users about whom the model can say nothing, with any empty row
    product: Product | None = None  # the same scores, where they are sparse


@runtime_checkable
class Predicts(Protocol):
    def estimate(self, request: Request, rows: ndarray, items: ndarray, unknown: ndarray, stddev: bool) -> Answers:
        """A rating for each (row, item), also where the user or the item is `unknown`; with its spread if asked."""


@runtime_checkable
class Embeds(Protocol):
    def user_factors(self, block: Matrix) -> ndarray:
        """(users, k)."""

    def item_factors(self) -> ndarray:
        """(m, k)."""

    def item_directions(self) -> ndarray:
        """The part of the factors that says what an item is like."""


@runtime_checkable
class Explains(Protocol):
    def because(self, request: Request, items: ndarray) -> ndarray:
        """For (users, n) items, (users, n, CITED) the user's likes that raise each one's score most, or -1."""


@runtime_checkable
class Relates(Protocol):
    def related(self, items: slice) -> sparse.csr_array:
        """(items, m) how like each of a run of items some others are. Only a positive weight is a relation."""


@runtime_checkable
class MakesLists(Protocol):
    """It scores only a few candidates, so it makes its lists itself."""

    def top(self, request: Request, n: int, allowed: ndarray | None, repeats: Repeats, explain: bool) -> Lists: ...

    def pair_scores(self, request: Request, indptr: ndarray, items: ndarray, repeats: Repeats) -> ndarray:
        """Of each user's run of `items`."""


@runtime_checkable
class NeedsPeers(Protocol):
    def with_peers(self, peers: Sequence[Matrix], hold: Holder = list) -> Self:
        """This model, ready to score with every training user at hand, in the order of their ids."""


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    name: ClassVar[str]
    predicts: ClassVar[bool]
    embeds: ClassVar[bool]
    needs_peers: ClassVar[bool]
    makes_lists: ClassVar[bool]
    explains: ClassVar[bool]
    relates: ClassVar[bool]

    stats: Stats = stored("stats")
    beta: float = stored("beta", 0.0)  # lists add β times the item's `standing`; infinity is that alone

    def __init_subclass__(cls) -> None:
        cls.predicts, cls.embeds, cls.needs_peers = (issubclass(cls, kind) for kind in (Predicts, Embeds, NeedsPeers))
        cls.makes_lists, cls.explains, cls.relates = (issubclass(cls, kind) for kind in (MakesLists, Explains, Relates))
        if "name" in vars(cls):
            storable(cls.name)(cls)

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that this fit settled on."""
        return {}

    @abstractmethod
    def scorer(self, request: Request) -> Scorer:
        """Scores of every item for lists, before the popularity term."""

    @property
    def betas(self) -> ndarray:
        """The finite values of β worth trying, ascending. None is 0, so that popularity breaks ties."""
        return self.stats.unit * np.array([0.002, 0.01, 0.03, 0.08, 0.2, 0.4, 0.8, 1.6])

    @property
    def follows_trends(self) -> bool:
        return self.stats.trend is not None

    @cached_property
    def standing(self) -> ndarray:
        """(m,) log(1 + the item's users); where there are times, its recent users, and the others only break ties."""
        stats = self.stats
        return np.log1p(stats.trend + 1e-6 * stats.counts) if self.follows_trends else stats.popularity

    @cached_property
    def typical_item(self) -> ndarray:
        """(m,) each item's share of the ratings. Reasons compare a listed item with this mixture."""
        return (self.stats.counts / max(1, self.stats.ratings)).astype(np.float32)

    @cached_property
    def typical_standing(self) -> float:
        return float(self.typical_item @ self.standing)

    @cached_property
    def by_standing(self) -> ndarray:
        """(m,) the items, the highest `standing` first."""
        return np.argsort(-self.standing, kind="stable").astype(np.int32)

    @property
    def scored(self) -> ndarray:
        """(m,) the items that it can list."""
        return self.stats.counts > 0

    @cached_property
    def list_term(self) -> ndarray:
        """(m,) the popularity term, which also keeps out any item that has no rating."""
        term = self.standing * (self.beta if np.isfinite(self.beta) else 1)
        return np.where(self.stats.counts > 0, term, -np.inf).astype(np.float32)

    @cached_property
    def by_list_term(self) -> ndarray:
        """(m,) the items, the highest `list_term` first."""
        return np.argsort(-self.list_term, kind="stable").astype(np.int32)

    @cached_property
    def impersonal(self) -> Self:
        """The variant that lists by `standing` alone."""
        return replace(self, beta=np.inf)

    @cached_property
    def _unit_items(self) -> ndarray:
        assert isinstance(self, Embeds)
        return unit_rows(self.item_directions()).astype(np.float32)

    def likeness(self, among: ndarray) -> Callable[[slice], ndarray]:
        """For a run of items, a new float32 array of how like each those `among` are, or -inf for no relation: the
        cosines of their factors, or else popularity."""
        if not self.embeds:
            return lambda items: np.tile(self.list_term[among], (items.stop - items.start, 1))
        others = self._unit_items[among].T

        def cosines(items: slice) -> ndarray:
            tile: ndarray = self._unit_items[items] @ others
            tile[self.stats.counts[items] == 0] = -np.inf  # their factors say nothing
            return tile

        return cosines


class Trial(Protocol):
    """A split to choose settings on."""

    @property
    def past(self) -> Dataset:
        """What may be learnt from."""

    @property
    def splits(self) -> Blocks[Split]: ...

    @property
    def share(self) -> float:
        """Of the input's users, those who take part."""

    @property
    def returning_users(self) -> int:
        """How many have both a past and a future."""

    def earlier(self) -> Iterator["Trial"]:
        """Trials like this one within its past, each one window further back."""

    def ndcg(self, model: Model) -> float:
        """Of the model's lists, at its smallest β."""

    def rmse(self, models: Sequence[Model]) -> list[float]: ...


@dataclass(frozen=True)
class Tuned:
    parameters: Any  # the model's settings, with those that were open filled in
    model: Model  # fitted to the trial's past, perhaps roughly: it is judged, and the final fit starts from it
    curve: ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # each rank tried, and its held-out RMSE
    start: Model | None = None  # a better start for the final fit


@dataclass(frozen=True, kw_only=True)
class Trainable(Model):
    """A model that our own passes fit. Its `settings` are the section of its name, or None if there is none."""

    smaller: ClassVar[str] = "train on fewer items"  # how to make it need less memory
    tunes_on_sample: ClassVar[bool] = False  # whether what it chooses on a share of the users holds for all

    @classmethod
    def tune(cls, trial: Trial, settings: Any) -> Tuned:
        """Choose the settings that are open."""
        return Tuned(settings, cls.fit(trial.past, settings))

    def resume(self, trial: Trial, settings: Any, places: ndarray) -> Tuned:
        """`tune` on a later input, with nothing left to choose. `places` are its items' positions here, or -1."""
        return self.tune(trial, settings)

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, parameters: Any, earlier: Any = None) -> Self:
        """Fit to `data`. `earlier` is a fit to much the same data, which may save work."""

    @classmethod
    def footprint(cls, shape: Shape, settings: Any, available: Memory) -> Memory:
        """The memory that a fit takes, once any setting left open has been sized to what is `available`."""
        return Memory.needed(200 * shape.items, 100 * shape.items, 40 * shape.items)

    @classmethod
    def check(cls, shape: Shape, settings: Any) -> None:
        """Refuse settings that this input cannot meet."""


def factors_of(model: Embeds, request: Request) -> ndarray:
    return model.user_factors(request.matrix) if request.factors is None else request.factors


def product_scorer(users: ndarray, levels: ndarray | float, items: ndarray) -> Scorer:
    """Scores of (level, user) · item, for (k + 1, m) `items` such as those of `with_ones`."""
    left = np.empty((len(users), len(items)), np.float32)
    left[:, 0], left[:, 1:] = levels, users
    return Scorer(lambda span: left[span] @ items)


def blank_scorer(request: Request) -> Scorer:
    nothing = Entries(np.zeros(len(request) + 1), np.zeros(0), np.zeros(0)).frozen()
    product = Product(nothing, nothing, request.histories.width)
    return Scorer(product.tile, None, product)


def with_typical(vectors: ndarray, typical: ndarray, items: ndarray) -> ndarray:
    """(users, n + 1, k) the vectors of each user's `items`, and then the typical item's."""
    places = np.zeros((len(items), items.shape[1] + 1), np.intp)
    places[:, :-1] = items
    found = vectors.take(places, axis=0)
    found[:, -1] = typical
    return found


def with_ones(factors: ndarray) -> ndarray:
    """(k + 1, m) float32: a row of ones above the items' factors."""
    return np.vstack([np.ones(len(factors)), factors.T]).astype(np.float32, order="C")
