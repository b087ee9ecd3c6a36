"""What a `Table` asks of the library that reads and writes its Delta log."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from sparkcf.spark.rows import Rows

Order = tuple[str, int]  # a series, and a number in it

# File statistics would copy user ids into the log, which outlives the data; and we never filter by them.
PROPERTIES = {"delta.dataSkippingNumIndexedCols": "0"}
RETENTIONS = ("delta.deletedFileRetentionDuration", "delta.logRetentionDuration")
DELTA_RETENTION_HOURS = 168  # how long Delta remembers a replaced file, unless the table says otherwise


@dataclass(frozen=True)
class Shape:
    """How rows are laid out in a table."""

    metadata: dict[str, Any]  # of the run_id column
    partitions: list[str]
    rows_per_file: int | None


class Backend(Protocol):
    """One Delta table. Each method that writes makes one commit at most, and the caller holds the table's lock."""

    def schema(self) -> StructType | None:
        """None if nothing has been committed. Only `append` and `replace` may be called then."""

    def version(self) -> int: ...

    def properties(self) -> dict[str, str]: ...

    def read(self, version: int) -> DataFrame:
        """This version or the present one, whatever is committed later."""

    def collect(self, where: str, columns: str, distinct: bool, large: bool) -> pa.Table:
        """`large` rows may add up to more than spark.driver.maxResultSize."""

    def append(self, rows: Rows, shape: Shape) -> None:
        """New columns join the table's."""

    def replace(self, rows: Rows, shape: Shape, order: Order | None) -> None:
        """Replace the rows and the schema, unless the table has had the number of `order`, or a higher."""

    def rewrite(self, change: Callable[[DataFrame], DataFrame], shape: Shape) -> None: ...

    def delete_attempts(self, numbers: Collection[int], shape: Shape) -> None: ...

    def delete_matching(self, rows: DataFrame, condition: Column, shape: Shape) -> None: ...

    def set_properties(self, properties: Mapping[str, str]) -> None: ...

    def vacuum(self, hours: int) -> None:
        """Delete files that left the table more than `hours` ago, and those as old that never joined it."""
