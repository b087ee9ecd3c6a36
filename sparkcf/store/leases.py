"""Leases tell a run in progress from one that died: a running attempt keeps touching a file in `_leases`."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py4j.protocol import Py4JError, Py4JJavaError

from sparkcf.errors import SparkcfError
from sparkcf.store.tables import Store

log = logging.getLogger("sparkcf")

RENEWALS = 5  # in each lease period


def _path(store: Store, name: str = "") -> str:
    return f"{store.root}/_leases/{name}"


@contextmanager
def lease(store: Store, attempt: int, minutes: float) -> Iterator[None]:
    # The name holds the period, so that a prune with other settings judges the lease as its holder meant it.
    path, done = _path(store, f"{attempt}-{round(minutes * 60_000)}"), threading.Event()
    try:
        store.files.touch(path)
    except Py4JJavaError as error:
        raise SparkcfError(f"Cannot write to the store {store.root}: {error.java_exception.getMessage()}") from None

    def renew() -> None:
        while not done.wait(60 * minutes / RENEWALS):
            try:
                store.files.touch(path)
            except Py4JError:
                log.warning("Could not renew the lease %s", path)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(Py4JError, OSError):  # it runs out by itself
            store.files.delete(path)


def in_progress(store: Store, clear: bool = False) -> set[int]:
    """The attempts whose leases hold. With `clear`, the files of those that ran out are deleted."""
    holding = set()
    for entry in store.files.entries(_path(store)):
        attempt, _, milliseconds = entry.name.partition("-")
        if not (attempt.isdigit() and milliseconds.isdigit()):
            continue
        if entry.modified + int(milliseconds) / 1000 > time.time():
            holding.add(int(attempt))
        elif clear:
            store.files.delete(entry.path)
    return holding
