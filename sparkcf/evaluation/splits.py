"""Ways to set test ratings aside. All go by a hash of the ids or by time, so no row lands on both sides."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcf.config import Settings
from sparkcf.errors import SparkcfError

ASKED_SHARE = 0.2  # of a held-out user's ratings; the rest are the history that they arrive with


@dataclass(frozen=True)
class Split:
    description: str
    train: DataFrame
    test: DataFrame
    history: DataFrame | None = None  # what the test users are known by, where that is not their training ratings


def _drawn(share: float, salt: str, *keys: str) -> Column:
    return F.pmod(F.xxhash64(F.lit(salt), *(F.col(key).cast("string") for key in keys)), F.lit(10**6)) < share * 10**6


def split(rows: DataFrame, settings: Settings) -> Split:
    kind, share, seed = settings.evaluate.split, settings.evaluate.share, settings.seed
    if kind == "hash":
        out = _drawn(share, f"test {seed}", "user", "item")
        return Split(f"{share:.0%} of the pairs, by a hash of their ids", rows.where(~out), rows.where(out))
    if kind == "users":
        out, asked = _drawn(share, f"test users {seed}", "user"), _drawn(ASKED_SHARE, f"asked {seed}", "user", "item")
        description = f"{share:.0%} of the users, never trained on and tested on {ASKED_SHARE:.0%} of their ratings"
        return Split(description, rows.where(~out), rows.where(out & asked), rows.where(out & ~asked))

    cut = rows.agg(F.percentile_approx("time", 1 - share)).collect()[0][0] if "time" in rows.columns else None
    if cut is None:
        raise SparkcfError("evaluate.split=time needs a time column, and this input has none.")
    out = F.coalesce(F.col("time") > cut, F.lit(False))
    return Split(
        f"everything after {datetime.fromtimestamp(cut, UTC):%Y-%m-%d %H:%M:%S} UTC", rows.where(~out), rows.where(out)
    )
