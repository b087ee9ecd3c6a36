"""Start the product as its users do: in a process of its own, here always on loopback."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PROPERTIES = ("--properties-file", ROOT / "conf" / "spark.properties")


def environment(**more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_")}
    return (
        inherited
        | {"PATH": f"{BIN}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
        | {k: str(v) for k, v in more.items()}
    )


def launch(*command, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    return subprocess.Popen(
        list(map(str, command)), env=env or environment(), text=True, start_new_session=True, **options
    )


def finish(process, status=0):
    output = process.communicate(timeout=1200)[0]
    assert process.returncode == status, output[-6000:]
    return output


def run(*command, status=0, **options):
    return finish(launch(*command, **options), status)
