"""A store's Delta tables: which are ours, and every commit that we make to them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import deltalake
import filelock
import pyarrow as pa
import tenacity
from delta import DeltaTable
from delta import exceptions as conflicts
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import Column, DataFrame, DataFrameWriter, SparkSession

from sparkcf.errors import SparkcfError
from sparkcf.hadoop import Files, shown
from sparkcf.store import direct, layout

MARK = "sparkcf"  # in the metadata of each table's run_id column, so it is there from the table's first commit
LOCK_SECONDS = 30
CONFLICTS = (
    conflicts.DeltaConcurrentModificationException,
    conflicts.ConcurrentWriteException,
    conflicts.ConcurrentAppendException,
    conflicts.ConcurrentDeleteReadException,
    conflicts.ConcurrentDeleteDeleteException,
    conflicts.ConcurrentTransactionException,
    conflicts.MetadataChangedException,
    conflicts.ProtocolChangedException,
)


class ForeignError(SparkcfError):
    """Something that is not ours stands where one of our tables would."""


class Table:
    """A Delta table that holds one kind of our rows."""

    def __init__(self, spark: SparkSession, files: Files, path: str, kind: str) -> None:
        self.spark, self.files, self.path, self.kind = spark, files, path, kind

    def read(self) -> DataFrame | None:
        """The table as it is now, or None if there is none yet. Anything here that we did not make is refused."""
        if not self.files.exists(f"{self.path}/_delta_log"):
            if self.files.entries(self.path) and not self.files.exists(f"{self.path}/_delta_log"):
                raise self._foreign("files that are no Delta table")
            return None
        try:
            frame = self.spark.read.format("delta").load(self.path)
            fields = {field.name: field for field in frame.schema}
        except AnalysisException as error:
            if error.getCondition() in ("DELTA_TABLE_NOT_FOUND", "PATH_NOT_FOUND", "DELTA_PATH_DOES_NOT_EXIST"):
                return None  # a first write that never committed
            raise
        if not fields:
            return None
        mark = fields["run_id"].metadata.get(MARK) if "run_id" in fields else None
        if mark is None:
            raise self._foreign("a table that sparkcf did not make")
        layout.check_format(mark["format"], self.path)
        if mark["kind"] != self.kind:
            raise self._foreign(f"sparkcf's {mark['kind']}, not {self.kind}")
        return frame

    def _foreign(self, what: str) -> ForeignError:
        return ForeignError(f"{shown(self.path)} holds {what}, and is left as it is. Move it, or choose another place.")

    def collect(self, where: str = "true") -> pa.Table | None:
        """A few rows, for the driver. From a local disk they come without a Spark job, which takes far longer."""
        if (frame := self.read()) is None:
            return None
        return (
            direct.query(deltalake.DeltaTable(self._local), where=where)
            if self._local
            else frame.where(where).toArrow()
        )

    def holder(self) -> str | None:
        """The run whose rows an output table holds; None if it has none, or is not ours."""
        with contextlib.suppress(ForeignError):
            if (frame := self.read()) is not None and (first := frame.select("run_id").first()):
                return str(first.run_id)
        return None

    def version(self) -> int:
        if self.read() is None:
            return -1
        if self._local:
            return deltalake.DeltaTable(self._local).version()
        return int(DeltaTable.forPath(self.spark, self.path).history(1).collect()[0]["version"])

    @property
    def _local(self) -> Path | None:
        return Path(self.path.removeprefix("file:")) if self.path.startswith("file:") else None

    def _writer(self, frame: DataFrame) -> DataFrameWriter:
        marked = frame.withMetadata("run_id", {MARK: {"kind": self.kind, "format": layout.FORMAT_VERSION}})
        writer = marked.write.format("delta")
        # File statistics would copy user ids into the log, which outlives the data; and we never filter by them.
        writer = writer.option("delta.dataSkippingNumIndexedCols", "0")
        return writer.partitionBy("attempt") if self.kind in layout.MODEL_TABLES else writer

    def append(self, frame: DataFrame) -> None:
        self.commit(lambda: self._writer(frame).mode("append").save(self.path))

    def replace(self, frame: DataFrame, series: str, number: Callable[[], int]) -> None:
        """Replace all rows in one commit. Delta skips it if the table has had this number, or a higher, in `series`."""

        def write() -> None:
            writer = self._writer(frame).options(txnAppId=series, txnVersion=str(number()), overwriteSchema="true")
            writer.mode("overwrite").save(self.path)

        self.commit(write)

    def rewrite(self, change: Callable[[DataFrame], DataFrame]) -> None:
        """Replace the table with a function of itself."""

        def write() -> None:
            if (frame := self.read()) is not None:
                self._writer(change(frame)).option("overwriteSchema", "true").mode("overwrite").save(self.path)

        self.commit(write)

    def delete(self, condition: Column) -> None:
        self.commit(lambda: DeltaTable.forPath(self.spark, self.path).delete(condition))

    def delete_matching(self, rows: DataFrame, condition: Column) -> None:
        """Delete each row, known as `stored`, for which one of `rows` meets the condition."""
        table = DeltaTable.forPath(self.spark, self.path).alias("stored")
        self.commit(lambda: table.merge(rows, condition).whenMatchedDelete().execute())

    def vacuum(self, hours: float) -> None:
        """Delete files that left the table more than `hours` ago."""
        entries = self.files.entries(self.path)
        # A table too young to have any is not worth Spark's scan; but object stores give folders no real time.
        if not entries or (self._local and all(entry.modified > time.time() - 3600 * hours for entry in entries)):
            return
        if self.read() is None:
            return
        session = self.spark.newSession()
        session.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        self.commit(lambda: DeltaTable.forPath(session, self.path).vacuum(float(math.ceil(hours))))

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(CONFLICTS),
        wait=tenacity.wait_random(0.1, 2),
        stop=tenacity.stop_after_attempt(10),
        reraise=True,
    )
    def commit(self, write: Callable[[], object]) -> None:
        with self._turn():
            write()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """On a local disk, Hadoop checks that a commit's file is absent and then renames, so two processes can both
        succeed. They take turns instead; but a writer that hangs must not stop the others for ever."""
        with contextlib.ExitStack() as stack:
            if folder := self._local:
                (folder / "_delta_log").mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(filelock.Timeout):
                    stack.enter_context(filelock.FileLock(folder / "_delta_log" / ".sparkcf.lock", LOCK_SECONDS))
            yield


class Store:
    def __init__(self, spark: SparkSession, root: str) -> None:
        self.spark, self.files = spark, Files(spark)
        try:
            self.root = self.files.qualify(root).rstrip("/")
        except (Py4JJavaError, IllegalArgumentException) as error:
            cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
            raise SparkcfError(f"Spark cannot use {root!r} as a store: {cause}") from None

    def __getitem__(self, name: str) -> Table:
        return Table(self.spark, self.files, f"{self.root}/{name}", name)

    def output(self, place: str, kind: str) -> Table:
        """The table for `--output`: a name within the store, or a path or URI."""
        if not place.strip():
            raise SparkcfError("--output is empty.")
        path = self.files.qualify(place if "/" in place else f"{self.root}/{place}").rstrip("/")
        name = path.removeprefix(f"{self.root}/").split("/")[0]
        if name == kind and path == self[kind].path:
            return self[kind]
        if path == self.root or (path.startswith(f"{self.root}/") and (name in layout.TABLES or name.startswith("_"))):
            raise SparkcfError(f"--output {place} is one of the store's own places. Choose another name.")
        return Table(self.spark, self.files, path, f"one-off {kind}")

    def check(self, *names: str) -> None:
        """Refuse, before any work, to write where something of someone else's stands."""
        if any(not entry.is_folder and entry.path == self.root for entry in self.files.entries(self.root)):
            raise SparkcfError(f"The store {self.root} is a file. A store is a folder.")
        if self.files.exists(f"{self.root}/_delta_log"):
            raise SparkcfError(f"{self.root} is a Delta table. A store is a folder of its own, which holds tables.")
        for name in names:
            self[name].read()
