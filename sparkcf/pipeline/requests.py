"""The files that go with a request: histories, users, allow and deny lists, matched to a model's ids."""

import logging
from dataclasses import replace
from typing import Any

from numpy import ndarray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcf import inputs
from sparkcf.config import Settings
from sparkcf.errors import SparkcfError
from sparkcf.models.catalogue import Catalogue
from sparkcf.models.filters import Filters
from sparkcf.spark import blocks
from sparkcf.spark.fitted import Fitted, user_key

log = logging.getLogger("sparkcf")

ENOUGH_IDS, ENOUGH_ROWS = 5, 10  # with fewer, unknown ids are a question about newcomers, not a sign of a wrong file


def require_match(
    source: str, role: str, rows: int, ids: int, known: int, examples: list[object], settings: Settings
) -> None:
    if ids >= ENOUGH_IDS and rows >= ENOUGH_ROWS and known < settings.min_matched * ids:
        raise SparkcfError(
            f"Only {known:,} of the {ids:,} {role}s in {source} match the model's, whose ids look like "
            f"{', '.join(map(repr, examples))}. Check the file and its columns (input.columns). If these {role}s "
            "really are all new, set min_matched=0."
        )


def check_items(frame: DataFrame, source: str, catalogue: Catalogue, settings: Settings) -> ndarray:
    """The positions of the known items among `frame`'s."""
    counts = frame.groupBy("item").count().toArrow()
    positions = catalogue.positions(counts["item"].combine_chunks())
    known, rows = positions[positions >= 0], int(counts["count"].to_numpy().sum())
    require_match(source, "item", rows, len(positions), len(known), catalogue.ids[:3].to_pylist(), settings)
    if len(known) < len(positions):
        log.info(
            "%s of the %s items in %s are unknown to the model", len(positions) - len(known), len(positions), source
        )
    return known


def check_users(frame: DataFrame, source: str, fitted: Fitted, given: DataFrame | None, settings: Settings) -> None:
    matched = fitted.with_histories(frame.groupBy("user").count(), given)
    rows, ids, known = matched.agg(F.sum("count"), F.count("*"), F.count("items")).collect()[0]
    if not ids:
        raise SparkcfError(f"{source} names no users.")
    if known < settings.min_matched * ids:
        examples = [row.user for row in fitted.users.select("user").take(3)]
        require_match(source, "user", rows, ids, known, examples, settings)


def filters(spark: SparkSession, catalogue: Catalogue, settings: Settings, saved: Filters | None = None) -> Filters:
    """`lists.allow` and `lists.deny`. One that is not given is the `saved` one, of the run that answers."""
    found = saved or Filters()
    # A list of banned items may be mostly about items that nobody rated, so one match shows that its ids are ours.
    lenient = settings.updated({"min_matched": min(settings.min_matched, 1e-12)})
    for name, source, rules in (("allow", settings.lists.allow, settings), ("deny", settings.lists.deny, lenient)):
        if source is not None:
            listed = check_items(inputs.read_ids(spark, source, "item", settings.input), source, catalogue, rules)
            found = replace(found, **{name: catalogue.mask(listed)})
    if found.allowed is not None and not found.allowed.any():
        raise SparkcfError("Every list would be empty: the allow and deny lists leave none of the model's items.")
    return found


def histories(spark: SparkSession, source: str, fitted: Fitted, settings: Settings, keyed: bool) -> DataFrame:
    """`user_rows` from a --history file. `keyed` respells its users as the model does, for joining."""
    stats = fitted.models.ranker.stats
    ratings = inputs.read_history(spark, source, settings.input, stats.kind, (stats.low, stats.high))
    check_items(ratings.rows, source, fitted.catalogue, settings)
    rows = ratings.rows.withColumn("user", user_key(ratings.rows, fitted.user_type)) if keyed else ratings.rows
    grouped = blocks.group_by_user(rows, ratings.count, fitted.catalogue, stats.kind, settings.spark.partitions)
    return blocks.user_rows(grouped.map(blocks.known_only), rows.schema["user"].dataType)


def titled(
    spark: SparkSession, rows: list[dict[str, Any]], source: str | None, settings: Settings
) -> list[dict[str, Any]]:
    """`rows` with a `title` for each `item`, where there is an --items file."""
    if source is None:
        return rows
    wanted = spark.createDataFrame([(str(row["item"]),) for row in rows], "item string")
    found = inputs.read_titles(spark, source, settings.input).join(wanted, "item", "semi").collect()
    titles = {row["item"]: row["title"] for row in found}
    return [row | {"title": titles.get(str(row["item"]))} for row in rows]
