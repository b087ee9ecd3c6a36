"""A Delta table on a local disk. Spark reads and writes plain Parquet, and `deltalake` keeps the log.

Spark takes most of a second to replay a log, where `deltalake` takes milliseconds. What `deltalake` cannot do in the
same way is handed to Delta on Spark: an odd path, a table or a type that needs a table feature, a merge of schemas.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sparkcf.spark.rows import Rows, schema_of
from sparkcf.spark.stream import is_local
from sparkcf.store import direct, local_files
from sparkcf.store.backend import PROPERTIES, Order, Shape
from sparkcf.store.spark_backend import SparkBackend

CHECKPOINT_INTERVAL = 10  # commits, as in Delta on Spark
SPECIAL_TYPES = re.compile(r"\b(void|timestamp_ntz|variant|interval)\b")


class LocalBackend:
    def __init__(self, spark: SparkSession, folder: Path) -> None:
        self.spark, self.folder = spark, folder
        self.fallback = SparkBackend(spark, f"file:{folder}")

    def schema(self) -> StructType | None:
        table = self._find()
        return None if table is None else _schema_of(table)

    def version(self) -> int:
        return self._open().version()

    def properties(self) -> dict[str, str]:
        return self._open().metadata().configuration

    def read(self, version: int) -> DataFrame:
        table = self._open()
        return self._scan(table, _files(table)) if _is_plain(table) else self.fallback.read(version)

    def collect(self, where: str, columns: str, distinct: bool, large: bool) -> pa.Table:
        return direct.query(self._open(), "distinct " * distinct + columns, where)

    def append(self, rows: Rows, shape: Shape) -> None:
        table, schema = self._find(), _schema_for(rows, shape)
        if not self._can_write(table, shape, schema):
            self.fallback.append(rows, shape)
        elif table is None:
            self._overwrite(None, rows, shape, schema)
        elif _columns(schema) <= _columns(_schema_of(table)):
            self._commit(table, local_files.write(self.folder, rows, shape))
        else:
            self.fallback.append(rows, shape)

    def replace(self, rows: Rows, shape: Shape, order: Order | None) -> None:
        self._replace(self._find(), rows, shape, order)

    def rewrite(self, change: Callable[[DataFrame], DataFrame], shape: Shape) -> None:
        if self._can_write(table := self._open(), shape):
            self._replace(table, change(self._scan(table, _files(table))), shape, None)
        else:
            self.fallback.rewrite(change, shape)

    def delete_attempts(self, numbers: Collection[int], shape: Shape) -> None:
        if not (self._can_write(table := self._open(), shape) and shape.partitions == ["attempt"]):
            self.fallback.delete_attempts(numbers, shape)
        elif doomed := [file for file in _files(table) if file["partition.attempt"] in numbers]:
            self._commit(table, _removals(doomed, shape))

    def delete_matching(self, rows: DataFrame, condition: Column, shape: Shape) -> None:
        """Write anew only the files that hold a doomed row."""
        if not self._can_write(table := self._open(), shape):
            self.fallback.delete_matching(rows, condition, shape)
            return
        files = _files(table)
        stored = self._scan(table, files, F.col("_metadata.file_name").alias("_file")).alias("stored")
        names = {row[0] for row in stored.join(rows, condition, "semi").select("_file").distinct().collect()}
        if touched := [file for file in files if Path(file["path"]).name in names]:
            spared = self._scan(table, touched).alias("stored").join(rows, condition, "anti")
            self._commit(table, [*local_files.write(self.folder, spared, shape), *_removals(touched, shape)])

    def set_properties(self, properties: Mapping[str, str]) -> None:
        if self._can_write(table := self._open()):
            local_files.release_checkpoint_pointer(self.folder)
            table.alter.set_table_properties(dict(properties))
        else:
            self.fallback.set_properties(properties)

    def vacuum(self, hours: int) -> None:
        if self._can_write(table := self._open()):
            local_files.release_checkpoint_pointer(self.folder)
            table.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True)
        else:
            self.fallback.vacuum(hours)
        local_files.sweep(self.folder, hours)

    def _open(self) -> DeltaTable:
        return direct.open_table(self.folder)

    def _find(self) -> DeltaTable | None:
        try:
            return self._open()
        except TableNotFoundError:
            return None

    def _can_write(
        self, table: DeltaTable | None, shape: Shape | None = None, schema: StructType | None = None
    ) -> bool:
        if not is_local(self.spark):  # files that an executor left on its own disk would be missed without a word
            return False
        if direct.is_misread(self.folder) or (schema and SPECIAL_TYPES.search(schema.simpleString())):
            return False
        if table is None:
            return True
        return _is_plain(table) and (shape is None or shape.partitions == table.metadata().partition_columns)

    def _scan(self, table: DeltaTable, files: list[dict[str, Any]], *more: Column) -> DataFrame:
        schema = _schema_of(table)
        options = {"basePath": f"file:{self.folder}", "__globPaths__": "false", "ignoreMissingFiles": "false"}
        paths = [f"file:{self.folder / unquote(file['path'])}" for file in files]
        return self.spark.read.schema(schema).options(**options).parquet(*paths).select(*schema.names, *more)

    def _replace(self, table: DeltaTable | None, rows: Rows, shape: Shape, order: Order | None) -> None:
        schema = _schema_for(rows, shape)
        if not self._can_write(table, shape, schema):
            self.fallback.replace(rows, shape, order)
        elif order is None:
            self._overwrite(table, rows, shape, schema)
        elif table is None or (last := table.transaction_version(order[0])) is None or last < order[1]:
            self._overwrite(table, rows, shape, schema, CommitProperties(app_transactions=[Transaction(*order)]))

    def _overwrite(
        self,
        table: DeltaTable | None,
        rows: Rows,
        shape: Shape,
        schema: StructType,
        properties: CommitProperties | None = None,
    ) -> None:
        added, stored = local_files.write(self.folder, rows, shape), Schema.from_json(schema.json())
        if table is not None:
            self._commit(table, added, stored, properties)
            return
        create_table_with_add_actions(
            str(self.folder),
            stored,
            added,
            partition_by=shape.partitions,
            configuration=PROPERTIES,
            commit_properties=properties,
        )

    def _commit(
        self,
        table: DeltaTable,
        actions: Sequence[AddAction | RemoveAction],
        overwrite_as: Schema | None = None,
        properties: CommitProperties | None = None,
    ) -> None:
        local_files.release_checkpoint_pointer(self.folder)
        mode, schema = ("append", table.schema()) if overwrite_as is None else ("overwrite", overwrite_as)
        partitions = table.metadata().partition_columns
        table.create_write_transaction(list(actions), mode, schema, partitions, commit_properties=properties)
        table.update_incremental()
        if table.version() % CHECKPOINT_INTERVAL == 0:
            with suppress(DeltaError, OSError):  # the commit stands, and a later checkpoint will do as well
                table.create_checkpoint()


def _is_plain(table: DeltaTable) -> bool:
    """Whether the table is just its Parquet files. Its owner may have turned on deletion vectors, say."""
    protocol = table.protocol()
    return protocol.min_reader_version == 1 and protocol.min_writer_version <= 2


def _files(table: DeltaTable) -> list[dict[str, Any]]:
    return list(pa.table(table.get_add_actions(flatten=True)).to_pylist())


def _removals(files: list[dict[str, Any]], shape: Shape) -> list[RemoveAction]:
    return [
        RemoveAction(
            path=unquote(file["path"]),
            data_change=True,
            deletion_timestamp=int(time.time() * 1000),
            size=file["size_bytes"],
            partition_values={name: str(file[f"partition.{name}"]) for name in shape.partitions},
        )
        for file in files
    ]


def _schema_of(table: DeltaTable) -> StructType:
    return StructType.fromJson(json.loads(table.schema().to_json()))


def _schema_for(rows: Rows, shape: Shape) -> StructType:
    """The schema that Delta on Spark would give these rows: anything in it may be null."""

    def nullable(node: dict[str, Any]) -> dict[str, Any]:
        return node | {key: True for key in ("nullable", "containsNull", "valueContainsNull") if key in node}

    schema = StructType.fromJson(json.loads(schema_of(rows).json(), object_hook=nullable))
    schema["run_id"].metadata = shape.metadata
    return schema


def _columns(schema: StructType) -> set[tuple[str, str]]:
    return {(field.name, field.dataType.simpleString()) for field in schema}
