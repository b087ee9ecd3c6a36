"""A sequence kept in a temporary file, for what a task reads many times and cannot hold."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

IN_MEMORY = 32 * 2**20


class Spool(Sequence[Any]):
    def __init__(self, things: Iterable[Any]) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()
        self._starts: list[int] = []
        for thing in things:
            self._starts.append(self._file.tell())
            pickle.dump(thing, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, place: Any) -> Any:
        with self._reading:
            self._file.seek(self._starts[place])
            return pickle.load(self._file)
