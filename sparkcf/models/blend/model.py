"""`blend`: the model, and its backtest."""

import threading
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from sparkcf.config import Repeats
from sparkcf.data.blocks import Sums
from sparkcf.data.dataset import Dataset
from sparkcf.data.hashing import sampled
from sparkcf.data.histories import Split
from sparkcf.data.memory import Memory, Shape
from sparkcf.data.request import Request
from sparkcf.data.storable import storable, stored
from sparkcf.models.base import CITED, Lists, Scorer, Trainable, Trial, Tuned
from sparkcf.models.blend import listing, ranker, signals
from sparkcf.models.blend.features import FEATURES, OF_ITEM, Events, Tables, Work, prior
from sparkcf.models.blend.listing import CANDIDATES, Asked, Found, Net
from sparkcf.models.blend.ranker import Examples, Ranker
from sparkcf.models.blend.signals import Signals
from sparkcf.numerics.compiled import frozen
from sparkcf.numerics.linalg import GRAM_TILE

WINDOW_USERS = 5_000  # whose lists the ranker learns from, in each window
MANY_RETURNING = 10_000  # users, from which two windows are enough, and a later run keeps the rankers
FEW_REPEATS = 0.01  # below this share of the events, lists with repeats get no ranker of their own
FEW_LAUNCHES = 10  # lists in which a new item was wanted, below which the backtest cannot judge new items
MOSTLY_UNSOLD = 0.2  # a catalogue with more items that have no events holds dead stock, not launches
IS_NEW = OF_ITEM + signals.ITEM_FEATURES - 2

NOTHING = frozen([], np.int32)
NO_ROWS = Found(
    np.zeros((0, 0), np.int32),
    np.zeros((0, 0), np.float32),
    np.zeros((0, 0), np.int8),
    np.zeros((0, 0, 0), np.int32),
    np.zeros((0, 0, 0), np.float32),
    np.zeros(0, np.float32),
)


@storable("blend_rankers")
@dataclass(frozen=True)
class Rankers:
    """All that the backtest settles."""

    new: Ranker = stored("new")  # for lists of what the user has not had
    repeats: Ranker = stored("repeats")
    knows_launches: bool = stored("knows_launches")
    held_back: "Rankers | None" = stored("held_back", None)  # the same without the last window, for judging


@dataclass(frozen=True, kw_only=True)
class Blend(Trainable):
    name = "blend"

    signals: Signals = stored("signals")
    rankers: Rankers = stored("rankers")

    @classmethod
    def tune(cls, trial: Trial, settings: None) -> Tuned:
        """The trial's model has not seen the last window, so its figure there is a forecast. The final rankers have."""
        modes: list[Repeats] = ["exclude", "include"][: 1 + (trial.past.stats.repeat_share >= FEW_REPEATS)]  # type: ignore[assignment]
        model = cls.fit(trial.past, None)
        windows = [model._examples(trial, modes)]
        earlier = islice(trial.earlier(), 1 if trial.returning_users >= MANY_RETURNING else None)
        windows += [cls.fit(window.past, None)._examples(window, modes) for window in earlier]
        held_back = _rankers(windows[1:], trial.past.seed)
        return Tuned(
            replace(_rankers(windows, trial.past.seed), held_back=held_back), replace(model, rankers=held_back)
        )

    def resume(self, trial: Trial, settings: None, places: ndarray) -> Tuned:
        """The rankers know no items, only features. A small shop's backtest is cheap, and gains from each day."""
        if trial.returning_users < MANY_RETURNING:
            return self.tune(trial, settings)
        return Tuned(self.rankers, self.fit(trial.past, self.rankers.held_back))

    @classmethod
    def fit(cls, data: Dataset, parameters: Rankers | None, earlier: Self | None = None) -> Self:
        return cls(stats=data.stats, signals=signals.build(data), rankers=parameters or _rankers([], data.seed))

    @classmethod
    def footprint(cls, shape: Shape, settings: None, available: Memory) -> Memory:
        head = min(shape.items, signals.HEAD)
        entries = head * min(head, signals.KEEP_TASTE + signals.KEEP_SOLVED)
        entries += min(
            max(signals.FOLLOWS_ENTRIES, 5 * shape.items), signals.KEEP_FOLLOWS * shape.items, 20 * shape.ratings
        )
        model = 16 * entries + 300 * shape.items
        examples = 4 * FEATURES * CANDIDATES * min(shape.users, WINDOW_USERS)
        summing = 24 * max(head**2, 2 * min(head, signals.EXACT_HEAD) ** 2) + 4 * min(GRAM_TILE, shape.users * head)
        shard = 32 * min(2 * shape.ratings, signals.FOLLOWS_EVENTS) + 8 * entries
        # Three windows' examples in two modes are kept, and one mode's are joined, sorted and sampled.
        ranking = max(12 * examples, 9 * examples + 5 * min(3 * examples, 4 * FEATURES * CANDIDATES * ranker.SAMPLE))
        driver = (
            max(max(26 * head**2, 46 * min(head, signals.EXACT_HEAD) ** 2, 4 * model) + 6 * examples, ranking)
            + 2 * model
        )
        return Memory.needed(driver, max(summing, shard, 2 * model + 3 * examples), max(10 * head**2, model, examples))

    @property
    def betas(self) -> ndarray:
        return np.zeros(1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _tables(self) -> Tables:
        own, timeline = self.signals, self.stats.timeline

        def parts(matrix: sparse.csr_array) -> tuple[ndarray, ndarray, ndarray]:
            return frozen(matrix.indptr, np.int32), frozen(matrix.indices, np.int32), frozen(matrix.data, np.float32)

        return Tables(
            frozen(own.indptr, np.int32),
            frozen(own.columns, np.int32),
            frozen(own.weights, np.float32),
            frozen(own.item_features, np.float32),
            *parts(own.content.terms),
            *parts(own.content.leads),
            frozen(self.stats.counts, np.int32),
            *((float(timeline.now), float(timeline.unit)) if timeline else (0.0, 0.0)),
        )

    @cached_property
    def _nets(self) -> dict[bool, Net]:
        """By whether repeats are listed."""
        rankers = {False: self.rankers.new, True: self.rankers.repeats}
        return {
            key: Net._make([*(frozen(part, np.float32) for part in astuple(own)), self.rankers.knows_launches])
            for key, own in rankers.items()
        }

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()

    @cached_property
    def _unfiltered(self) -> Asked:
        counts = self.stats.counts
        order = np.lexsort((-counts, -self.signals.item_features[:, signals.TREND]))
        try_new = not self.rankers.knows_launches and 0 < np.mean(counts == 0) <= MOSTLY_UNSOLD
        every, trending = frozen(np.ones(len(counts)), bool), frozen(order[counts[order] > 0], np.int32)
        return Asked(every, trending, NOTHING, NOTHING, NOTHING, NOTHING, False, bool(try_new), CANDIDATES)

    @property
    def scored(self) -> ndarray:
        return (self.stats.counts > 0) | (np.diff(self.signals.content.terms.indptr) > 0)

    @cached_property
    def _unsold(self) -> ndarray:
        """The items that have terms but no events, those whose terms sell best first."""
        content = self.signals.content
        unsold = np.flatnonzero((self.stats.counts == 0) & (np.diff(content.terms.indptr) > 0))
        return unsold[np.argsort(-content.popularity(self.standing)[unsold], kind="stable")]

    def _answer(self, request: Request, asked: Asked, repeats: Repeats, found: Found) -> None:
        block, threads = self.stats.without_ruling_dislikes(request.histories.positive), self._threads
        if not hasattr(threads, "work"):
            threads.work = Work.sized(*self.signals.content.terms.shape)
        size, strengths = len(block.items), self.stats.taste(block.pairs.values)
        events = Events(
            frozen(block.indptr, np.int32),
            frozen(block.items, np.int32),
            frozen(strengths if len(strengths) == size else strengths[np.cumsum(block.firsts) - 1], np.float32),
            frozen(np.full(size, -np.inf) if block.times is None else block.times, np.float64),
            frozen(np.zeros(size, np.int8) if block.types is None else self._type_slots[block.types], np.int8),
        )
        listing.answer(self._tables, self._nets[repeats != "exclude"], events, asked, threads.work, found)

    @cached_property
    def _type_slots(self) -> ndarray:
        """Each event type's place among the positive ones, those of the goal first. The last is for no type."""
        types = self.stats.event_types or {}
        order = sorted(
            (name for name in types if types[name] > 0), key=lambda name: name not in (self.stats.goal or ())
        )
        return np.array([*(order.index(name) if name in order else 0 for name in types), 0])

    def _asked(self, request: Request, allowed: ndarray | None, repeats: Repeats, candidates: int) -> Asked:
        every, barred = self._unfiltered, request.left_out(self.stats, repeats)
        if allowed is not None:
            filling = every.trending[allowed[every.trending]]
            if len(filling) < candidates:  # as in a list of new arrivals, which the history's terms may not reach
                filling = np.append(filling, self._unsold[allowed[self._unsold]])
            every = every._replace(allowed=frozen(allowed, bool), trending=frozen(filling, np.int32))
        bars = frozen(barred.indptr, np.int32), frozen(barred.items, np.int32)
        return Asked(
            every.allowed, every.trending, *bars, NOTHING, NOTHING, repeats == "only", every.try_new, candidates
        )

    def top(self, request: Request, n: int, allowed: ndarray | None, repeats: Repeats, explain: bool) -> Lists:
        users = len(request)
        shape, explained = (users, n), (users * explain, n)
        found = Found(
            np.zeros(shape, np.int32),
            np.full(shape, -np.inf, np.float32),
            np.zeros(explained, np.int8),
            np.full((*explained, CITED), -1, np.int32),
            NO_ROWS.features,
            NO_ROWS.given_scores,
        )
        self._answer(request, self._asked(request, allowed, repeats, max(CANDIDATES, 2 * n)), repeats, found)
        reasons = (found.reasons, found.because) if explain else (None, None)
        return Lists(found.items, found.scores, np.zeros(users, bool), *reasons)

    def pair_scores(self, request: Request, indptr: ndarray, items: ndarray, repeats: Repeats) -> ndarray:
        found = NO_ROWS._replace(given_scores=np.zeros(len(items), np.float32))
        asked = self._unfiltered._replace(given_indptr=frozen(indptr, np.int32), given=frozen(items, np.int32))
        self._answer(request, asked, repeats, found)
        return found.given_scores

    def scorer(self, request: Request) -> Scorer:
        """Every item through the ranker, which lists never need."""
        every = np.arange(self.stats.items)

        def tile(span: slice) -> ndarray:
            users = span.stop - span.start
            scores = self.pair_scores(
                request.take(span), np.arange(users + 1) * len(every), np.tile(every, users), "exclude"
            )
            return scores.reshape(users, -1)

        return Scorer(tile)

    def related(self, items: slice) -> sparse.csr_array:
        """What goes with an item, what follows it, and what is described alike. A new item has only the last."""
        own, content = self.signals, self.signals.content
        indptr = own.indptr[items.start : items.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        values = np.maximum(own.weights[entries, 0], 0) + own.weights[entries, 1]
        together = sparse.csr_array(
            (values, own.columns[entries], indptr - indptr[0]), (len(indptr) - 1, self.stats.items)
        )
        return together + 0.01 * (content.terms[items] @ content.leads)

    def _examples(self, trial: Trial, modes: list[Repeats]) -> list[Examples]:
        """For each mode, the candidates of some users who came back, labelled by what they went on to want."""
        share = WINDOW_USERS / max(1, trial.returning_users)

        def of(split: Split) -> Sums:
            back = np.flatnonzero(split.future.counts * split.past.counts)
            back = back[sampled(split.past.keys[back], share)]
            request, wanted = Request(split.past.take(back)), self.stats.relevant(split.future.take(back))
            return tuple([self._labelled(request, wanted, mode)] for mode in modes)

        return [Examples.joined(parts) for parts in trial.splits.sum(of, 4 * FEATURES * CANDIDATES * WINDOW_USERS)]

    def _labelled(self, request: Request, wanted: Any, repeats: Repeats) -> Examples:
        shape = (len(request), CANDIDATES)
        found = NO_ROWS._replace(
            items=np.zeros(shape, np.int32),
            scores=np.full(shape, -np.inf, np.float32),
            features=np.zeros((*shape, FEATURES), np.float32),
        )
        if len(request):
            self._answer(
                request, self._asked(request, None, repeats, CANDIDATES)._replace(try_new=False), repeats, found
            )
        filled = found.scores == 0
        hits = wanted.holds(np.arange(len(request))[:, None], found.items) & filled
        kept = hits.any(1)
        return Examples(request.histories.keys[kept], found.features[kept], filled[kept], hits[kept])


def _rankers(windows: list[list[Examples]], seed: int) -> Rankers:
    """From each window's examples without repeats, and perhaps with them."""
    shapes = (0,), (0, CANDIDATES, FEATURES), (0, CANDIDATES), (0, CANDIDATES)
    by_mode = list(zip(*windows, strict=True)) or [(Examples(*map(np.zeros, shapes)),)]
    fitted = [ranker.fit(Examples.joined(list(parts)), prior(), seed) for parts in by_mode]
    launches = sum(np.count_nonzero((part.features[:, :, IS_NEW] * part.wanted).any(1)) for part in by_mode[0])
    return Rankers(fitted[0], fitted[-1], bool(launches >= FEW_LAUNCHES))
