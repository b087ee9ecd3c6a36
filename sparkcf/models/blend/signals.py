"""What `blend` knows of the items at one moment: three operators from item to item, and each item's own figures."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import sparse

from sparkcf.data.blocks import Blocks, Highest, Sums
from sparkcf.data.dataset import Dataset
from sparkcf.data.hashing import uniform
from sparkcf.data.stats import Stats
from sparkcf.data.storable import storable, stored
from sparkcf.models.blend import sequences
from sparkcf.models.blend.content import Content
from sparkcf.models.blend.sequences import Sequences
from sparkcf.models.ease.model import first_l2, ridge_inverse, solve
from sparkcf.numerics.compiled import compiled
from sparkcf.numerics.linalg import pack_upper, packed_gram
from sparkcf.numerics.tiles import offsets, spans

HEAD = 3_500  # items in the two dense solves, which cost the cube of this
EXACT_HEAD = 2_000  # up to which their sums can afford float64, in which the order of the blocks leaves no trace
KEEP_TASTE, KEEP_FOLLOWS, KEEP_SOLVED = 300, 100, 250  # entries of each row
FOLLOWS_ENTRIES = 5_000_000  # in all: a wide catalogue keeps fewer of each row
FOLLOWS_EVENTS = 16_000_000  # the most recent ones, which a task holds at once
SHARDS = 4
TASTE_L2, SOLVED_L2 = 0.7, 0.4  # times ease's first guess
RECENT = (0.1, 0.5, 2.0, 8.0)  # half-lives of the items' user counts
ADOPTED = (0.5, 2.0)  # and of their counts of users who had not had them before
OLDEST = 1_000.0
AGE_BINS = np.append(0, np.geomspace(0.01, OLDEST, 400))
ITEM_FEATURES = len(RECENT) + len(ADOPTED) + 8
TREND = 2  # the feature by which popular candidates are chosen


@storable("blend_signals")
@dataclass(frozen=True)
class Signals:
    # The three operators share one sparse pattern, so that a history reads each of its rows once.
    # A row has its largest entries first, so that it can be read in part.
    indptr: ndarray = stored("indptr")  # (m + 1,)
    columns: ndarray = stored("columns")
    weights: ndarray = stored("weights")  # (entries, 3) taste, what follows, and what follows, solved
    item_features: ndarray = stored("item_features")  # (m, ITEM_FEATURES)
    content: Content = stored("content")


def build(data: Dataset) -> Signals:
    """A few passes, which see nothing but `data`."""
    stats, item_keys = data.stats, data.item_keys
    blocks = data.histories.map(lambda block: Sequences.of(block, stats, item_keys)).cached()
    try:
        counts, oldest, newest, sums, by_age = blocks.sum(lambda block: _tally(block, stats.items), 120 * stats.items)
        recent = counts[1]
        # Old favourites and what has only just begun to sell both get a place.
        standing = stats.counts / max(1, stats.ratings) + counts[2] / max(counts[2].sum(), 1e-9)
        head = np.sort(np.argsort(-standing, kind="stable")[: min(HEAD, np.count_nonzero(stats.counts))])
        taste, solved = _solved(blocks, head, stats)
        follows = _follows(blocks, sums, by_age, stats.items)
    finally:
        blocks.release()
    content = Content.of(_terms(data), recent, stats.counts)
    features = _item_features(stats.counts, counts, oldest.values, -newest.values, content.popularity(recent))
    return Signals(*_merged([taste, follows, solved]), features, content)


def _terms(data: Dataset) -> sparse.csr_array | None:
    """An item that all its users returned or disliked gets none, or it would be listed as new."""
    if data.content is None or data.stats.counts.all():
        return data.content
    (events,) = data.histories.sum(lambda block: (block.column_sums(),))
    terms = sparse.csr_array(data.content.multiply(((data.stats.counts > 0) | (events == 0))[:, None]))
    terms.eliminate_zeros()
    return terms


def _tally(block: Sequences, width: int) -> Sums:
    def total(values: ndarray) -> ndarray:
        return np.bincount(block.items, values, width)

    counts = [total(block.weights(half_life) * block.last) for half_life in RECENT]
    counts += [total(block.weights(half_life) * block.first) for half_life in ADOPTED]
    counts += [
        total(~block.first),
        total(block.strengths * block.first),
        total(block.wanted),
        total(np.ones(len(block.items))),
    ]
    oldest, newest = np.zeros(width, np.float32), np.full(width, -OLDEST, np.float32)
    np.maximum.at(oldest, block.items, block.ages)
    np.maximum.at(newest, block.items, -block.ages)
    sums = sequences.column_sums(block.indptr, block.items, block.recency, width)
    by_age = np.bincount(np.searchsorted(AGE_BINS, block.ages), minlength=len(AGE_BINS) + 1)
    return np.array(counts, float), Highest(oldest), Highest(newest), sums, by_age


def _item_features(users: ndarray, counts: ndarray, age: ndarray, idle: ndarray, of_tags: ndarray) -> ndarray:
    *decayed, repeats, strength, wanted, events = counts
    columns = [
        np.log1p(users),
        *(np.log(count + 0.3) for count in decayed),
        np.log(age + 0.05),
        np.log(np.where(users > 0, idle, 0) + 0.05),
        repeats / (events + 5),
        (strength + 5 * strength.sum() / max(1, users.sum())) / (users + 5),
        (wanted + 5 * wanted.sum() / max(1, events.sum())) / (events + 5),
        users == 0,
        np.log(of_tags + 0.01),
    ]
    return np.column_stack(columns).astype(np.float32)


def _solved(blocks: Blocks[Sequences], head: ndarray, stats: Stats) -> tuple[sparse.csr_array, sparse.csr_array]:
    """EASE's B from x, and (SᵀS + λI)⁻¹SᵀT, among the `head` items."""
    size, slots = len(head), np.full(stats.items, -1, np.int32)
    if not size:
        return (sparse.csr_array((stats.items, stats.items), dtype=np.float32),) * 2
    slots[head] = np.arange(size)
    precision = np.dtype(np.float64 if size <= EXACT_HEAD else np.float32)

    def sums(run: Iterable[Sequences]) -> Sums:
        gram, half, cross = None, np.zeros((size, size), precision), np.zeros((size, size), precision)
        for block in run:
            own = slots[block.items]
            taken = block.last & (own >= 0)
            x = (block.strengths * np.sqrt(block.recency))[taken].astype(precision)
            matrix = sparse.csr_array((x, own[taken], offsets(taken)[block.indptr]), (len(block.indptr) - 1, size))
            gram = packed_gram(matrix, gram)
            sequences.context_sums(block.indptr, own, block.recency, half, cross)
        return gram, half, cross

    totals = blocks.fold(sums, 5 * precision.itemsize * size**2 // 2)
    gram, half, cross = (total.astype(np.float32, copy=False) for total in totals)
    l2 = first_l2(stats.ratings, stats.active_items)
    taste = _pruned(solve(gram, TASTE_L2 * l2), head, stats.items, KEEP_TASTE)
    solved = ridge_inverse(pack_upper(half + half.T), SOLVED_L2 * l2) @ cross
    np.fill_diagonal(solved, 0)
    return taste, _pruned(solved, head, stats.items, KEEP_SOLVED)


def _pruned(weights: ndarray, head: ndarray, items: int, keep: int) -> sparse.csr_array:
    """The largest weights of each row, at their places in the whole catalogue."""
    keep = min(keep, len(head))
    columns = np.vstack(
        [np.argpartition(-np.abs(weights[span]), keep - 1, axis=1)[:, :keep] for span in spans(*weights.shape)]
    )
    return _rows(head, head[columns], np.take_along_axis(weights, columns, 1), items)


def _rows(rows: ndarray, columns: ndarray, values: ndarray, items: int) -> sparse.csr_array:
    kept = np.abs(values) > 1e-7
    places = rows.repeat(kept.sum(1)).astype(np.int32), columns[kept].astype(np.int32)
    return sparse.csr_array((values[kept].astype(np.float32), places), (items, items))


def _follows(blocks: Blocks[Sequences], sums: ndarray, by_age: ndarray, items: int) -> sparse.csr_array:
    """C over the whole catalogue. Each shard makes some rows from all the recent events, so that it can prune them."""
    fitting = int(np.searchsorted(np.cumsum(by_age), FOLLOWS_EVENTS, "right"))
    oldest = np.inf if fitting >= len(AGE_BINS) else AGE_BINS[max(0, fitting - 1)]
    share = FOLLOWS_EVENTS / max(1, by_age[0])  # where too many events are equally recent, only some users count
    keep = int(np.clip(FOLLOWS_ENTRIES // max(1, int(np.count_nonzero(sums[0]))), 5, KEEP_FOLLOWS))

    def latest(block: Sequences) -> tuple[ndarray, ndarray, ndarray]:
        recent = (block.ages <= oldest) & (uniform(block.keys, "follows") < share).repeat(np.diff(block.indptr))
        return np.diff(offsets(recent)[block.indptr]), block.items[recent], block.recency[recent]

    def shard_rows(shard: int, parts: Iterable[tuple[ndarray, ndarray, ndarray]]) -> Sums:
        rows = np.flatnonzero(sums[0])[shard::SHARDS]
        return (_rows(rows, *sequences.following(list(parts), rows, sums, keep), items),)

    return sparse.csr_array(blocks.map(latest).shards(shard_rows, SHARDS)[0])


def _merged(operators: list[sparse.csr_array]) -> tuple[ndarray, ndarray, ndarray]:
    parts = tuple((own.indptr.astype(np.int32), own.indices.astype(np.int32), own.data) for own in operators)
    return tuple(_merge_rows(parts, sum(own.nnz for own in operators)))


@compiled
def _merge_rows(operators: tuple[tuple[ndarray, ndarray, ndarray], ...], most: int) -> tuple[ndarray, ndarray, ndarray]:
    """Each row in the order of its entries' shares of the rows that they come from."""
    items = len(operators[0][0]) - 1
    indptr, columns = np.zeros(items + 1, np.int32), np.empty(most, np.int32)
    weights, shares = np.zeros((most, len(operators)), np.float32), np.zeros(most, np.float32)
    places = np.full(items, -1, np.int32)
    for row in range(items):
        start = end = indptr[row]
        for which in range(len(operators)):
            starts, theirs, values = operators[which]
            total = np.abs(values[starts[row] : starts[row + 1]]).sum()
            for entry in range(starts[row], starts[row + 1]):
                if places[theirs[entry]] < start:
                    places[theirs[entry]], columns[end], end = end, theirs[entry], end + 1
                weights[places[theirs[entry]], which] = values[entry]
                shares[places[theirs[entry]]] += abs(values[entry]) / total
        order = start + np.argsort(-shares[start:end], kind="mergesort")
        was_columns, was_weights = columns[order], weights[order]
        for place in range(end - start):
            columns[start + place] = was_columns[place]
            for which in range(len(operators)):
                weights[start + place, which] = was_weights[place, which]
        indptr[row + 1] = end
    return indptr, columns[: indptr[-1]].copy(), weights[: indptr[-1]].copy()
