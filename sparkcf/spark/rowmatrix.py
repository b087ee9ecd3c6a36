"""The `mllib` engine: filled rows in Spark's own RowMatrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from numpy import ndarray
from pyspark.ml.functions import array_to_vector
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.mllib.util import MLUtils
from pyspark.sql.types import StructField, StructType

from sparkcf.data.memory import GIB
from sparkcf.errors import SparkcfError
from sparkcf.models.projection.spectrum import Problem
from sparkcf.numerics.linalg import top_eigen
from sparkcf.spark.blocks import NUMBERS, vectors
from sparkcf.spark.stream import Stream

MAX_COLUMNS = 15_000  # computeSVD's local mode ends here, and computePrincipalComponents fails from 17,515
HEAP_PER_CELL = 64  # bytes for each cell of the m x m matrix: the Gramian, the covariance, and LAPACK's workspace


def check_width(items: int, heap: int) -> None:
    advice = "Use the default engine, --set engine=arrow, which has no such limit."
    if items > MAX_COLUMNS:
        raise SparkcfError(f"engine=mllib takes at most {MAX_COLUMNS:,} items, and this input has {items:,}. {advice}")
    if HEAP_PER_CELL * items**2 > heap:
        raise SparkcfError(
            f"engine=mllib needs about {HEAP_PER_CELL * items**2 / GIB:.1f} GiB of driver memory for {items:,} items, "
            f"and this Spark has {heap / GIB:.1f} GiB. {advice}"
        )


@contextmanager
def row_matrix(blocks: Stream, problem: Problem) -> Iterator[RowMatrix]:
    """The filled rows, cached on the JVM's side: otherwise each of RowMatrix's passes would run Python again."""
    rows = problem.rows
    tiles = blocks.flat_map(lambda block: rows(block).dense())
    frame = tiles.rows(lambda tile: [vectors(tile)], StructType([StructField("row", NUMBERS)]))
    matrix = RowMatrix(MLUtils.convertVectorColumnsFromML(frame.select(array_to_vector(frame["row"]).alias("row"))))
    java: Any = matrix._java_matrix_wrapper._java_model
    level: Any = frame.sparkSession._jvm
    cached = java.rows().persist(level.org.apache.spark.storage.StorageLevel.MEMORY_AND_DISK())
    try:
        yield matrix
    finally:
        cached.unpersist(False)


def directions(data: Any, problem: Problem) -> ndarray:
    """(m, k) principal directions of a `SparkDataset`, best first; all of them where θ has yet to choose k."""
    items, users = data.stats.items, data.stats.users
    with row_matrix(data.stream.map(attrgetter("matrix")), problem) as matrix:
        if not problem.centred or users < 2:  # one row has no covariance
            return matrix.computeSVD(problem.rank or items, rCond=1e-12).V.toArray()
        if problem.rank is None:
            return top_eigen(matrix.computeCovariance().toArray(), items)[1]
        return matrix.computePrincipalComponents(problem.rank).toArray()
