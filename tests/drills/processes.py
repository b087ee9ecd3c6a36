"""Start the product as its users do: in a process of its own, here always on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PROPERTIES = ("--properties-file", ROOT / "conf" / "spark.properties")
# A program that runs several commands on one Spark. Its argument is a JSON list of their arguments.
COMMANDS = """
import json, sys
from sparkcf.cli import main
for arguments in json.loads(sys.argv[1]):
    main([*arguments, "--json"])
    print("\\f")
"""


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


def new_environment(folder, *requirements):
    """A virtual environment with these installed. Returns the folder of its programs."""
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin" / "pip", "install", "--quiet", *requirements, env=isolated(folder / "bin"))
    return folder / "bin"


def isolated(programs):
    """Variables under which only that environment's packages and Spark are found."""
    inherited = environment(PATH=f"{programs}:{os.environ['PATH']}")
    return {name: value for name, value in inherited.items() if name not in ("PYTHONPATH", "SPARK_HOME")}


def installed(programs):
    listed = run(programs / "pip", "list", "--format=json", env=isolated(programs), stderr=subprocess.DEVNULL)
    return {package["name"].replace("_", "-"): package["version"] for package in json.loads(listed)}
