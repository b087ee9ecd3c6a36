"""Measure what a fit allocates on the driver and in a worker, with the passes run in this process."""

import pickle
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pyspark import cloudpickle
from scipy import sparse

from sparkcf.data.blocks import add_up, add_up_runs
from sparkcf.data.dataset import Dataset
from sparkcf.data.histories import Histories
from sparkcf.data.matrix import Matrix
from sparkcf.data.spool import Spool
from sparkcf.tuning.selection import select
from tests import timed


@dataclass
class Peaks:
    driver: int = 0
    worker: int = 0


def copied(thing):
    return pickle.loads(cloudpickle.dumps(thing))


@dataclass(frozen=True)
class Measured:
    """As on Spark, a pass gets its own copy of its function and of one block at a time, and sends its sum back."""

    blocks: list
    step: Callable = copied  # what is made of each stored block
    prepare: Callable | None = None  # of a join: makes the function that follows the step
    peers: list | None = None
    peaks: Peaks = field(default_factory=Peaks)
    stored: list = field(default_factory=lambda: [0])  # bytes of the blocks made since tracing began: Spark's to hold

    def note_driver(self):
        self.peaks.driver = max(self.peaks.driver, tracemalloc.get_traced_memory()[1] - self.stored[0])

    def _in_worker(self, function, run):
        sent = cloudpickle.dumps(function)
        self.note_driver()
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        sums = run(pickle.loads(sent))
        self.peaks.worker = max(self.peaks.worker, tracemalloc.get_traced_memory()[1] - before)
        del sent
        tracemalloc.reset_peak()
        return [np.copy(part) if isinstance(part, np.ndarray) else part for part in sums]

    def sum(self, function, nbytes=0):
        return self._by_task(lambda blocks: add_up(map(function, blocks)))

    def fold(self, function, nbytes=0):
        return self._by_task(lambda blocks: add_up_runs(function, blocks))

    def _by_task(self, function):
        def run(sent):
            own, prepare = sent
            met = prepare(Spool(self.peers)) if prepare else lambda block: block
            return own(met(self.step(block)) for block in self.blocks)

        return self._in_worker((function, self.prepare), run)

    def join(self, peers, prepare):
        return replace(self, prepare=prepare, peers=peers.cached().blocks)

    def shards(self, function, count):
        return add_up(
            self._in_worker(function, lambda own, shard=shard: own(shard, map(self.step, self.blocks)))
            for shard in range(count)
        )

    def map(self, function):
        sent = cloudpickle.dumps(function)
        return replace(self, step=lambda block: pickle.loads(sent)(self.step(block)))

    def cached(self):
        self.note_driver()
        before = tracemalloc.get_traced_memory()[0]
        blocks = [copied(self.step(block)) for block in self.blocks]
        self.stored[0] += tracemalloc.get_traced_memory()[0] - before
        tracemalloc.reset_peak()
        return replace(self, blocks=blocks, step=copied)

    def release(self):
        pass


def synthetic(users, items, each, pieces=3):
    """Ratings of 1 to 5 in which each user has about `each`, half of them within their own group of items."""
    rng = np.random.default_rng(0)
    rows = np.arange(users).repeat(each)
    columns = rng.integers(items, size=len(rows))
    columns = np.where(rng.random(len(rows)) < 0.5, columns, (columns // 32 * 4 + rows % 4) % items)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))), (users, items))
    cells = matrix.tocoo()
    matrix.data = 1.0 + 3 * (cells.row % 4 == cells.col % 4) + rng.integers(2, size=matrix.nnz)
    data = Dataset.local(Histories.of(Matrix.of(matrix)), pieces)
    return replace(data, histories=Measured(data.histories.blocks))


def synthetic_log(users, items, each, pieces=3):
    """Events at random times, a tenth of them repeats."""
    rng, rows = np.random.default_rng(0), np.arange(users).repeat(each)
    columns = rng.integers(items, size=len(rows))
    columns[1::10] = columns[:-1:10]
    log = pd.DataFrame({"user": rows, "item": columns, "time": rng.uniform(0, 1e7, len(rows))})
    data = timed.dataset(log, pieces, width=items)
    return replace(data, histories=Measured(data.histories.blocks))


def measure(data, work):
    tracemalloc.start()
    try:
        work()
        data.histories.note_driver()
    finally:
        tracemalloc.stop()
    return data.histories.peaks


def train(data, model, settings):
    """The trial, its validation and the final fit."""
    return select(data, [model], settings).refit(data)
