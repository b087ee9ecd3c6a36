"""A store's Delta tables: which are ours, and every commit that we make to them."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pyarrow as pa
import tenacity
from deltalake.exceptions import CommitFailedError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.types import StructType

from sparkcf.errors import SparkcfError, StoreError
from sparkcf.spark.connect import is_remote
from sparkcf.spark.files import Files, shown
from sparkcf.spark.rows import Rows
from sparkcf.store import layout, names, places, reader, run_rows
from sparkcf.store.backend import DELTA_RETENTION_HOURS, RETENTIONS, Backend, Shape
from sparkcf.store.leases import Leases
from sparkcf.store.local_backend import LocalBackend
from sparkcf.store.spark_backend import CatalogBackend, SparkBackend

T = TypeVar("T")

MARK = "sparkcf"  # in the metadata of each table's run_id column, so it is there from the table's first commit
LOCK_SECONDS = 2 * 3600  # longer than any one write. A writer that dies lets go at once
CHUNKS_PER_FILE = 32  # of `arrays`, so that no task reads or returns more than 256 MiB
# Delta's errors have other Python classes with `delta` imported, without it, and through Connect.
CONFLICT = re.compile(r"DELTA_(CONCURRENT_|METADATA_CHANGED|PROTOCOL_CHANGED)|io\.delta\.exceptions\.")


def _is_conflict(error: BaseException) -> bool:
    return isinstance(error, CommitFailedError) or (isinstance(error, Exception) and bool(CONFLICT.search(str(error))))


class ForeignError(SparkcfError):
    """Something that is not ours stands where one of our tables would."""


class Table:
    """A Delta table that holds one kind of our rows. With no `kind`, it may hold any."""

    def __init__(self, store: "Store", path: str, kind: str | None) -> None:
        self.spark, self.files, self.path, self.kind = store.spark, store.files, path, kind
        self.is_inside = store.place.name_of(path) is not None
        # The store may be read-only, and jobs of other stores may write the same outside table.
        self._leases = (
            store.leases if self.is_inside else Leases(places.around(self.spark, self.files, path), lambda: 0)
        )

    def _once(self, key: Hashable, read: Callable[[], T]) -> T:
        return self._leases.remembered(self.path, (self.kind, key), read)

    def schema(self) -> StructType | None:
        """None if there is no table yet. Anything here that we did not make is refused."""
        return self._once("schema", self._checked_schema)

    def _checked_schema(self) -> StructType | None:
        if not names.in_catalog(self.path) and not self.files.exists(f"{self.path}/_delta_log"):
            if self.files.entries(self.path) and not self.files.exists(f"{self.path}/_delta_log"):
                raise self._foreign("files that are no Delta table")
            return None
        if (schema := self._backend.schema()) is None:
            return None  # a first write that never committed
        mark = schema["run_id"].metadata.get(MARK) if "run_id" in schema.names else None
        if mark is None:
            raise self._foreign("a table that sparkcf did not make")
        layout.check_format(mark["format"], self.path)
        if self.kind not in (None, mark["kind"]):
            raise self._foreign(f"sparkcf's {mark['kind']}, not {self.kind}")
        return schema

    def notes(self) -> dict[str, Any] | None:
        """The table's kind, and what its writer noted; None if there is no table of ours."""
        with contextlib.suppress(ForeignError):
            if schema := self.schema():
                return dict(schema["run_id"].metadata[MARK])
        return None

    def read(self) -> DataFrame | None:
        """The table's present version. Unpinned, each action on a frame would see whatever is the latest by then."""
        return None if (version := self.version()) < 0 else self._backend.read(version)

    def _foreign(self, what: str) -> ForeignError:
        return ForeignError(f"{shown(self.path)} holds {what}, and is left as it is. Move it, or choose another place.")

    def collect(self, where: str = "true", columns: str = "*", distinct: bool = False) -> pa.Table | None:
        """Rows for the driver. From a local disk they come without a Spark job, which takes far longer."""
        if self.schema() is None:
            return None
        if self.kind == layout.ARRAYS:
            return self._backend.collect(where, columns, distinct, large=True)
        return self._once((where, columns, distinct), lambda: self._backend.collect(where, columns, distinct, False))

    def holder(self) -> str | None:
        """The run whose rows an output table holds; None if it has none, or is not ours."""
        frame = self.read() if self.notes() else None
        first = frame and frame.select("run_id").first()
        return str(first.run_id) if first else None

    def version(self) -> int:
        return -1 if self.schema() is None else self._once("version", self._backend.version)

    @property
    def _local(self) -> Path | None:
        is_ours = self.path.startswith("file:") and not is_remote(self.spark)
        return Path(self.path.removeprefix("file:")) if is_ours else None

    @property
    def _backend(self) -> Backend:
        if names.in_catalog(self.path):
            return CatalogBackend(self.spark, names.quoted(*names.parts(self.path)))
        return LocalBackend(self.spark, folder) if (folder := self._local) else SparkBackend(self.spark, self.path)

    def _shape(self, notes: Mapping[str, Any] | None = None) -> Shape:
        return Shape(
            metadata={MARK: {**(notes or {}), "kind": self.kind, "format": layout.FORMAT_VERSION}},
            partitions=["attempt"] if self.kind in (*layout.MODEL_TABLES, layout.RESTRICTIONS) else [],
            rows_per_file=CHUNKS_PER_FILE if self.kind == layout.ARRAYS else None,
        )

    def append(self, frame: Rows) -> None:
        """Rows that the driver holds may come as an Arrow table, which reaches a local disk without a Spark job."""
        self.commit(lambda: self._backend.append(frame, self._shape()))

    def replace(
        self,
        frame: Rows,
        order: tuple[str, Callable[[], int]] | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> bool:
        """Replace all rows in one commit, and say whether that happened.

        `order` is a series and a number. Delta skips the write if the table has had that number, or a higher.
        """

        def write() -> bool:
            before = self.version() if order else -1
            self._backend.replace(frame, self._shape(notes), order and (order[0], order[1]()))
            return before < 0 or self._backend.version() > before

        return bool(self.commit(write))

    def rewrite(self, change: Callable[[DataFrame], DataFrame]) -> None:
        """Replace the table with a function of itself."""

        def write() -> None:
            if notes := self.notes():
                self._backend.rewrite(change, self._shape(notes))

        self.commit(write)

    def delete_attempts(self, numbers: Collection[int]) -> None:
        """Delete all rows of these attempts, if there is a table."""
        if numbers and self.schema() is not None:
            self.commit(lambda: self._backend.delete_attempts(numbers, self._shape()))

    def delete_matching(self, rows: DataFrame, condition: Column) -> None:
        """Delete each row, known as `stored`, for which one of `rows` meets the condition."""
        frame = self.read()
        if frame is not None and not frame.alias("stored").join(rows, condition, "semi").isEmpty():
            self.commit(lambda: self._backend.delete_matching(rows, condition, self._shape()))

    def vacuum(self, hours: float) -> None:
        """Delete files that left the table more than `hours` ago."""
        hours = math.ceil(hours)
        if self.notes() is None:
            return
        if hours > DELTA_RETENTION_HOURS:
            self._remember_files_for(hours)
        # A table too young to have any is not worth a scan; but object stores give folders no real time.
        if self._local and all(entry.modified > time.time() - 3600 * hours for entry in self.files.entries(self.path)):
            return
        self.commit(lambda: self._backend.vacuum(hours))

    def _remember_files_for(self, hours: int) -> None:
        """Once Delta has forgotten when a file was replaced, a vacuum goes by when it was written."""
        known = re.fullmatch(r"interval (\d+) hours", self._backend.properties().get(RETENTIONS[0], ""))
        if not known or int(known[1]) < hours:
            keys = RETENTIONS if hours > 30 * 24 else RETENTIONS[:1]  # the log must last as long
            self.commit(lambda: self._backend.set_properties(dict.fromkeys(keys, f"interval {hours} hours")))

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_is_conflict),
        wait=tenacity.wait_random(0.1, 2),
        stop=tenacity.stop_after_attempt(10),
        reraise=True,
    )
    def commit(self, write: Callable[[], object]) -> object:
        with self._turn():
            return write()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """On a local disk, Hadoop checks that a commit's file is absent and then renames, so two processes can both
        succeed. They take turns instead, and one that never gets its turn fails."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._leases.writing(self.path))
            if folder := self._local:
                (folder / "_delta_log").mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(folder / "_delta_log" / ".sparkcf.lock", LOCK_SECONDS))
                except filelock.Timeout:
                    raise StoreError(
                        f"Another job has been writing {folder} for {LOCK_SECONDS / 60:g} minutes. End it if it hangs, "
                        "and run this one again."
                    ) from None
            yield


class Store:
    def __init__(self, spark: SparkSession, root: str) -> None:
        self.spark, self.files = spark, Files(spark)
        self.place: places.Place = (
            places.Schema(spark, root) if names.in_catalog(root) else places.Folder(spark, self.files, root)
        )
        self.root, self.leases = self.place.root, Leases(self.place, self._highest_used)

    def __getitem__(self, name: str) -> Table:
        return Table(self, self.place.address(name), name)

    def _highest_used(self) -> int:
        now = reader.live(self)
        return max([now.since if now else 0, *(row["attempt"] for row in run_rows.events(self))])

    def output(self, place: str, kind: str) -> Table:
        """The table for `--output`: a name within the store, `table:` and a name in the catalog, or a path or URI."""
        if not place.strip():
            raise SparkcfError("--output is empty.")
        if names.in_catalog(place):
            path = names.address(*names.parts(place))
        else:
            path = self.files.qualify(place).rstrip("/") if "/" in place else self.place.address(place)
        name = self.place.name_of(path)
        if name and names.in_catalog(path):
            path = self.place.address(name)
        if name == kind and path == self[kind].path:
            return self[kind]
        if name is not None and (name in ("", places.LEASES, *layout.TABLES) or name.startswith("_")):
            raise SparkcfError(f"--output {place} is one of the store's own places. Choose another name.")
        folders = (path.rsplit("/", depth)[0] for depth in range(1, path.split("://")[-1].count("/")))
        if outer := next((folder for folder in folders if self.files.exists(f"{folder}/_delta_log")), None):
            raise SparkcfError(f"--output {place} is inside the table {shown(outer)}, whose vacuum would delete it.")
        return Table(self, path, f"one-off {kind}")

    def one_offs(self) -> Iterator[Table]:
        """The tables that `--output` has made anywhere within the store."""
        for address in self.place.other_tables():
            if (notes := Table(self, address, None).notes()) and "one-off" in notes["kind"]:
                yield Table(self, address, notes["kind"])

    def check(self, *tables: str) -> None:
        """Refuse, before any work, to write where something of someone else's stands."""
        for name in tables:
            self[name].schema()
