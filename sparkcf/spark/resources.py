"""The memory and the cores that this Spark really has."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from sparkcf.data.memory import Memory
from sparkcf.spark import connect
from sparkcf.spark.machine import usable_cores, usable_memory
from sparkcf.spark.stream import Stream, is_local, is_local_master, parallelism

MIB = 2**20
LEAST_OVERHEAD = 384 * MIB  # Spark's own floor for a container's memory outside the heap
UNTOUCHED = 1536 * MIB  # of a worker's address space, which its libraries reserve and never use
RESULT_COPIES = 6  # of a result, for which the heap must have room

Setting = Callable[[str], str | None]


class Machine(NamedTuple):
    memory: int
    cores: int


def available_memory(spark: SparkSession) -> Memory:
    def setting(key: str) -> str | None:
        return spark.conf.get(key, None)

    if connect.is_remote(spark):  # the driver's Python has this machine to itself
        heap, driver = _size(setting, "spark.driver.memory", 1024 * MIB), usable_memory() * 3 // 4
    else:
        jvm: Any = spark._jvm
        heap = int(jvm.java.lang.Runtime.getRuntime().maxMemory())
        driver = _beside(heap, usable_memory()) // (2 if is_local(spark) else 1)
        if setting("spark.submit.deployMode") == "cluster":
            driver = _in_container(setting, "driver")

    def machine() -> Machine:
        if is_local(spark):
            return Machine(usable_memory(), parallelism(spark))
        (found,) = Stream.numbers(spark, 1).map(lambda _: Machine(usable_memory(), usable_cores())).collect()
        return Machine(found.memory, min(found.cores, parallelism(spark)))

    return Memory(driver, worker_memory(setting, machine, heap), heap)


def threads_beside(spark: SparkSession) -> int:
    """Where Spark is on one machine and this process has as many cores, their number; otherwise 0."""
    if not is_local_master(spark.conf.get("spark.master", None) or ""):
        return 0
    tasks = parallelism(spark)
    return min(tasks, usable_cores()) if is_local(spark) or tasks <= usable_cores() else 0


def largest_result(spark: SparkSession, heap: int) -> int:
    """The bytes of rows that the driver may collect at once, with room for an estimate to be short."""
    limit = _size(lambda key: spark.conf.get(key, None), "spark.driver.maxResultSize", 1024 * MIB, bare="b")
    return min(heap // RESULT_COPIES, limit * 2 // 3 or heap)


def worker_memory(setting: Setting, machine: Callable[[], Machine], driver_heap: int) -> int:
    """Of each Python worker. `machine` is an executor's, and is asked only where no container sets the limits."""
    master, stated = setting("spark.master") or "", int(setting("spark.executor.cores") or 0)
    if is_local_master(master):
        memory, cores = machine()
        shared = _beside(driver_heap, memory) // 2
    elif master.startswith(("yarn", "k8s")):
        shared, cores = _in_container(setting, "executor"), stated or 1
    else:  # a standalone executor takes all its machine's cores, unless it is told a number
        memory, every = machine()
        cores = min(stated or every, every)
        shared = _beside(_size(setting, "spark.executor.memory", 1024 * MIB), memory * cores // every)
    workers = max(1, cores // int(setting("spark.task.cpus") or 1))
    if limit := _size(setting, "spark.executor.pyspark.memory", 0):  # it limits address space, not what is resident
        return max(0, limit // (stated or workers) - UNTOUCHED)
    return shared // workers


def _beside(heap: int, memory: int) -> int:
    return max(memory - heap, memory // 4)


def _in_container(setting: Setting, role: str) -> int:
    """What a container leaves to Python: its overhead, and the half of the heap that our passes do not fill."""
    memory = _size(setting, f"spark.{role}.memory", 1024 * MIB)
    usual = 0.4 if (setting("spark.master") or "").startswith("k8s") else 0.1
    overhead = max(LEAST_OVERHEAD, int(memory * float(setting(f"spark.{role}.memoryOverheadFactor") or usual)))
    return _size(setting, f"spark.{role}.memoryOverhead", overhead) + memory // 2


def _size(setting: Setting, key: str, default: int, bare: str = "m") -> int:
    """A setting such as 4g in bytes. A number alone has the unit `bare`."""
    if not (found := re.fullmatch(r"(\d+)([bkmgtp]?)b?", (setting(key) or "").strip().lower())):
        return default
    return int(found[1]) << 10 * "bkmgtp".index(found[2] or bare)
