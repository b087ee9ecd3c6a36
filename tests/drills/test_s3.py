"""Input and store on a real S3 server. Every command is a process with a Spark of its own, as on separate hosts."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import sparkcf
from tests import connect
from tests.drills.processes import BIN, COMMANDS, environment, finish, launch, run
from tests.drills.test_signals import OPTIONS
from tests.nights import holders, lists_of, published
from tests.support import table

LEASE = ("--set", "store.lease_minutes=1")  # how long a retry waits for a job that was killed


@pytest.fixture(scope="module")
def arguments(bucket, ratings):
    source = bucket.put(ratings)
    return lambda store, run_id: ("run", source, "--store", store, "--run-id", run_id, *OPTIONS, *LEASE)


@pytest.fixture(scope="module")
def start(bucket, arguments):
    def start(store, run_id, **options):
        env = environment(SPARK_CONF_DIR=bucket.conf_dir())
        return launch(BIN / "sparkcf", *arguments(store, run_id), env=env, **options)

    return start


@pytest.fixture(scope="module")
def first_night(bucket, start):
    store = bucket.place("a store")
    assert "Pruning failed" not in finish(start(store, "night-1"))
    return store


def commits(bucket, store):
    return sum("/_delta_log/0" in name and name.endswith(".json") for name in bucket.names(store))


def both_left_their_rows(store):
    rows = table(store, "runs")
    assert sorted(row["run_id"] for row in rows if row["status"] == "started") == ["a", "b", "night-1"]
    assert sorted(published(store)) == ["a", "b", "night-1"]
    assert holders(store) == [max(rows, key=lambda row: row["attempt"])["run_id"]] * 3
    assert len(table(store, "users")) == 240


@pytest.mark.slow
def test_a_run_on_s3_is_read_with_no_spark(bucket, first_night):
    assert holders(first_night) == ["night-1"] * 3
    assert not bucket.names(f"{first_night}/_leases")
    model = sparkcf.load(first_night.replace("s3a:", "s3:"), bucket.storage_options)
    stored = lists_of(table(first_night, "recommendations"))
    assert [item for item, _ in model.recommend(user="u001", n=4)] == stored["u001"]


@pytest.mark.drill
def test_the_service_answers_from_s3(first_night):
    process = launch(BIN / "sparkcf", "serve", "--store", first_night.replace("s3a:", "s3:"), "--port", 0)
    try:
        address = next(found[0] for line in process.stdout if (found := re.search(r"http://127[\d.:]+", line)))
        with urllib.request.urlopen(f"{address}/health", timeout=120) as answer:
            assert json.load(answer)["run_id"] == "night-1"
    finally:
        process.kill()
        process.communicate()


@pytest.mark.drill
def test_overlapping_drivers_lose_no_commit(bucket, start, first_night):
    store = bucket.copy(first_night)
    outputs = [finish(process) for process in [start(store, name) for name in "ab"]]
    assert sum("Waiting for another job" in output for output in outputs) == 1
    both_left_their_rows(store)


@pytest.mark.drill
def test_two_connect_servers_lose_no_commit(bucket, arguments, first_night, tmp_path_factory):
    store = bucket.copy(first_night)
    with ExitStack() as servers, ThreadPoolExecutor(2) as pool:
        starting = (connect.server(tmp_path_factory.mktemp("server"), bucket.spark_conf) for _ in "ab")
        addresses = list(pool.map(servers.enter_context, starting))
        list(pool.map(lambda address, name: connect.command(address, *arguments(store, name)), addresses, "ab"))
    both_left_their_rows(store)
    assert not [name for name in bucket.names(f"{store}/_leases") if "lease=" in name]


@pytest.mark.drill
def test_sigkill_after_any_commit_leaves_whole_tables_and_a_retry_succeeds(bucket, arguments, start, first_night):
    def killed(point):
        (count, delay), store = point, bucket.copy(first_night)
        process = start(store, "night-2", stdout=subprocess.DEVNULL)
        while commits(bucket, store) < before + count and process.poll() is None:
            time.sleep(0.2)
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGKILL)  # the Python driver and its JVM
        assert process.wait() == -signal.SIGKILL
        left = holders(store)
        assert set(left) <= {"night-1", "night-2"}
        print(f"killed after {commits(bucket, store) - before} commits (+{delay} s): {left}")
        return store

    # A second night commits what the first did, and then prunes that from three tables.
    before = commits(bucket, first_night)
    points = [*((count, 0) for count in range(1, before + 3)), (2, 1), (5, 1), (7, 1)]
    with ThreadPoolExecutor(2) as pool:
        stores = list(pool.map(killed, points))
    retries = [list(map(str, arguments(store, "night-2"))) for store in reversed(stores)]
    output = run(BIN / "python", "-c", COMMANDS, json.dumps(retries), env=environment(SPARK_CONF_DIR=bucket.conf_dir()))
    assert "Waiting for another job" in output  # the lease of the last one to be killed
    for store in stores:
        assert (holders(store), published(store)) == (["night-2"] * 3, ["night-1", "night-2"])
        assert len(table(store, "users")) == 240
