"""The default `run` through a new Spark Connect server, and on classic Spark, with input and store on one S3 server.

Usage: python -m benchmarks.connect RATINGS, a folder of Parquet. It needs the `dev` extra, and SeaweedFS's `weed`.
"""

import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from pyarrow import fs

from benchmarks import processes
from sparkcf.config import SparkSettings
from sparkcf.spark import session

s3, connect = import_module("tests.s3"), import_module("tests.connect")  # their servers, which are not typed


def measure(ratings: Path, scratch: Path) -> dict[str, dict[str, float]]:
    with s3.server(scratch) as bucket:
        source = bucket.place("ratings")
        fs.copy_files(str(ratings), source.removeprefix("s3a://"), destination_filesystem=bucket.files)
        heap = {"spark.driver.memory": session._own_jvm(SparkSettings())["spark.driver.memory"]}
        with connect.server(scratch, bucket.spark_conf | heap) as address:
            began = time.perf_counter()
            timings = connect.command(address, "run", source, "--store", bucket.place("store"))["timings"]
            remote = timings | {"seconds": time.perf_counter() - began}
        os.environ["SPARK_CONF_DIR"] = str(bucket.conf_dir())
        classic = processes.run("sparkcf", "run", source, "--store", bucket.place("store"), "--json")
    return {"connect": remote, "classic": classic.output["timings"] | {"seconds": classic.seconds}}


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        print(json.dumps(measure(Path(sys.argv[1]).resolve(), Path(temporary))))
