"""Leases give each job that writes a number of its own, and tell a job in progress from one that died.

A job keeps touching a marker. Times are those of the markers, so only the store's own clock counts.

Where Delta would let two drivers make the same commit, a lease is exclusive, and jobs go in the order of their
numbers. That takes no atomic write. A job sets its marker, and then looks: it draws again if it sees a number as high
as its own, and waits for the lower ones. Of any two jobs, at least one sees the other.
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from uuid import uuid4

import tenacity

from sparkcf.config import StoreSettings
from sparkcf.errors import SparkcfError, StoreError
from sparkcf.spark.files import root_cause, shown
from sparkcf.store import format_1
from sparkcf.store.places import Place

log = logging.getLogger("sparkcf")

T = TypeVar("T")

RENEWALS = 5  # in each lease period
SPREAD = 1000  # microseconds over which jobs that begin together draw their numbers
POLL_SECONDS = 3
WAIT_SECONDS = 6 * 3600  # for the jobs that began earlier
EXCLUSIVE = "-exclusive"


@dataclass(frozen=True)
class Lease:
    name: str
    attempt: int
    began: float  # epoch seconds
    expires: float

    @classmethod
    def of(cls, name: str, touched: float) -> Self | None:
        """A name holds the period, so that a prune with other settings judges the lease as its holder meant it."""
        parts = format_1.lease_name(name).split("-")[:3]
        if len(parts) < 3 or not all(map(str.isdigit, parts)):
            return None
        attempt, milliseconds, began = map(int, parts)
        return cls(name, attempt, began, touched + milliseconds / 1000)


@dataclass
class _Held:
    name: str
    attempt: int
    seconds: float
    renewed: float  # by the monotonic clock, just before the last touch that worked
    lapsed: bool = False
    in_use: bool = False  # whether rows may be written under its number
    known: dict[str, dict[Hashable, Any]] = field(default_factory=dict)  # what has been read, by table

    def may_have_run_out(self) -> bool:
        self.lapsed |= time.monotonic() - self.renewed > self.seconds * (1 - 1 / RENEWALS)
        return self.lapsed


class Leases:
    def __init__(self, place: Place, highest_used: Callable[[], int]) -> None:
        """A job records its number before it lets its lease go, or leaves nothing: `highest_used` reads those."""
        self._place, self._highest_used = place, highest_used
        self._offset: float | None = None  # of the store's clock from the monotonic one
        self._turn: _Held | None = None

    def now(self) -> float:
        """By the clock that dates the store's files, and never ahead of it."""
        if self._offset is None:
            self._touch(probe := f"clock-{uuid4().hex}")
            touched = time.monotonic()  # before the listing, which through Spark takes seconds
            self._offset = self._times()[probe] - touched
            self._delete(probe)
        return time.monotonic() + self._offset

    def in_progress(self, now: float | None = None, clear: bool = False) -> list[Lease]:
        """The leases that hold at the store's time `now`. With `clear`, those that ran out are deleted."""
        idle = self._turn.name if self._turn and not self._turn.in_use else None
        if not (found := [lease for lease in self._all() if lease.name != idle]):
            return []
        now = self.now() if now is None else now
        for expired in (lease for lease in found if clear and lease.expires <= now):
            self._delete(expired.name)
        return [lease for lease in found if lease.expires > now]

    @contextmanager
    def hold(self, minutes: float) -> Iterator[int]:
        """Hold a lease, whose number is higher than that of every job that began before."""
        with ExitStack() as stack:
            held = self._turn or stack.enter_context(self._claimed(minutes))
            held.in_use = True
            try:
                yield held.attempt
            finally:
                held.in_use = False

    @contextmanager
    def turn(self, minutes: float = StoreSettings().lease_minutes) -> Iterator[None]:
        """Be the only writer, in a store that needs that. In any other, keep clear of a job that writes alone."""
        with ExitStack() as stack:
            if self._turn is None:
                self._turn = stack.enter_context(self._claimed(minutes))
            yield

    @contextmanager
    def writing(self, table: str) -> Iterator[None]:
        """Around each commit."""
        if not self._place.exclusive:
            yield
            return
        with self.turn():
            if (held := self._turn) and held.may_have_run_out():
                self._resume(held)
            try:
                yield
            finally:
                if held:
                    held.known.pop(table, None)

    def remembered(self, table: str, key: Hashable, read: Callable[[], T]) -> T:
        """`read()`, once for each change to the table, for as long as nobody else can write."""
        if not self._place.exclusive or (held := self._turn) is None or held.may_have_run_out():
            return read()
        known = held.known.setdefault(table, {})
        if key not in known:
            known[key] = read()
        return known[key]

    # A marker can go while it is being listed.
    @tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True)
    def _times(self) -> dict[str, float]:
        return self._place.markers.times()

    def _all(self) -> list[Lease]:
        return [lease for marker in self._times().items() if (lease := Lease.of(*marker))]

    def _delete(self, name: str) -> None:
        with suppress(Exception):  # a lease that stays runs out by itself
            self._place.markers.delete(name)

    def _touch(self, name: str) -> None:
        try:
            self._place.markers.touch(name)
        except Exception as error:
            full = self._place.is_full()
            raise (StoreError if full else SparkcfError)(
                f"Cannot write to the store {shown(self._place.root)}: "
                f"{'no space is left' if full else root_cause(error)}"
            ) from None

    @contextmanager
    def _claimed(self, minutes: float) -> Iterator[_Held]:
        highest = 0
        while True:
            with self._marked(minutes, highest) as held:
                others = [lease for lease in self._all() if lease.name != held.name]
                highest = max([0, *(lease.attempt for lease in others)])
                if highest >= held.attempt:
                    continue
                self._wait(held, others)
                self._turn = held if self._place.exclusive else None
                try:
                    if (highest := self._highest_used()) < held.attempt:
                        yield held
                        break
                finally:
                    self._turn = None

    @contextmanager
    def _marked(self, minutes: float, above: int) -> Iterator[_Held]:
        began, done = self.now(), threading.Event()
        attempt = max(int(began * 1e6), above) + 1 + random.SystemRandom().randrange(SPREAD)
        name = f"{attempt}-{round(minutes * 60_000)}-{int(began)}-{uuid4().hex}" + EXCLUSIVE * self._place.exclusive
        held = _Held(name, attempt, 60 * minutes, time.monotonic())
        self._touch(name)

        def keep_renewing() -> None:
            while not done.wait(held.seconds / RENEWALS):
                try:
                    self._renew(held)
                except SparkcfError as error:
                    log.warning("Could not renew the lease. %s", error)

        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        try:
            yield held
        finally:
            done.set()
            renewer.join()
            self._delete(name)
            with suppress(Exception):
                self._place.markers.tidy()

    def _renew(self, held: _Held) -> None:
        began = time.monotonic()
        self._touch(held.name)
        held.may_have_run_out()
        held.renewed = began

    def _wait(self, held: _Held, others: list[Lease]) -> None:
        """Until the jobs that began earlier have ended, if their leases or this one are exclusive."""
        deadline, told = time.monotonic() + WAIT_SECONDS, False
        now = self.now()
        while earlier := [
            lease
            for lease in others
            if lease.attempt < held.attempt
            and lease.expires > now
            and (self._place.exclusive or lease.name.endswith(EXCLUSIVE))
        ]:
            root = shown(self._place.root)
            if time.monotonic() > deadline:
                raise StoreError(
                    f"Other jobs have been writing {root} for {WAIT_SECONDS / 3600:g} hours. End any that hangs, and "
                    "run this one again."
                )
            if not told:
                left, told = (max(lease.expires for lease in earlier) - now) / 60, True
                log.warning(
                    "Waiting for another job that writes %s. If it died, that takes %.0f minutes", root, max(1, left)
                )
            time.sleep(POLL_SECONDS)
            now, others = self.now(), self._all()

    def _resume(self, held: _Held) -> None:
        """After a stall, another job may have taken this one for dead."""
        self._renew(held)
        held.known.clear()
        if any(lease.name != held.name for lease in self.in_progress()):
            raise StoreError(
                "This job stalled for about store.lease_minutes, and another may be writing the store. Run it again."
            )
        held.lapsed = False
