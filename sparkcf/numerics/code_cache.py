"""Where compiled code is kept.

numba's own places go by a file's path and content. A zipped package has a new path on each run, and a loop also holds
the functions and constants of other files. So the folder is named after all the source that a loop can reach.
"""

import atexit
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Self

import numba
import platformdirs

REACHED = ("numerics", "data", "models", "ranking")
PRIVATE = 0o700


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()


@cache
def version() -> str:
    sources = (source for name in REACHED for source in _sources(resources.files("sparkcf") / name))
    return hashlib.blake2b(b"".join([numba.__version__.encode(), *sources]), digest_size=8).hexdigest()


@cache
def folder() -> Path:
    """In NUMBA_CACHE_DIR or the user's cache; on a node where executors have no home, among the temporary files.

    Where none of those can be had, it lasts as long as this process.
    """
    with suppress(OSError):
        return _usable(Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "sparkcf")
    with suppress(OSError):
        (own := Path(tempfile.gettempdir()) / f"sparkcf-code-{os.getuid()}").mkdir(PRIVATE, exist_ok=True)
        status = own.lstat()  # what is loaded from there is run, so nobody else may have made it or write to it
        if (status.st_uid, status.st_mode) == (os.getuid(), stat.S_IFDIR | PRIVATE):
            return _usable(own)
    passing = Path(tempfile.mkdtemp(prefix="sparkcf-"))
    atexit.register(shutil.rmtree, passing, ignore_errors=True)
    return passing


def _usable(parent: Path) -> Path:
    (kept := parent / version()).mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=kept).close()
    return kept


class Locator:
    """What numba asks of a place for its cache."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls()

    def get_cache_path(self) -> str:
        return str(folder())

    def ensure_cache_path(self) -> None:
        folder().mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return version()

    def get_disambiguator(self) -> str:
        return "0"
