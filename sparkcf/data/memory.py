"""The memory that a fit needs, and the memory that it has."""

from dataclasses import astuple, dataclass

from sparkcf.errors import SparkcfError

GIB = 2**30
PROCESS = 300 * 2**20  # Python, its libraries, one block of ratings and a few working tiles
BLOCK_RATINGS = 1_250_000  # in one block, unless spark.partitions says otherwise
MAX_ITEMS = 5_000_000  # the catalogue and each model's item side live on the driver


@dataclass(frozen=True)
class Memory:
    driver: int  # bytes, in the driver's Python process
    worker: int  # in each Python worker
    heap: int  # in the driver's JVM, through which broadcasts and sums pass

    @classmethod
    def needed(cls, driver: float, worker: float, transfer: float) -> "Memory":
        """The whole need of a fit with these arrays, whose largest broadcast or sum is `transfer` bytes."""
        return cls(int(driver) + PROCESS, int(worker) + PROCESS, int(3 * transfer) + PROCESS)

    @classmethod
    def unlimited(cls) -> "Memory":
        return cls(2**62, 2**62, 2**62)

    def can_hold(self, nbytes: int) -> bool:
        """Whether the driver can keep so much of the data, and still have most of its memory for fitting."""
        return 3 * nbytes <= self.driver

    def within(self, available: "Memory") -> bool:
        return all(need <= have for need, have in zip(astuple(self), astuple(available), strict=True))

    def require(self, available: "Memory", what: str, advice: str) -> None:
        places = (
            ("the driver's Python process", "a larger driver (spark.driver.memoryOverhead on a cluster)"),
            (
                "each Python worker",
                "more spark.executor.memoryOverhead, fewer cores each, and no spark.executor.pyspark.memory",
            ),
            ("the driver's JVM", "more driver memory (the setting spark.memory, or spark-submit --driver-memory)"),
        )
        for need, have, (place, remedy) in zip(astuple(self), astuple(available), places, strict=True):
            if need > have:
                raise SparkcfError(
                    f"{what} needs about {need / GIB:.1f} GiB of memory in {place}, which has {have / GIB:.1f} GiB. "
                    f"Use {remedy}, or {advice}."
                )


def held_bytes(events: int, ordered: bool) -> int:
    """What events take in the driver, with their splits and all that is worked out from them."""
    return events * (200 if ordered else 100)


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    ratings: int


def check_rank(key: str, rank: int | None, most: int, shape: Shape) -> None:
    if rank is not None and rank > most:
        raise SparkcfError(
            f"{key}={rank} is impossible: {shape.users:,} users and {shape.items:,} items allow a rank of at most "
            f"{most:,}. Lower it, or leave it out to have it chosen."
        )
