"""Files at any path or URI that this Spark can reach, through Hadoop's FileSystem."""

import re
from dataclasses import dataclass
from typing import Any, cast

from pyspark.sql import SparkSession

PASSWORD = r"(://[^/:@\s]+):[^@\s]+@"  # in a URI


@dataclass(frozen=True)
class Entry:
    path: str
    name: str
    is_folder: bool
    size: int
    modified: float  # epoch seconds


class Files:
    def __init__(self, spark: SparkSession) -> None:
        self.jvm = cast(Any, spark._jvm)
        self.conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._path: Any = self.jvm.org.apache.hadoop.fs.Path

    def locate(self, path: str) -> tuple[Any, Any]:
        """Hadoop's FileSystem and Path for `path`."""
        located = self._path(path)
        return located.getFileSystem(self.conf), located

    def qualify(self, path: str) -> str:
        """The absolute URI of `path`, with nothing escaped."""
        system, located = self.locate(path)
        return str(system.makeQualified(located).toString())

    def exists(self, path: str) -> bool:
        system, located = self.locate(path)
        return bool(system.exists(located))

    def entries(self, path: str) -> list[Entry]:
        """What a folder holds, or the file itself; nothing if `path` is not there."""
        system, located = self.locate(path)
        return [entry(status) for status in system.listStatus(located)] if system.exists(located) else []

    def touch(self, path: str) -> None:
        system, located = self.locate(path)
        system.create(located, True).close()

    def delete(self, path: str) -> None:
        system, located = self.locate(path)
        system.delete(located, False)


def entry(status: Any) -> Entry:
    path = status.getPath()
    return Entry(
        path.toString(), path.getName(), status.isDirectory(), status.getLen(), status.getModificationTime() / 1000
    )


def shown(uri: str) -> str:
    """A location as we print and log it: a local one as a plain path, and no password in any."""
    return re.sub(PASSWORD, r"\1:***@", re.sub(r"^file:/+", "/", uri))
