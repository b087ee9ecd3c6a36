import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.drills.processes import BIN, finish, launch
from tests.nights import holders, night, published
from tests.support import table

OPTIONS = ("--model", "projection", "-n", 4, "--set", "projection.rank=3", "--set", "store.keep_runs=1")


def commits(store):
    return len(list(store.glob("*/_delta_log/[0-9]*.json")))


@pytest.mark.drill
def test_sigkill_anywhere_leaves_whole_tables_and_a_retry_succeeds(spark, ratings, store, tmp_path):
    def start(name):
        copy = shutil.copytree(store, tmp_path / name)
        return copy, launch(
            BIN / "sparkcf", "run", ratings, "--store", copy, "--run-id", "night-2", *OPTIONS, stdout=subprocess.DEVNULL
        )

    whole, process = start("undisturbed")
    assert process.wait() == 0
    before, total = commits(store), commits(whole) - commits(store)
    # Just after each commit; then part-way from one to the next, inside a write; then while starting and reading.
    points = (
        [(count, 0) for count in range(1, total + 1)]
        + [(count, 0.02) for count in (1, 3, 6, 7)]
        + [(0, s) for s in (1, 3, 6, 9)]
    )
    assert len(points) >= 20
    for number, (count, delay) in enumerate(points):
        copy, process = start(f"point-{number}")
        while commits(copy) < before + count and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGKILL)  # the Python driver and its JVM
        assert process.wait() == -signal.SIGKILL
        left, made = holders(copy), commits(copy) - before
        assert set(left) <= {"night-1", "night-2"}
        status = night(spark, ratings, copy, "night-2", store__keep_runs=1)["status"]
        assert (holders(copy), published(copy)) == (["night-2"] * 3, ["night-1", "night-2"])
        assert len(table(copy, "users")) == 240
        print(f"killed after {made} of {total} commits (+{delay} s): {left}; the retry: {status}")


@pytest.mark.slow
def test_overlapping_processes_leave_the_newer_run_live(ratings, store):
    for process in [
        launch(BIN / "sparkcf", "run", ratings, "--store", store, "--run-id", name, *OPTIONS) for name in "ab"
    ]:
        finish(process)
    assert holders(store) == [max(table(store, "runs"), key=lambda row: row["attempt"])["run_id"]] * 3
    assert len(table(store, "users")) == 240
