"""Read a Delta table in this process, through `deltalake`, with no JVM."""

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def query(table: DeltaTable, columns: str = "*", where: str = "true") -> pa.Table:
    """`columns` and `where` are SQL of our own, never a user's text."""
    return pa.table(QueryBuilder().register("t", table).execute(f"select {columns} from t where {where}").read_all())
