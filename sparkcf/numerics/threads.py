"""Work side by side in this process. Compiled loops, numpy and Arrow let go of Python's lock."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

_libraries = cache(ThreadpoolController)
_one_at_a_time = threading.Lock()  # BLAS's number of threads is the whole process's


def in_threads(function: Callable[[T], U], things: Sequence[T], threads: int) -> list[U]:
    """`map`, with one BLAS thread in each of ours. `function` must not call this in turn."""
    if threads < 2 or len(things) < 2:
        return list(map(function, things))
    with _one_at_a_time, _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, things))
