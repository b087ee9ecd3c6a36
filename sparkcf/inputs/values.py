"""Cells into ids, numbers and times. No expression here raises, or depends on the session's time zone or ANSI mode."""

import re
from collections.abc import Callable
from functools import lru_cache, reduce
from operator import or_

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcf.config import InputSettings
from sparkcf.data.catalogue import FLOAT_ID, NO_BREAK_SPACES, tidy_id
from sparkcf.data.catalogue import PADDING as PADDING
from sparkcf.data.times import COMPACT_DATE, EPOCH_UNITS, SERIAL_DAYS
from sparkcf.errors import SparkcfError
from sparkcf.inputs.table import Table
from sparkcf.spark import platform
from sparkcf.spark.causes import Py4JJavaError

GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+"  # 1,234 or 1.234.567, with the mark filled in
CLOCK = r"[T ]\d{1,2}:\d\d(:\d\d(\.\d+)?)?"
USUAL_TIME = r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?)(?:Z|[-+](?:0\d|1[0-4]):[0-5]\d)?$"
NORMALIZER = "com.ibm.icu.text.Normalizer"  # Spark has no function that composes accents, but from 4.0 it ships ICU

# What numbers are in a column of times. Dates with the year first are read under each.
EPOCH, SPREADSHEET = "epoch", "spreadsheet"  # values of input.time_format
AMONG_DATES = "among dates"  # as by default, but what could be a spreadsheet's day number is no time


def bound(value: Column, use: Callable[[Column], Column]) -> Column:
    """`use(value)`, with `value` worked out once however often `use` mentions it.

    Spark interprets such an expression instead of generating code for it. That keeps the rare forms out of the
    scan's generated method, which the JVM stops compiling at 8 kB and then runs several times slower.
    """
    return F.transform(F.array(value), lambda element: use(element))[0]


def trimmed(cell: Column) -> Column:
    # Trimming by a set of characters is slow, and most cells need none of it.
    unusual = reduce(or_, (cell.contains(mark) for mark in PADDING[1:]))
    return F.when(unusual, F.btrim(cell, F.lit(PADDING))).otherwise(F.trim(cell))


def text_id(table: Table, cell: Column) -> Column:
    """`data.catalogue.tidy_id` on Spark."""
    if table.exact_ids:
        return trimmed(cell)
    beyond_ascii = F.octet_length(cell) != F.length(cell)
    unusual = beyond_ascii | cell.contains(".0") | cell.contains("\0") | cell.contains("\t")
    if _may_reflect(table.frame.sparkSession):
        return F.when(unusual, bound(cell, _tidied)).otherwise(F.trim(cell))
    # Python is called for every row, whatever surrounds the call, but a null costs it next to nothing.
    in_python = platform.arrow_udf(_tidied_in_python, "string")
    return F.coalesce(in_python(F.when(unusual, platform.make_valid_utf8(cell))), F.trim(cell))


def _tidied(text: Column) -> Column:
    plain = F.translate(text, NO_BREAK_SPACES + "\0", " " * len(NO_BREAK_SPACES))
    plain = F.regexp_replace(F.btrim(plain, F.lit(PADDING)), FLOAT_ID, "$1")
    # No character below U+0300 needs composing.
    return F.when(text.rlike(r"[^\x00-\u02ff]"), _composed(plain)).otherwise(plain)


def _composed(text: Column) -> Column:
    return F.reflect(F.lit(NORMALIZER), F.lit("compose"), text, F.lit(False))


@lru_cache(maxsize=1)
def _may_reflect(spark: SparkSession) -> bool:
    """Some clusters forbid calls to Java from a query, and Spark 3.5 has no ICU."""
    try:
        spark.sql("SELECT 1").select(_composed(F.lit(""))).collect()
    except (PySparkException, Py4JJavaError):
        return False
    return True


def _tidied_in_python(cells: pa.Array) -> pa.Array:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.string())
    return pa.array([cell and tidy_id(cell) for cell in cells.to_pylist()], pa.string())


def id_cell(table: Table, position: int) -> Column:
    """A column as ids: text, or the source's own integers."""
    cell, kind = table.cell(position), table.types[position]
    if table.is_text:
        return text_id(table, cell)
    if isinstance(kind, T.IntegralType):
        return cell
    if isinstance(kind, T.DecimalType):
        whole = platform.try_cast(cell, "long")
        fits = table.frame.where(~cell.eqNullSafe(whole)).isEmpty() if kind.scale else kind.precision <= 18
        return whole if fits else fractional_id(cell, kind)
    if isinstance(kind, T.FractionalType):
        return fractional_id(cell, kind)
    if isinstance(kind, T.BinaryType):
        return F.when(platform.is_valid_utf8(cell.cast("string")), cell.cast("string")).otherwise(F.hex(cell))
    if not isinstance(kind, T.AtomicType):
        raise _wrong_type(table, position, "ids")
    return F.when(F.trim(cell.cast("string")) != "", cell.cast("string"))


def fractional_id(cell: Column, kind: T.FractionalType) -> Column:
    """A decimal as text, in which a whole one has no point; a float as an integer, or null if it is none."""
    if isinstance(kind, T.DecimalType):
        return F.regexp_replace(cell.cast("string"), r"\.0+$", "")
    # pandas stores integers as floats once a column has a gap. Past the exact range they have already merged.
    exact = 2.0**24 if isinstance(kind, T.FloatType) else 2.0**53
    return F.when((F.abs(cell) < exact) & (cell == F.rint(cell)), platform.try_cast(cell, "long"))


def id_fault(table: Table, role: str) -> Column:
    """Why the id in the column `role` is unusable, or null."""
    text = F.col(role).cast("string")
    if not table.is_text:
        return F.when(F.col(role).isNull(), f"no {role}")
    rounded = text.contains("E+") & text.rlike(r"^\d([.,]\d+)?E\+\d+$")
    return F.when(text.isNull() | (text == ""), f"no {role}").when(rounded, f"{role} id rounded by a spreadsheet")


def decimal_mark(settings: InputSettings, sample: list[str]) -> str | None:
    """The setting, or a comma if the sample has one that cannot be for thousands."""
    if settings.decimal:
        return "," if settings.decimal == "comma" else "."
    fractions = [value for value in sample if re.fullmatch(r"[-+]?\d*,\d+", value)]
    return "," if any(not re.fullmatch(GROUPED % ",", value) for value in fractions) else None


def plain_quantity(text: Column) -> Column:
    """Trimmed text without the habits of accounts: (2) and 2- are -2, and 1 200 is 1200."""

    def plain(cell: Column) -> Column:
        joined = F.regexp_replace(cell, rf"(?<=\d)[ {NO_BREAK_SPACES}](?=\d{{3}}(?!\d))", "")
        return F.regexp_replace(joined, r"^(?:\((\d[\d.,]*)\)|(\d[\d.,]*)-)$", "-$1$2")

    unusual = reduce(or_, map(text.contains, f" ({NO_BREAK_SPACES}"), text.endswith("-"))
    return F.when(unusual, bound(text, plain)).otherwise(text)


def number(text: Column, mark: str | None) -> Column:
    """Trimmed text as a double; null if it is not a number."""
    marked = text.contains(",") | text.contains("−")
    if mark == ",":
        marked |= text.contains(".")
    return F.when(marked, bound(_unmarked(text, mark), _double)).otherwise(_double(text))


def _unmarked(text: Column, mark: str | None) -> Column:
    """A number as Java writes it: a decimal point, no thousands marks, and a hyphen for minus."""
    text = F.replace(text, F.lit("−"), F.lit("-"))
    pointed = F.replace(text, F.lit(","), F.lit("."))
    if mark == ",":
        return F.when(text.rlike(GROUPED % r"\." + r"(,\d+)?$"), F.translate(text, ",.", ".")).otherwise(pointed)
    grouped = text.rlike(GROUPED % "," + r"(\.\d+)?$")
    return F.when(grouped, F.replace(text, F.lit(","), F.lit(""))).otherwise(text if mark else pointed)


def is_unclear(text: Column, mark: str | None, points_too: bool) -> Column:
    """Whether text such as 1,234 could be about one or about a thousand."""
    if mark:
        return F.lit(False)
    if points_too:
        return text.rlike(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    return text.contains(",") & text.rlike(r"^[-+]?[1-9]\d{0,2},\d{3}$")


def typed_number(table: Table, position: int) -> Column:
    if not isinstance(table.types[position], T.NumericType | T.BooleanType | T.NullType):
        raise _wrong_type(table, position, "ratings")
    if isinstance(table.types[position], T.FloatType):
        return table.cell(position).cast("string").cast("double")  # 0.1, where a direct cast gives 0.10000000149
    return table.cell(position).cast("double")


def time_format(table: Table, position: int, settings: InputSettings) -> str | None:
    """The setting, or else what the column's first rows say about its numbers."""
    if settings.time_format or not isinstance(table.types[position], T.StringType | T.NumericType):
        return settings.time_format
    cells = table.values(position)
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"\d+([.,]\d+)?(E\d+)?", cell)]
    small = [value for value in numbers if 0 < value < 1e8 and not re.match(COMPACT_DATE, f"{value:.0f}")]
    if small and all(SERIAL_DAYS[0] <= value < SERIAL_DAYS[1] for value in small):
        raise SparkcfError(
            f"The column {table.name(position)!r} of {table.file} has times such as {small[0]:g}, which look like a "
            f"spreadsheet's dates. Set input.time_format={SPREADSHEET} if they are, or input.time_format={EPOCH} if "
            "they are seconds or just an order."
        )
    return EPOCH if small else AMONG_DATES if cells else None


def typed_time(table: Table, position: int, pattern: str | None = None) -> Column:
    cell, kind = table.cell(position), table.types[position]
    if isinstance(kind, T.TimestampType):
        return F.unix_micros(cell) / 1e6
    if isinstance(kind, T.DateType):
        return F.unix_date(cell) * 86400.0
    if isinstance(kind, T.TimestampNTZType):
        return _as_utc(cell)
    if not isinstance(kind, T.NumericType | T.NullType):
        raise _wrong_type(table, position, "times")
    return _number_time(cell.cast("double"), pattern)


def _as_utc(time: Column) -> Column:
    """Epoch seconds of a time that has no zone."""
    return (time - F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")).cast("decimal(20,6)").cast("double")


def text_time(text: Column, pattern: str | None) -> Column:
    """Trimmed text as epoch seconds; null if it is not a time. A time without a zone is in UTC."""
    if pattern and pattern not in (EPOCH, SPREADSHEET, AMONG_DATES):
        zoned = re.search("[VzOXxZ]", re.sub("'[^']*'", "", pattern))
        text, pattern = (text, pattern) if zoned else (F.concat(text, F.lit(" Z")), f"{pattern} X")
        return F.unix_micros(F.try_to_timestamp(text, F.lit(pattern))) / 1e6
    spelt = text.contains("-") | text.contains("/") | text.contains(",")
    counted = F.when(~spelt, _number_time(_double(text), pattern))
    return F.coalesce(counted, _usual_time(text), bound(text, lambda cell: _spelt_time(cell, pattern)))


def _usual_time(text: Column) -> Column:
    """The form that databases and programs write, which is read several times as fast as the others; else null."""
    local = _as_utc(platform.try_cast(F.regexp_extract(text, USUAL_TIME, 1), "timestamp_ntz"))
    hours, minutes = (platform.try_cast(F.substring(text, start, 2), "int") for start in (-5, -2))
    ahead, sign = 3600 * hours + 60 * minutes, F.substring(text, -6, 1)
    return local - F.when(sign == "+", ahead).when(sign == "-", -ahead).otherwise(0)


def _spelt_time(text: Column, pattern: str | None) -> Column:
    """A date with the year first, or a number with a sign or a decimal comma."""
    iso = F.regexp_replace(text, r"^(\d{4})[/.](\d\d?)[/.]", "$1-$2-")
    iso = F.regexp_replace(iso, r"([T ]\d\d?:\d\d)(?![:\d])", "$1:00")
    zone = F.when(~text.contains(":"), "T00:00:00Z").when(has_zone(text), "").otherwise("Z")
    seconds = F.unix_micros(platform.try_cast(F.concat(iso, zone), "timestamp")) / 1e6
    counted = _number_time(_double(F.replace(text, F.lit(","), F.lit("."))), pattern)
    return F.when(text.rlike(r"^\d{4}[-/.]\d\d?[-/.]\d"), seconds).otherwise(counted)


def has_zone(text: Column) -> Column:
    """Whether an ISO time states its zone; null for anything without a time of day."""
    plainly = text.endswith("Z") | F.substring(text, -6, 1).isin("+", "-")
    return F.when(text.contains(":"), plainly | ~text.rlike(f"{CLOCK}$"))


def is_unclear_date(text: Column) -> Column:
    return text.rlike(r"^\d\d?[-/.]\d\d?[-/.]\d\d")


def _double(text: Column) -> Column:
    # Java would also take "5d" and "5f" for numbers.
    suffixed = text.endswith("d") | text.endswith("D") | text.endswith("f") | text.endswith("F")
    return F.when(~suffixed, platform.try_cast(text, "double"))


def _number_time(number: Column, pattern: str | None) -> Column:
    """`data.times.number_seconds` on Spark, unless `pattern` says what the number is."""

    def seconds(value: Column) -> Column:
        if pattern == EPOCH:
            return _epoch(value)
        if pattern == SPREADSHEET:
            return F.when((value > 0) & (value < 1e6), F.round((value - SERIAL_DAYS[0]) * 86400, 3))
        digits = platform.try_cast(value, "long").cast("string")
        iso = F.regexp_replace(F.rpad(digits, 14, "0"), "(....)(..)(..)(..)(..)(..)", "$1-$2-$3T$4:$5:$6Z")
        # The usual sizes of seconds and milliseconds come first, and skip the rest.
        time = F.when((value >= 1e8) & (value < 1e11), value).when((value >= 1e12) & (value < 1e13), value / 1e3)
        compact = (value == F.rint(value)) & digits.rlike(COMPACT_DATE)
        time = time.when(compact, F.unix_seconds(platform.try_cast(iso, "timestamp")))
        if pattern == AMONG_DATES:
            time = time.when((value >= SERIAL_DAYS[0]) & (value < SERIAL_DAYS[1]), None)
        return time.otherwise(_epoch(value))

    return bound(number, seconds)


def _epoch(value: Column) -> Column:
    """Seconds from seconds, or from milli-, micro- or nanoseconds: their ranges do not overlap after 1973."""
    return F.coalesce(*(F.when(F.abs(value) < limit, value / unit) for limit, unit in EPOCH_UNITS))


def _wrong_type(table: Table, position: int, what: str) -> SparkcfError:
    kind = table.types[position]
    nested = "nested " if isinstance(kind, T.ArrayType | T.MapType) else ""
    return SparkcfError(
        f"The column {table.name(position)!r} of {table.file} has the {nested}type {kind.simpleString()}, "
        f"which cannot hold {what}. {table.describe()} Choose another with input.columns."
    )
