"""Run one measurement in a process of its own, and watch its memory."""

import contextlib
import json
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

import psutil

# Names no library, so that Spark's linear algebra falls back to its Java implementation.
NO_NATIVE_BLAS = " ".join(f"-Ddev.ludovic.netlib.{part}.nativeLib=none" for part in ("blas", "lapack"))


@dataclass(frozen=True)
class Measured:
    output: dict[str, Any]
    seconds: float
    peak: float  # GiB resident in all its processes together
    largest: float  # in the largest one
    driver: float  # in the Python driver


def run(module: str, *arguments: object, native_blas: bool = True, cores: str | None = None) -> Measured:
    command = [*(["taskset", "-c", cores] if cores else []), sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | ({} if native_blas else {"JDK_JAVA_OPTIONS": NO_NATIVE_BLAS})
    print("running", " ".join(command[command.index("-m") + 1 :]), file=sys.stderr, flush=True)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began, peaks = time.perf_counter(), [0.0, 0.0, 0.0]
        process = psutil.Popen(command, stdout=output, stderr=log, env=environment)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                sizes = [member.memory_info().rss / 2**30 for member in (process, *process.children(recursive=True))]
                peaks = list(map(max, peaks, (sum(sizes), max(sizes), sizes[0])))
                process.wait(0.25)
        seconds = time.perf_counter() - began
        output.seek(0)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-4000:]}")
        return Measured(json.loads(output.read() or "{}"), seconds, *peaks)


def case(name: str, native_blas: bool = True, cores: str | None = None, **arguments: Any) -> Measured:
    return run("benchmarks.cases", name, json.dumps(arguments, default=str), native_blas=native_blas, cores=cores)
