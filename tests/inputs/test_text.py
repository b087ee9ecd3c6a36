"""Text files, through Spark."""

import bz2
import gzip

import pytest
from chispa import assert_df_equality

from sparkcf.errors import SparkcfError

HEADER = "user,item,rating\n"
FILLER = "".join(f"user-{row},item,3\n" for row in range(6000))  # longer than the sample that the driver reads
NOON = 1_710_072_000.0  # 2024-03-10 12:00 UTC, a day on which New York's clocks change


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_given_encoding_is_decoded(write, rows, encoding):
    path = write("user\titem\trating\r\nRené\t€1\t4\r\nRenè\t€1\t2\r\n".encode(encoding))
    assert rows(path, encoding=encoding) == [("Renè", "€1", 2.0), ("René", "€1", 4.0)]
    with pytest.raises(SparkcfError, match=r"input\.encoding"):
        rows(path)


def test_a_bad_byte_deep_in_a_file_stops_the_reading(write, read):
    with pytest.raises(SparkcfError, match=r"ratings\.csv is not UTF-8.*input\.encoding"):
        read(write((HEADER + FILLER).encode() + b"Ren\xe9,item,4\n"))


def test_quoted_cells_may_hold_separators_quotes_and_line_ends(write, rows):
    text = 'user,item,review,rating\na,"Net, The","bad\nu9,i9,x,5\nreally",1\nb,"12"" Single",,2\nc,5" Disc,,"3,5"\n'
    assert rows(write(text)) == [("a", "Net, The", 1.0), ("b", '12" Single', 2.0), ("c", '5" Disc', 3.5)]


def test_a_quote_that_never_closes_is_named(write, read):
    with pytest.raises(SparkcfError, match=r"quote that is not closed.*b,\"Up,2"):
        read(write(HEADER + 'a,It,1\nb,"Up,2\nc,It,3\n'))


def test_files_of_every_form_in_one_folder(write, rows, tmp_path):
    write(bz2.compress(b"item;user;rating\n1;007;2,5\n"), "in [1]/a.csv.bz2")
    write('{"rating": 4, "user": 9007199254740993, "item": "1"}\n', "in [1]/deeper/b.jsonl")
    write(HEADER + "x,1,1\n" + HEADER + "y,1,2\n", "in [1]/c.csv")
    write(HEADER, "in [1]/d.csv")
    write("", "in [1]/_SUCCESS")
    expected = [("007", "1", 2.5), ("9007199254740993", "1", 4.0), ("x", "1", 1.0), ("y", "1", 2.0)]
    assert rows(tmp_path / "in [1]") == expected


@pytest.mark.parametrize(
    ("other", "message"), [("user,item\nc,d\n", "has none"), ("c,d,2\n", "has no header, and the header")]
)
def test_files_that_disagree_are_refused(write, read, tmp_path, other, message):
    write("item,user,rating\na,b,1\n", "a.csv")
    write(other, "b.csv")
    with pytest.raises(SparkcfError, match=message):
        read(tmp_path / "*.csv")


def test_unusable_rows_keep_their_file_text_and_reason(spark, write, read):
    bad = {
        "a,b,2,5": "more than 3 cells",
        "a,b,5d": "rating is not a number",
        "a,b,1e999": "rating is infinite",
        "a,,1": "no item",
        "a,9.78E+12,1": "item id rounded by a spreadsheet",
    }
    path = write(HEADER + FILLER + "\n".join([*bad, "a,b,99", "a,c,?"]), "my ratings+.csv")
    ratings = read(path, missing="?")
    assert (ratings.count, ratings.rows.count(), ratings.rejected_count) == (6000, 6000, 6)
    rejected = [(path, *row) for row in [*bad.items(), ("a,b,99.0", "rating outside the scale 3 to 3")]]
    expected = spark.createDataFrame(rejected, "file string, row string, reason string")
    assert_df_equality(ratings.rejected, expected, ignore_row_order=True, ignore_nullable=True)


def test_a_file_of_nan_has_no_usable_ratings(write, read):
    with pytest.raises(SparkcfError, match="no usable ratings"):
        read(write(HEADER + "a,b,NaN\nc,d,NaN\n"), max_rejected=1)


def test_a_rewritten_file_is_read_afresh(write, rows):
    assert rows(write(HEADER + "a,b,1\n")) == [("a", "b", 1.0)]
    assert rows(write(HEADER + "a,b,2\n")) == [("a", "b", 2.0)]


def test_counts_keep_their_tail_and_need_a_clear_decimal_mark(write, read):
    path = write("user;item;plays\na;x;1\nb;x;0\nc;x;2\nd;x;12.345\n")
    with pytest.raises(SparkcfError, match=r"12\.345.*input\.decimal"):
        read(path)
    counts = read(path, decimal="comma")
    assert (counts.kind, counts.count) == ("counts", 3)
    assert sorted(row.rating for row in counts.rows.collect()) == [1, 2, 12345]


@pytest.fixture
def new_york(spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    yield
    spark.conf.set("spark.sql.session.timeZone", before)


@pytest.mark.usefixtures("new_york")
@pytest.mark.parametrize(
    ("times", "settings"),
    [
        (["1710072000", "1710072000000", "1.710072e9", "2024-03-10T12:00:00Z", "2024-03-10 17:30+0530"], {}),
        (["2024-03-10 17:30:00+05:30", "2024-03-09T23:15:00.0-12:45", "2024-03-11T04:00:00+16:00"], {}),
        (["2024-03-10 12:00", "2024-03-10T12:00:00.000", "2024/03/10 12:00:00"], {}),
        (["10/3/2024 12:00"], {"time_format": "d/M/yyyy H:mm"}),
    ],
)
def test_times_are_the_same_instant_in_any_session_zone(write, read, times, settings):
    extra = {"": None} if settings else {"": None, "2024-03-10": NOON - 43200}
    text = "user,item,rating,time\n" + "".join(f"a,b,1,{time}\n" for time in [*times, *extra])
    found = [row.time for row in read(write(text), **settings).rows.collect()]
    assert found == [NOON] * len(times) + list(extra.values())


@pytest.mark.parametrize(
    ("time", "message"), [("01/02/2024", r"01/02/2024.*input\.time_format"), ("2024-01-02 10:00", "with a zone")]
)
def test_an_ambiguous_time_gets_a_message(write, read, time, message):
    with pytest.raises(SparkcfError, match=message):
        read(write(f"user,item,rating,time\na,b,1,2024-01-02T10:00Z\na,b,2,{time}\n"))


def test_a_matrix_without_ids_numbers_its_rows_and_columns(write, rows, tmp_path):
    write(gzip.compress(b"2,-1.5,99,3\n\n1,99,0,99\n"), "j-1.csv.gz")
    write("1,99,99,7\n", "j-2.csv")
    assert rows(tmp_path, layout="matrix", columns="-", missing="99") == [
        ("j-1.csv.gz:1", "1", -1.5),
        ("j-1.csv.gz:1", "3", 3.0),
        ("j-1.csv.gz:2", "2", 0.0),
        ("j-2.csv:1", "3", 7.0),
    ]


def test_a_matrix_has_items_that_are_numbers_and_no_totals(write, rows):
    path = write(",10,20,Total\n1,4,,4\n2,NA,2,2\nTotal,4,2,6\n")
    assert rows(path, layout="matrix", max_rejected=0.5) == [("1", "10", 4.0), ("2", "20", 2.0)]


@pytest.mark.parametrize("keep", [40, -200])
def test_a_cut_gzip_file_is_named(write, read, keep):
    with pytest.raises(SparkcfError, match=r"cut\.csv\.gz is damaged"):
        read(write(gzip.compress((HEADER + FILLER).encode())[:keep], "cut.csv.gz"))


def test_a_cut_workbook_is_named(write, read):
    with pytest.raises(SparkcfError, match=r"ratings\.xlsx is damaged"):
        read(write(b"PK\x03\x04\x14\x00", "ratings.xlsx"))


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "dd/MM/yyyy"])
def test_a_time_format_that_does_not_fit_is_named(write, read, pattern):
    with pytest.raises(SparkcfError, match=r"input\.time_format"):
        read(write("user,item,rating,time\na,b,1,1/2/2024\n"), time_format=pattern)


def test_a_matrix_may_have_a_column_of_remarks(write, rows):
    path = write("user,x,y,Remarks\na,1,,checked\nb,,2,new\n")
    assert rows(path, layout="matrix") == [("a", "x", 1.0), ("b", "y", 2.0)]
