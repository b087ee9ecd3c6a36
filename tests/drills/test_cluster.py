import socket

import numpy as np
import psutil
import pytest

import sparkcf
from tests.drills.processes import ROOT, environment, finish, launch, run
from tests.support import named, planted, table, write_csv

pytestmark = pytest.mark.drill

CLUSTER = ROOT / "scripts" / "cluster"


def test_killing_a_worker_during_the_fit_changes_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        env = environment(SPARKCF_CLUSTER=tmp_path / "cluster", SPARKCF_CLUSTER_PORT=probe.getsockname()[1])
    source = write_csv(tmp_path / "ratings.csv", named(planted(users=900, items=90)))

    def submit(store):
        job = (ROOT / "jobs" / "nightly.py", source, "--store", tmp_path / store, "--model", "ppca")
        # So small an input would otherwise be fitted in the driver.
        return launch(CLUSTER, "submit", *job, "--set", "spark.partitions=4", env=env, cwd=tmp_path)

    run(CLUSTER, "start", env=env)
    try:
        unshipped = run(tmp_path / "cluster/python/bin/python", "-c", "import sparkcf", status=1, cwd=tmp_path)
        assert "No module named 'sparkcf'" in unshipped
        finish(submit("calm"))
        process = submit("disturbed")
        assert any("Trying ppca" in line for line in process.stdout)
        worker = psutil.Process(int((tmp_path / "cluster" / "worker-1.pid").read_text()))
        psutil.wait_procs([worker], 3)  # a few passes in, with blocks cached on both executors
        for member in [worker, *worker.children(recursive=True)]:
            member.kill()
        assert "Lost executor" in finish(process)
    finally:
        run(CLUSTER, "stop", env=env)

    calm, disturbed = (sparkcf.load(tmp_path / name).models.ranker for name in ("calm", "disturbed"))
    print("largest difference in the item moments:", np.abs(calm.moments - disturbed.moments).max())
    np.testing.assert_allclose(disturbed.moments, calm.moments, atol=1e-6)
    lists = [
        {(row["user"], row["rank"], row["item"]) for row in table(tmp_path / name, "recommendations")}
        for name in ("calm", "disturbed")
    ]
    assert lists[0] == lists[1]
