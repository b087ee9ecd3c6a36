"""The gate: reasons why a run should not replace what is live.

The rules on the input are in `continuity`. A figure of quality trips the gate only when it is worse by more than the
threshold and by more than its sampling noise.
"""

import logging
import math
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from sparkcf.config import GateSettings, flatten
from sparkcf.data.stats import Stats
from sparkcf.errors import GateError, SparkcfError
from sparkcf.pipeline.gate import agreement, continuity, survey
from sparkcf.pipeline.gate.agreement import Agreement, Spread
from sparkcf.pipeline.gate.continuity import ENOUGH
from sparkcf.pipeline.gate.summary import Extent, Reading, stamp
from sparkcf.pipeline.job import Job
from sparkcf.spark.dataset import SparkDataset
from sparkcf.store import models, reader
from sparkcf.store.layout import Live
from sparkcf.store.record import Metrics, RunRecord

log = logging.getLogger("sparkcf")

LIST_MEANING = {"lists.repeats", "lists.goal"}  # nDCG under other values of these is another figure


@dataclass(frozen=True)
class Comparison:
    """All that is needed of a live run, so that it is read once."""

    record: RunRecord
    reading: Reading
    ratings: Spread
    agreement: Agreement
    kept: list[tuple[str, Extent]]  # the live run first


class Gate:
    """Judges a job against the run that was live when it began: its input first, and then its quality."""

    data: SparkDataset
    reading: Reading
    judged: Metrics | None

    def __init__(self, job: Job) -> None:
        self.job, self.limits = job, job.settings.gate
        self.live = job.live_at_start
        self.theirs: Comparison | None = None

    @property
    def applies(self) -> bool:
        request = self.job.request
        return not request.force and (self.live is not None or request.makes_lists)

    def check_input(self, data: SparkDataset) -> None:
        record = self.job.record
        self.data, self.reading = data, _reading(data.stats, record)
        if not self.applies:
            return
        self.theirs = self._compare(self.live) if self.live else None
        reasons = self._breaks_with(self.theirs) if self.theirs else []
        self.stop_for(
            reasons + continuity.too_old(record.period, record.unchanged_since, datetime.now(UTC), self.limits)
        )

    def doubts(self) -> list[str]:
        """On the run's quality. After `check_input`: figures mean nothing side by side unless the inputs are alike."""
        self.judged = self.job.record.metrics
        return self._doubts_on(self.judged)

    def _doubts_on(self, ours: Metrics | None) -> list[str]:
        if not self.applies:
            return []
        assert ours is not None
        reasons, theirs = below_trivial(ours, self.limits), self.theirs
        if theirs and theirs.record.metrics:
            same_likes = continuity.same_likes(self.reading, theirs.reading, theirs.ratings)
            same_likes &= ours.split == theirs.record.metrics.split
            same_likes &= not LIST_MEANING & self._newly_set(theirs.record)
            reasons += below_live(ours, theirs.record.metrics, self.limits, same_likes=same_likes)
        return reasons

    @property
    def had_larger_trial(self) -> bool:
        """Whether this run's figures are from a sample, and the live run's from at least twice as many ratings."""
        ours, theirs = self.job.record, self.theirs and self.theirs.record
        if not (theirs and theirs.metrics and ours.metrics and ours.metrics.share < 1):
            return False
        return theirs.metrics.share * theirs.ratings >= 2 * ours.metrics.share * ours.ratings

    def check_again_if_replaced(self, current: Live | None) -> None:
        """Just before publishing, in case another run has become live meanwhile."""
        if (current and current.run) != (self.live and self.live.run):
            self.live = current
            self.check_input(self.data)
            self.stop_for(self._doubts_on(self.judged))

    def _breaks_with(self, theirs: Comparison) -> list[str]:
        extent, before = Extent.of(self.job.record), Extent.of(theirs.record)
        changes = continuity.changed_reading(
            self.reading, theirs.reading, theirs.ratings, before.shape.ratings, self._newly_set(theirs.record)
        )
        self._note(changes, theirs)
        reasons = [change.text for change in changes] if any(change.stops for change in changes) else []
        if self.reading.kind == theirs.reading.kind:
            reasons += continuity.moved_back(extent.period, before.period)
            reasons += continuity.shrunk(extent, theirs.kept, self.limits)
            reasons += continuity.disagrees(theirs.agreement, extent.aged_out(before), self.reading, self.limits)
        return reasons

    def _compare(self, live: Live) -> Comparison:
        try:
            return self._read(live)
        except SparkcfError as error:
            current = reader.live(self.job.store)
            if current is None or current.run == live.run:
                reason = f"it cannot read the live run, {live.run.run_id}, to compare with. {error}"
                raise GateError(f"The gate stopped run {self.job.run.run_id}: {reason} --force overrides it.") from None
            self.live = current  # it was replaced and pruned meanwhile
            return self._compare(current)

    def _read(self, live: Live) -> Comparison:
        stored, users = models.load(self.job.store, live.run)
        catalogue, stats = stored.saved.catalogue, stored.saved.models.ranker.stats
        sample = survey.sample(users, stats)
        if sample is None:
            raise SparkcfError("Its histories are gone.")
        kept = [stored.record, *(reader.load_record(self.job.store, run) for run in live.kept[1:])]
        return Comparison(
            stored.record,
            _reading(stats, stored.record),
            Spread.of(sample.values),
            agreement.compare(sample, catalogue.ids, stats, self.data, self.data.catalogue.ids),
            [(record.run_id, Extent.of(record)) for record in kept if record],
        )

    def _newly_set(self, theirs: RunRecord) -> set[str]:
        before = dict(flatten(theirs.settings))
        return {key for key, value in flatten(self.job.record.settings) if value != before.get(key)}

    def _note(self, changes: list[continuity.Change], theirs: Comparison) -> None:
        record, notes = self.job.record, [change.text for change in changes]
        if not continuity.same_likes(self.reading, theirs.reading, theirs.ratings):
            notes.append("a like means something else, so nDCG is not compared with the live run's")
        same = record.fingerprint == theirs.record.fingerprint
        record.unchanged_since = (theirs.record.unchanged_since or theirs.record.read_at) if same else None
        record.changes, record.agreement = notes, asdict(theirs.agreement)
        if notes:
            log.warning("The input is read differently: %s.", "; ".join(notes))
        if record.unchanged_since:
            log.warning("The input is unchanged since %s.", stamp(record.unchanged_since))

    def stop_for(self, reasons: list[str]) -> None:
        if reasons:
            stays = f"Run {self.live.run.run_id} stays live." if self.live else "Nothing was published."
            raise GateError(
                f"The gate stopped run {self.job.run.run_id}: {'; '.join(reasons)}. {stays} --force overrides it."
            )


def _reading(stats: Stats, record: RunRecord) -> Reading:
    return Reading.of(stats, record.reading.columns if record.reading else None)


def below_trivial(new: Metrics, gate: GateSettings) -> list[str]:
    """Lists need no such rule: popularity is among the choices of β and of `auto`, so none is clearly below it."""
    if new.error_ratio is not None and new.error_ratio - 1 > gate.standard_errors * new.error_ratio_se:
        return [f"held-out RMSE, {new.rmse:.4f}, is {new.error_ratio:.2f} times that of the global mean"]
    return []


def below_live(new: Metrics, live: Metrics, gate: GateSettings, *, same_likes: bool = True) -> list[str]:
    """Errors are compared as shares of the global mean's error, which holds across scales and days."""

    def beyond(loss: float, limit: float, *errors: float) -> bool:
        return loss > max(limit, gate.standard_errors * math.hypot(*errors))

    reasons = []
    if live.error_ratio is not None and new.error_ratio is None and new.ratings >= ENOUGH:
        reasons.append("every held-out rating is the same, which was not so for the live run")
    if live.error_ratio is not None and new.error_ratio is not None:
        limit = gate.max_error_rise * live.error_ratio
        if beyond(new.error_ratio - live.error_ratio, limit, new.error_ratio_se, live.error_ratio_se):
            reasons.append(
                f"held-out RMSE is {new.error_ratio:.3f} of the global mean's, and the live run's was "
                f"{live.error_ratio:.3f} (gate.max_error_rise)"
            )
    if same_likes and live.users >= ENOUGH and not new.users:
        reasons.append(f"no held-out rating is a like, where {live.users:,} users had one in the live run")
    if same_likes and live.ndcg is not None and new.ndcg is not None:
        limit = gate.max_list_drop * live.ndcg
        # Some weeks are harder to foresee than others, and then the best sellers' figure falls too.
        allowance = (
            min(1.0, new.popular_ndcg / live.popular_ndcg)
            if new.split == "time" and new.popular_ndcg and live.popular_ndcg
            else 1.0
        )
        if beyond(live.ndcg * allowance - new.ndcg, limit * allowance, new.ndcg_se, live.ndcg_se):
            reasons.append(
                f"held-out nDCG@10 is {new.ndcg:.4f}, and the live run's was {live.ndcg:.4f} (gate.max_list_drop)"
            )
    return reasons
