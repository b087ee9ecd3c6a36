"""A seeded synthetic shop's log, with long tails, tastes, trends, items that follow others, and repeats."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy import ndarray

from benchmarks.synthetic import Size

TEN_M_EVENTS = Size("10M-events", 200_000, 100_000, 10_000_000)
WIDE = Size("30M-events", 600_000, 1_000_000, 30_000_000)
SMALL_SHOP, LARGE_SHOP = Size("100K-events", 4_000, 2_000, 100_000), Size("3M-events", 120_000, 300_000, 3_000_000)

START, DAYS, WEEKS = 1_700_000_000, 364, 52
DEPARTMENTS, SUCCESSORS = 200, 3
REPEAT, FOLLOW = 0.15, 0.3  # the chances that an event repeats one of the user's, or follows from their last
LONGEST = 2_000
USERS_PER_FILE = 25_000


def generate(size: Size, root: Path, seed: int = 0) -> Path:
    """A folder with `train`, and the 1% of events that come after it in `more`. It is made once, and then reused."""
    folder = root / f"{size.name}-seed-{seed}"
    if (folder / "complete").exists():
        return folder
    rng, shelf = np.random.default_rng(seed), size.items // DEPARTMENTS
    ranks, peaks = rng.permutation(size.items) + 30.0, rng.uniform(-5, WEEKS + 5, size.items)
    fashion = 0.2 + 3 * np.exp(-(((np.arange(WEEKS)[:, None] - peaks) / 3) ** 2))
    sales = np.cumsum(fashion / ranks**0.9).reshape(WEEKS * DEPARTMENTS, shelf)  # by week, department and item
    ends = sales[:, -1]
    starts = np.append(0, ends[:-1])

    def browsed(weeks: ndarray, departments: ndarray) -> ndarray:
        own = weeks * DEPARTMENTS + departments
        return np.searchsorted(sales.ravel(), rng.uniform(starts[own], ends[own])) % size.items

    every = np.arange(size.items).repeat(SUCCESSORS)
    successors = browsed(rng.integers(WEEKS, size=len(every)), every // shelf).reshape(-1, SUCCESSORS)
    counts = rng.lognormal(0, 1.0, size.users)
    counts = np.clip(counts * 1.01 * size.ratings / counts.sum(), 2, LONGEST).round().astype(int)
    for first in range(0, size.users, USERS_PER_FILE):
        own = counts[first : first + USERS_PER_FILE]
        rows, offsets = np.arange(len(own)).repeat(own), np.cumsum(own) - own
        days = np.sort(rows + rng.random(len(rows))) % 1 * DAYS
        tastes = (DEPARTMENTS * rng.random((len(own), 4)) ** 2).astype(int)
        items, draws = (
            browsed((days // 7).astype(int), tastes[rows, rng.integers(4, size=len(rows))]),
            rng.random(len(rows)),
        )
        for step in range(1, own.max()):
            at = offsets[own > step] + step
            earlier, after = items[at - 1 - rng.integers(step, size=len(at))], rng.integers(SUCCESSORS, size=len(at))
            choices = [earlier, successors[items[at - 1], after]]
            items[at] = np.select([draws[at] < REPEAT, draws[at] < REPEAT + FOLLOW], choices, items[at])
        times = pa.array((START + days * 86_400).astype(np.int64), pa.timestamp("s", "UTC"))
        table, order = pa.table({"user": rows + first, "item": items, "time": times}), np.argsort(days)
        for name, keep in (("train", days < DAYS / 1.01), ("more", days >= DAYS / 1.01)):
            (folder / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(table.take(order[keep[order]]), folder / name / f"{name}-{first:09}.parquet")
    (folder / "complete").touch()
    return folder
