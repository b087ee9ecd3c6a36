"""A prediction beside each row of a DataFrame, which is evaluated once and may be a stream."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from sparkcf.data.catalogue import Catalogue
from sparkcf.data.user_rows import flat, request_of
from sparkcf.errors import SparkcfError
from sparkcf.models.base import Model
from sparkcf.ranking.lists import pair_scores
from sparkcf.ranking.predictions import predict
from sparkcf.spark import blocks
from sparkcf.spark.fitted import Fitted
from sparkcf.spark.shipping import ship

ROW = "sparkcf_row"
NO_ITEM = "\0"


def with_predictions(dataset: DataFrame, user: Column, item: Column, fitted: Fitted, fallback: bool) -> DataFrame:
    """`ROW`, a struct of the dataset's columns, and `prediction`: null for an unknown id, unless `fallback`."""
    model = fitted.models.predictor or fitted.models.ranker
    rows = dataset.select(F.struct("*").alias(ROW), user.alias("user"), item.alias("item"))
    if model.needs_peers:
        return _by_join(rows, fitted, model, fallback)
    # A history is sent once for all of a user's rows. A stream cannot be grouped, so there it is sent for each.
    entry = F.struct(ROW, F.coalesce(F.col("item").cast("string"), F.lit(NO_ITEM)).alias("item"))
    if dataset.isStreaming:
        asking = rows.select("user", F.array(entry).alias("entries"))
    else:
        strangers = F.when(F.col("user").isNull(), F.xxhash64("item"))  # who must not all land in one row
        asking = rows.groupBy("user", strangers.alias("apart")).agg(F.collect_list(entry).alias("entries"))
    asking = fitted.with_histories(asking)
    given = [F.coalesce(F.col("user").cast("string"), F.lit("")).alias("user"), F.col("entries.item").alias("asked")]
    request = F.struct(*given, *blocks.history_of(asking))
    scores = _scoring(model, fitted.catalogue, asking.select(request.alias("request")), fallback)(request)
    pairs = asking.select("entries", scores.alias("scores")).select(F.inline(F.arrays_zip("entries", "scores")))
    return pairs.select(F.col("entries")[ROW].alias(ROW), F.nanvl("scores", F.lit(None)).alias("prediction"))


def _scoring(model: Model, catalogue: Catalogue, requests: DataFrame, fallback: bool) -> Callable[[Column], Column]:
    kind: Any = requests.schema["request"].dataType
    schema, shipment = to_arrow_schema(kind), ship(requests.sparkSession, (model, Catalogue(catalogue.ids)))

    def scores(frame: pd.DataFrame) -> pd.Series:
        own, items = shipment.open()
        batch = pa.Table.from_pandas(frame, schema, preserve_index=False).combine_chunks().to_batches()[0]
        request, (indptr, asked) = request_of(batch, own.stats), flat(batch["asked"])
        rows, places = np.arange(len(request)).repeat(np.diff(indptr)), items.positions(asked)
        values = (
            predict(own, request, rows, places, False) if own.predicts else pair_scores(own, request, rows, places)
        )[0]
        cold = (places < 0) | (request.histories.counts == 0)[rows]
        return pd.Series(np.split(np.where(cold & (not fallback), np.nan, values), indptr[1:-1]))

    return F.pandas_udf(scores, blocks.NUMBERS)  # type: ignore[call-overload]


def _by_join(rows: DataFrame, fitted: Fitted, model: Model, fallback: bool) -> DataFrame:
    """A model that needs other users meets them in a join, so the rows are kept for a second reading."""
    if rows.isStreaming:
        raise SparkcfError(f"The model {model.name} needs every training user, so it cannot score a stream. Use ppca.")
    rows = rows.localCheckpoint(eager=False)
    joined = rows.join(fitted.answers(model, rows.select("user", "item").dropna()), ["user", "item"], "left")
    value = F.coalesce("prediction", F.lit(model.stats.mean))
    return joined.select(ROW, F.when((F.col("source") == "model") | F.lit(fallback), value).alias("prediction"))
