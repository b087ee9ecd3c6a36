"""The matrix layout: a row for each user and a column for each item."""

import re
from collections import Counter

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkcf.config import InputSettings
from sparkcf.errors import SparkcfError
from sparkcf.inputs import values
from sparkcf.inputs.faults import SKIPPED
from sparkcf.inputs.files import shown_column
from sparkcf.inputs.names import TOTALS, is_label, is_number, is_total, matches, most
from sparkcf.inputs.parse import Parsed, reading, with_text_rating
from sparkcf.inputs.table import Table

NOT_RATED = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "-", "?")


def looks_long(table: Table) -> bool:
    """Whether a file that goes with a matrix has a row for each rating instead."""
    if table.header:
        return bool(matches(table.header, "user") and matches(table.header, "item"))
    return table.width <= 4


def parse_matrix(table: Table, settings: InputSettings, folder: str) -> Parsed:
    """Without a user column, a user is named by file (below `folder`) and row: part-1.csv:17."""
    user, items = _columns(table, settings)
    frame = table.frame.where(~F.col("fault").eqNullSafe(SKIPPED))
    if user is not None:
        users = values.id_cell(table, user)
    elif "number" in frame.columns:
        depth = len([part for part in folder.split("/") if part])
        name = F.regexp_replace(shown_column(F.col("file")), f"^/*([^/]+/+){{{depth}}}", "")
        users = F.concat(name, F.lit(":"), F.col("number"))
    else:
        raise SparkcfError(f"The rows of {table.file} have no order, so input.columns has to include user.")
    cells = F.col("cells") if table.is_text else F.array(*(table.cell(at).cast("string") for at in range(table.width)))
    frame = frame.select("file", "row", "fault", users.alias("user"), cells.alias("cells"))
    totals = F.replace(F.lower(F.col("user").cast("string")), F.lit(" ")).isin(*TOTALS)
    fault = F.coalesce("fault", values.id_fault(table, "user"), F.when(totals, "a row of totals"))
    # A faulty row is kept once, whole; a sound one becomes a row for each cell.
    frame = frame.withColumn("fault", fault).select(
        "file",
        "fault",
        "user",
        F.when(F.col("fault").isNotNull(), F.col("row")).alias("row"),
        F.posexplode_outer(F.when(F.col("fault").isNull(), F.col("cells"))).alias("position", "cell"),
    )
    frame = frame.withColumns({"item": _item(items, table.width), "rating_text": values.trimmed(F.col("cell"))})
    rated = F.col("item").isNotNull() & ~F.col("rating_text").isin(*NOT_RATED, *settings.missing)
    sample = [row[at] for row in table.sample() for at in items] if table.is_text else []
    frame, fault = with_text_rating(frame.where(F.col("fault").isNotNull() | rated), table, sample, settings)
    row = F.coalesce("row", F.concat_ws(",", "user", "item", "rating_text")).alias("row")
    frame = frame.select("file", row, F.coalesce("fault", fault).alias("fault"), "user", "item", "rating")
    columns = {"user": "file and row number" if user is None else table.name(user), "item": f"{len(items)} columns"}
    return Parsed(frame, reading(table, {}) | {"layout": "matrix", "columns": columns}, rated=True)


def _item(items: dict[int, str], width: int) -> Column:
    # One literal, however wide the matrix: an array of literals would cost a call to the JVM for each.
    names = F.split(F.lit("\0".join(items.get(position, "") for position in range(width))), "\0")
    return F.nullif(F.get(names, F.col("position")), F.lit(""))


def _columns(table: Table, settings: InputSettings) -> tuple[int | None, dict[int, str]]:
    """The user's column, if any, and the item of each column of ratings."""
    leading = settings.columns or ()
    if set(leading) - {"user", "-"}:
        raise SparkcfError(
            "With input.layout=matrix, input.columns lists the columns before the ratings, each as user or -."
        )
    if leading:
        user = leading.index("user") if "user" in leading else None
    elif table.header:
        user = next(iter(matches(table.header, "user")), 0)
        if user == 0 and matches(table.header[:1], "item"):
            raise SparkcfError(
                f"{table.file} has a row for each item, but input.layout=matrix needs one for each user."
            )
    elif not most(map(is_number, table.values(0))):
        user = 0
    else:
        raise SparkcfError(
            f"Cannot tell whether the first column of {table.file} holds users. {table.describe()} "
            "Set input.columns=user if it does, or input.columns=- to skip it and number the rows."
        )
    positions = [at for at in range(len(leading), table.width) if at != user]
    if not table.header:
        return user, {at: str(number) for number, at in enumerate(positions, 1)}
    header = table.header
    items = {at: header[at] for at in positions if not is_total(header[at]) and not (at == 0 and is_label(header[0]))}
    items = {at: name for at, name in items.items() if not _holds_remarks(table, at, settings)}
    for name, count in Counter(items.values()).items():
        if count > 1 or not name:
            problem = f"two columns for the item {name!r}" if name else "a column with no item in the header"
            raise SparkcfError(f"{table.file} has {problem}. {table.describe()}")
    return user, items


def _holds_remarks(table: Table, position: int, settings: InputSettings) -> bool:
    """Whether most of the sample's rows have words in a column, and none has a digit."""
    if not table.is_text:
        return False
    cells = [row[position] for row in table.sample()]
    words = most(cell not in (*NOT_RATED, *settings.missing) for cell in cells)
    return words and len(cells) > 1 and not re.search(r"\d", "".join(cells))
