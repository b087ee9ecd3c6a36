"""A run's record: what its stages found out. It is saved with the model, logged in `runs`, and given to the caller.

`Stored` declares the name of each field in stores and in JSON, so a field can be renamed without changing either.
A new field needs a default, which is what it is for the runs that were saved before it.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.dataclasses import dataclass

from sparkcf.config import Kind, Repeats

SHORTEST_WINDOW = 12 * 3600  # seconds. Times that are closer than this are those of the export, not of the events

Outcome = Literal["published", "already published", "superseded"]


def Stored(name: str) -> Any:
    return Field(alias=name)


class Record(BaseModel):
    """Typed fields that can also be had as JSON."""

    model_config = ConfigDict(populate_by_name=True, validate_assignment=True)

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with --json. A field that was never set is left out."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]


class InputReading(Record):
    """What an input was taken to mean. Only ratings have a scale and likes."""

    kind: Annotated[Kind, Stored("kind")]
    scale: Annotated[tuple[float, float] | None, Stored("scale")] = None
    liked_from: Annotated[float | None, Stored("liked_from")] = None
    columns: Annotated[dict[str, str] | None, Stored("columns")] = None  # the column in each role, if that is known


@dataclass(frozen=True, config=ConfigDict(populate_by_name=True))
class Period:
    """The times of an input's events."""

    oldest: Annotated[datetime, Stored("oldest")]
    newest: Annotated[datetime, Stored("newest")]
    # Several users have an event this late, so deleting one of them does not take it back.
    reached: Annotated[datetime, Stored("reached")]

    def aged_out(self, earlier: "Period") -> float:
        """The share of the `earlier` period that a window has slid past. Both its ends must have moved."""
        slid = min(self.oldest - earlier.oldest, self.newest - earlier.newest).total_seconds()
        length = (earlier.newest - earlier.oldest).total_seconds()
        return min(1.0, max(0.0, slid / length)) if length >= SHORTEST_WINDOW else 0.0


class Metrics(Record, extra="allow"):
    """Figures on held-out events, with their standard errors."""

    ratings: Annotated[int, Stored("ratings")] = 0
    mae: Annotated[float | None, Stored("mae")] = None
    rmse: Annotated[float | None, Stored("rmse")] = None
    error_ratio: Annotated[float | None, Stored("error_ratio")] = None  # RMSE over that of the global mean
    error_ratio_se: Annotated[float, Stored("error_ratio_se")] = 0.0
    users: Annotated[int, Stored("users")] = 0
    ndcg: Annotated[float | None, Stored("ndcg")] = None
    ndcg_se: Annotated[float, Stored("ndcg_se")] = 0.0
    popular_ndcg: Annotated[float | None, Stored("popular_ndcg")] = None  # of `trending`, where there are times
    split: Annotated[str, Stored("split")] = "hash"  # on which the lists were judged; or "time", or "last"
    share: Annotated[float, Stored("share")] = 1.0  # of the users, on whom a hashed trial was made


class Observed(Record):
    """How an earlier run's lists did on the events that came after that run's newest."""

    run_id: Annotated[str, Stored("run_id")]  # which wrote the lists
    since: Annotated[datetime, Stored("since")]
    repeats: Annotated[Repeats, Stored("repeats")]
    n: Annotated[int, Stored("n")]  # places of each list that were scored
    users: Annotated[int, Stored("users")]
    ndcg: Annotated[float, Stored("ndcg")]
    ndcg_se: Annotated[float, Stored("ndcg_se")]
    trending_ndcg: Annotated[float, Stored("trending_ndcg")]  # for the same users, as of the same run


class Candidate(Record, extra="allow"):
    """How one of the models that were tried did."""

    model: Annotated[str, Stored("model")]
    rmse: Annotated[float | None, Stored("rmse")] = None
    mae: Annotated[float | None, Stored("mae")] = None
    ndcg: Annotated[float | None, Stored("ndcg")] = None
    seconds: Annotated[float, Stored("seconds")] = 0.0
    chosen: Annotated[dict[str, Any], Stored("chosen")] = {}


class Choice(Record):
    """The input as it was when the models and their settings were last chosen afresh."""

    reused: Annotated[int, Stored("reused")]  # runs since
    sizes: Annotated[tuple[int, int, int], Stored("sizes")]  # ratings, users and items
    now: Annotated[float | None, Stored("now")]  # its newest event, in epoch seconds
    forgotten: Annotated[int, Stored("forgotten")]  # users


class RunRecord(Record):
    """Each stage fills in its own fields. Those of a stage that was not reached keep their defaults."""

    # The request
    run_id: Annotated[str, Stored("run_id")]
    status: Annotated[Outcome | None, Stored("status")] = None
    store: Annotated[str | None, Stored("store")] = None
    timings: Annotated[dict[str, float], Stored("timings")] = {}  # seconds, by stage
    model: Annotated[str | None, Stored("model")] = None
    settings: Annotated[dict[str, Any], Stored("settings")] = {}
    input: Annotated[str | None, Stored("input")] = None
    makes_lists: Annotated[bool, Stored("lists")] = False  # `run`, not `train`

    # Reading
    unknown_ids: Annotated[dict[str, int], Stored("unknown_ids")] = {}  # in the allow and deny lists
    users: Annotated[int, Stored("users")] = 0
    items: Annotated[int, Stored("items")] = 0
    ratings: Annotated[int, Stored("ratings")] = 0
    kind: Annotated[Kind | None, Stored("kind")] = None
    duplicates: Annotated[int, Stored("duplicates")] = 0
    rejected: Annotated[int, Stored("rejected")] = 0
    guests: Annotated[int, Stored("guests")] = 0  # rows without a user, which were left out
    returns: Annotated[int, Stored("returns")] = 0
    event_types: Annotated[dict[str, int] | None, Stored("event_types")] = None  # each is 1, -1, or 0 if ignored
    catalogue: Annotated[dict[str, Any] | None, Stored("catalogue")] = None  # its size, and how it fits the events
    input_version: Annotated[int | None, Stored("input_version")] = None
    user_type: Annotated[str, Stored("user_type")] = "string"  # as Spark spells it
    reading: Annotated[InputReading | None, Stored("reading")] = None
    period: Annotated[Period | None, Stored("period")] = None
    fingerprint: Annotated[str | None, Stored("fingerprint")] = None
    read_at: Annotated[datetime | None, Stored("read_at")] = None
    advice: Annotated[str | None, Stored("advice")] = None  # a setting that this input calls for
    observed: Annotated[Observed | None, Stored("observed")] = None  # of the lists that this run replaces

    # The gate, where it compared the input with a live run's
    unchanged_since: Annotated[datetime | None, Stored("unchanged_since")] = None
    changes: Annotated[list[str], Stored("changes")] = []
    agreement: Annotated[dict[str, int | float] | None, Stored("agreement")] = None

    # Tuning and fitting
    metrics: Annotated[Metrics | None, Stored("metrics")] = None
    candidates: Annotated[list[Candidate], Stored("candidates")] = []
    choice: Annotated[Choice | None, Stored("choice")] = None
    ranker: Annotated[str | None, Stored("ranker")] = None
    predictor: Annotated[str | None, Stored("predictor")] = None
    chosen: Annotated[dict[str, Any], Stored("chosen")] = {}

    # Pruning
    prune_error: Annotated[str | None, Stored("prune_error")] = None
    pruned: Annotated[list[str], Stored("pruned")] = []

    def to_facts(self) -> dict[str, Any]:
        """As it is stored."""
        return super().to_dict()

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in self.to_facts().items() if key not in ("settings", "user_type", "lists")}
