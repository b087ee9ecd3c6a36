"""Blocks of anything, wherever they are kept, and the passes that can be made over them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy import ndarray

from sparkcf.numerics.threads import in_threads

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")

Sums = tuple[Any, ...]  # numbers, arrays, sparse matrices or lists: whatever `+` combines

RUN = 4  # blocks that are added into one set of arrays. With many more, sums in float32 would drift


@dataclass(frozen=True)
class Highest:
    """Among `Sums`, an array of which the maximum is kept."""

    values: ndarray

    def __add__(self, other: "Highest") -> "Highest":
        return Highest(np.maximum(self.values, other.values))


def add_up(parts: Iterable[Sums]) -> Sums:
    """The sum of `parts`, place by place. It adds into the first, so a pass must return arrays of its own."""
    total: list[Any] = []
    for part in parts:
        if total:
            for place in range(len(part)):
                total[place] += part[place]
        else:
            total = list(part)
        del part  # before the next is made
    return tuple(total)


def add_up_runs(function: Callable[[Iterable[T]], Sums], blocks: Iterable[T]) -> Sums:
    rest = iter(blocks)
    return add_up(function(chain([first], islice(rest, RUN - 1))) for first in rest)


class Blocks(Protocol[T_co]):
    """`LocalBlocks` in this process, or a `Stream` on Spark."""

    def map(self, function: Callable[[T_co], U]) -> "Blocks[U]":
        """Worked out anew for each pass, unless it is `cached`."""

    def sum(self, function: Callable[[T_co], Sums], nbytes: int = 0) -> Sums:
        """One pass: the sum of `function` over the blocks. Give `nbytes` where the sum is large."""

    def fold(self, function: Callable[[Iterable[T_co]], Sums], nbytes: int = 0) -> Sums:
        """`sum`, where `function` adds up a run of one or more blocks itself, into one set of large arrays."""

    def join(self, peers: Any, prepare: Callable[[Sequence[Any]], Callable[[T_co], U]]) -> Any:
        """Map each block with `prepare(all the blocks of peers, in their order)`."""

    def shards(self, function: Callable[[int, Iterable[T_co]], Sums], count: int) -> Sums:
        """The sum of `function` over shards 0 to `count` - 1, each of which reads every block."""

    def cached(self) -> Self: ...

    def release(self) -> None:
        """Free what `cached` holds."""


@dataclass(frozen=True)
class LocalBlocks(Generic[T]):
    """For an input that does not repay a Spark job for each pass, for the papers' protocols, and for tests."""

    blocks: Sequence[T]
    threads: int = 1

    def map(self, function: Callable[[T], U]) -> Any:
        mapped: Any = in_threads(function, self.blocks, self.threads)
        return replace(self, blocks=mapped)

    def sum(self, function: Callable[[T], Sums], nbytes: int = 0) -> Sums:
        return self._by_thread(lambda blocks: add_up(map(function, blocks)))

    def fold(self, function: Callable[[Iterable[T]], Sums], nbytes: int = 0) -> Sums:
        return self._by_thread(lambda blocks: add_up_runs(function, blocks))

    def _by_thread(self, function: Callable[[Sequence[T]], Sums]) -> Sums:
        count = min(self.threads, len(self.blocks))
        ends = [len(self.blocks) * thread // count for thread in range(1, count + 1)]
        return add_up(in_threads(function, [self.blocks[start:end] for start, end in pairwise([0, *ends])], count))

    def join(self, peers: Any, prepare: Callable[[Sequence[Any]], Callable[[T], U]]) -> Any:
        return self.map(prepare(peers.blocks))

    def shards(self, function: Callable[[int, Iterable[T]], Sums], count: int) -> Sums:
        return LocalBlocks(range(count), self.threads).sum(lambda shard: function(shard, self.blocks))

    def cached(self) -> Self:
        return self

    def release(self) -> None:
        """There is nothing to free."""
