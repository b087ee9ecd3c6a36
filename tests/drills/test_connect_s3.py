"""Through Spark Connect, with the input and the store in a bucket for which only the server has keys."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

from tests.connect import client, needs_connect, server
from tests.drills.processes import COMMANDS
from tests.nights import lists_of
from tests.support import table, write_csv

pytestmark = [pytest.mark.drill, needs_connect]


def test_the_commands_through_connect_on_s3(bucket, first_night, ratings, tmp_path):
    def put(name, rows, header):
        write_csv(tmp_path / name, rows, header)
        return bucket.put(tmp_path / name)

    def rows(name):
        stored = DeltaTable(f"{store}/{name}", storage_options=bucket.storage_options)
        return pa.table(QueryBuilder().register("t", stored).execute("select * from t").read_all()).to_pylist()

    def commands(*each):
        return [json.loads(output) for output in client(address, COMMANDS, json.dumps(each)).split("\f")[:-1]]

    source, store = bucket.put(Path(ratings)), bucket.place("store")
    deny, leaving = put("deny.csv", [["i00"]], "item"), put("leaving.csv", [["u007"]], "user")
    classic, options = lists_of(table(first_night, "recommendations")), ["--store", store, "-n", "4", "--deny", deny]
    with server(tmp_path, bucket.spark_conf) as address:
        commands(["run", source, *options, "--model", "projection", "--run-id", "one"])
        assert lists_of(rows("recommendations")) == classic

        commands(["run", source, *options, "--model", "popular", "--run-id", "two", "--force"])
        assert lists_of(rows("recommendations")) != classic

        *_, evaluation = commands(
            ["rollback", "--store", store],
            ["recommend", *options, "--users", leaving, "--output", "asked"],
            ["evaluate", source, "--model", "ease", "--model", "popular"],
        )
        assert (lists_of(rows("recommendations")), lists_of(rows("asked"))) == (classic, {"u007": classic["u007"]})
        ndcg = {found["model"]: found["ndcg"] for found in evaluation["models"]}
        assert ndcg["ease"] > 2 * ndcg["popular"]

        commands(["forget", leaving, "--store", store])
        assert lists_of(rows("recommendations")) == {user: own for user, own in classic.items() if user != "u007"}
        assert "u007" not in {row["user"] for name in ("users", "asked") for row in rows(name)}
