"""The files that a Spark Connect server sees, through its own readers. They can be listed and read, not written."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sparkcf.spark import platform
from sparkcf.spark.causes import causes
from sparkcf.spark.files import NANOS_AS_LONG, Entry, ParquetSchema, is_hidden, literally, shown

T = TypeVar("T")
U = TypeVar("U")

AT_ONCE = 8  # requests about single files
READ_WHOLE = 2**20  # a file up to this size is read in one piece, and a larger one by lines
FIRST_LINES = 64


class RemoteFiles:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._sizes: dict[str, int] = {}

    def qualify(self, path: str) -> str:
        if re.match(r"\w+://[^/]", path) and not re.search(r"/\.\.?(/|$)|[^:]//", path):
            return path.rstrip("/")
        # Spark names the absolute URI of a path that it does not find.
        absent = f"/{uuid4().hex}"
        try:
            self._listing(path.rstrip("/") + absent).inputFiles()
        except AnalysisException as error:
            if error.getCondition() != "PATH_NOT_FOUND":
                raise
            return re.sub(r"\\(.)", r"\1", (error.getMessageParameters() or {})["path"]).removesuffix(absent)
        raise FileExistsError(path + absent)

    def exists(self, path: str) -> bool:
        return self._names(self._listing(path)) is not None

    def entries(self, path: str) -> list[Entry]:
        """Without hidden names, or folders that hold no file. A folder is as old as its newest file."""
        top, children = f"{self.qualify(path)}/", {}
        for file in sorted(self._files(self._listing(path)), key=lambda file: file.modified):
            name, deeper, _ = file.path.removeprefix(top).partition("/")
            inside = file.path.startswith(top) and deeper
            children[name] = Entry(top + name, name, True, 0, file.modified) if inside else file
        return list(children.values())

    def glob(self, pattern: str) -> Iterator[Entry]:
        """A folder that matches is given as the files in it."""
        return reversed(self._files(self._listing(pattern, glob=True)))

    def walk(self, source: str) -> Iterator[Entry]:
        plain = self.exists(source)
        files, top = self._files(self._listing(source, glob=not plain)), self.qualify(source).count("/")
        for file in files:
            if not any(map(is_hidden, file.path.split("/")[top + plain :])):
                yield file
        # Spark's listing passes over a Delta log, unless it is named.
        pattern, deepest = literally(source) if plain else source, max((f.path.count("/") for f in files), default=0)
        logs = [f"{pattern}{'/*' * depth}/_delta_log" for depth in range(deepest - top)]
        found = self.each(lambda log: self._names(self._listing(log, glob=True)) or [], logs)
        for path in [*(name for names in found for name in names), *(file.path for file in files)]:
            table, log, _ = path.rpartition("/_delta_log/")
            if log and table.count("/") + 1 >= top + plain:
                yield Entry(f"{table}/_delta_log", "_delta_log", True, 0, 0)

    def each(self, function: Callable[[T], U], things: Iterable[T]) -> Iterator[U]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            yield from pool.map(function, things)

    def head(self, path: str, size: int) -> bytes:
        length = self._size(path)
        try:
            if length > max(size, READ_WHOLE):
                return self._first_lines(path, size)
            return b"".join(row[0] for row in self._text(path, size, whole=True).collect())
        except PySparkException as error:
            if causes(error)[-1].is_a("FileNotFoundException"):
                raise (PermissionError if self.exists(path) else FileNotFoundError)(shown(path)) from None
            raise

    def _first_lines(self, path: str, size: int) -> bytes:
        lines, count = self._text(path, size, whole=False), FIRST_LINES
        while True:
            rows = lines.limit(count).toArrow()[0].to_pylist()
            start = b"\n".join(rows)
            if len(start) >= size or len(rows) < count:
                return start[:size]
            count = 2 * count * size // len(start)

    def _text(self, path: str, size: int, whole: bool) -> DataFrame:
        """The text reader decompresses, and leaves bytes that are not UTF-8 as they are."""
        rows = self._reader().text(literally(path), wholetext=whole, lineSep="\n")
        return rows.select(F.substring(F.col("value").cast("binary"), 1, size))

    def parquet_schema(self, path: str) -> ParquetSchema:
        try:
            return ParquetSchema(self._reader().parquet(literally(path)).schema.json())
        except PySparkException as error:
            if not any("(NANOS" in cause.message for cause in causes(error)):
                raise
        columns = pq.read_metadata(pa.BufferReader(self._footer(path))).schema
        names = tuple(c.name for c in columns if c.path == c.name and "nanoseconds" in str(c.logical_type))
        return ParquetSchema(str(columns.to_arrow_schema().remove_metadata()), names)

    def _footer(self, path: str) -> bytes:
        """A Parquet file ends with its footer, the footer's length in four bytes, and PAR1."""
        content = self._listing(path)
        length = int.from_bytes(content.select(F.substring("content", -8, 4)).collect()[0][0], "little") + 8
        return bytes(content.select(F.substring("content", -length, length)).collect()[0][0])

    def parquet_columns(self, path: str) -> StructType:
        with platform.settings(self._spark, {NANOS_AS_LONG: "true"}):
            return self._reader().parquet(literally(path)).schema

    def _size(self, path: str) -> int:
        if path in self._sizes:
            return self._sizes[path]
        for file in self._files(self._listing(path)):
            return file.size
        raise FileNotFoundError(shown(path))

    def _reader(self) -> DataFrameReader:
        return self._spark.read.option("recursiveFileLookup", "true")

    def _listing(self, path: str, glob: bool = False) -> DataFrame:
        return self._reader().format("binaryFile").load(path if glob else literally(path))

    def _names(self, listing: DataFrame) -> list[str] | None:
        """None if there is no such path."""
        try:
            return [re.sub("^file:/+", "file:/", unquote(name)) for name in listing.inputFiles()]
        except AnalysisException as error:
            if error.getCondition() == "PATH_NOT_FOUND":
                return None
            raise

    def _files(self, listing: DataFrame) -> list[Entry]:
        """In order. An empty file has a name but no row."""
        if not (names := self._names(listing)):
            return []
        rows = listing.select("path", "length", F.unix_millis("modificationTime") / 1000).collect()
        found = dict.fromkeys(names, (0, 0.0)) | {path: (size, modified) for path, size, modified in rows}
        self._sizes |= {path: size for path, (size, _) in found.items()}
        return [Entry(path, path.rpartition("/")[2], False, *found[path]) for path in sorted(found)]
