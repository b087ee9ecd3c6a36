"""Whether a run may start from the live run's choices and arrays, and what it notes for the next."""

import logging
from typing import Any

from sparkcf.errors import SparkcfError
from sparkcf.models.registry import MODELS
from sparkcf.pipeline.job import Job
from sparkcf.spark.dataset import SparkDataset
from sparkcf.store import reader
from sparkcf.store.record import Choice, RunRecord
from sparkcf.tuning.selection import Earlier, check_fits, with_choices

log = logging.getLogger("sparkcf")

CHOOSE_EVERY = 7  # runs
MOVED = 1.25  # the factor by which the events, the users or the items may have grown or shrunk since the choice
NO_BEARING = ("store", "gate", "spark", "serve", "tuning", "evaluate", "als")  # sections of the settings


def fresh_choice(job: Job, data: SparkDataset, forgotten: int) -> Choice:
    sizes = job.record.ratings, job.record.users, job.record.items
    now = data.timeline.now if data.timeline else None
    return Choice(reused=0, sizes=sizes, now=now, forgotten=forgotten)


def earlier_choice(job: Job, data: SparkDataset, fresh: Choice) -> tuple[Earlier, Choice] | None:
    """The live run's models, and the choice that this run then carries on; None where it must choose afresh."""
    live = job.live_at_start
    if live is None or job.request.force or not job.settings.tuning.reuse:
        return None
    try:
        theirs = reader.load_record(job.store, live.run)
        if theirs is None or theirs.choice is None:
            return None
        if reason := _why_afresh(job.record, theirs, fresh, theirs.choice, data):
            log.info("Choosing afresh, since %s", reason)
            return None
        saved = reader.load(job.store, live.run).saved
        for model in filter(None, (saved.models.ranker, saved.models.predictor)):
            check_fits(MODELS[model.name], data, with_choices(job.settings, saved.models))
    except SparkcfError:  # it has just been pruned, or this input cannot bear its rank
        return None
    stats, before = data.stats, saved.models.ranker.stats
    if (stats.order, stats.event_types) != (
        before.order,
        before.event_types,
    ) or saved.catalogue.ids.type != data.catalogue.ids.type:
        return None
    log.info("Starting from the choices of run %s", live.run.run_id)
    carried = theirs.choice.model_copy(update={"reused": theirs.choice.reused + 1})
    return Earlier(saved.models, saved.catalogue.positions(data.catalogue.ids)), carried


def _why_afresh(ours: RunRecord, theirs: RunRecord, now: Choice, then: Choice, data: SparkDataset) -> str | None:
    def asked(record: RunRecord) -> tuple[Any, ...]:
        settings = {name: value for name, value in record.settings.items() if name not in NO_BEARING}
        return record.model, settings, record.reading, record.catalogue is None

    grown = any(not old / MOVED <= new <= old * MOVED for new, old in zip(now.sizes, then.sizes, strict=True))
    later = data.timeline and then.now is not None and data.timeline.now - then.now > data.timeline.unit
    reasons = {
        f"the last choice is {CHOOSE_EVERY} runs old": then.reused + 1 >= CHOOSE_EVERY,
        "users have been forgotten": now.forgotten != then.forgotten,
        "the settings or the reading of the input have changed": asked(ours) != asked(theirs),
        "the data has moved": grown or later,
        "the live lists are only best sellers": theirs.ranker in ("popular", "trending"),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
