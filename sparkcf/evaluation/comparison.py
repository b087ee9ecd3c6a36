"""Fitting each model and baseline to the training events, and measuring it on the test users."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from sparkcf.config import Settings
from sparkcf.data.item_details import ItemDetails
from sparkcf.errors import SparkcfError
from sparkcf.evaluation import als, measures
from sparkcf.evaluation.cases import cases_of
from sparkcf.evaluation.examples import examples
from sparkcf.evaluation.frequent import Frequent
from sparkcf.models.base import Model
from sparkcf.models.projection.subspace import Subspace
from sparkcf.models.registry import AUTO
from sparkcf.spark import blocks
from sparkcf.spark.dataset import SparkDataset
from sparkcf.spark.scoring import Scoring
from sparkcf.tuning import selection

log = logging.getLogger("sparkcf")

BASELINES = (Frequent.name, als.EXPLICIT, als.IMPLICIT)
Row = dict[str, Any]


@dataclass
class Comparison:
    data: SparkDataset
    users: DataFrame  # `case_rows`
    settings: Settings
    ahead: bool  # whether the test events follow the training events
    edges: Sequence[float]  # of the test's windows
    details: ItemDetails | None
    wants_examples: bool
    examples: dict[str, Any] = field(default_factory=dict)  # from the first model

    def default_names(self) -> list[str]:
        names = [model.name for model in selection.candidates(self.data, AUTO, self.settings, self.ahead)]
        names += [Frequent.name] * (self.data.repeats != "exclude")
        return [*names, *[als.EXPLICIT] * (self.data.kind == "ratings"), als.IMPLICIT]

    def rows(self, names: list[str]) -> list[Row]:
        data, settings, ahead = self.data, self.settings, self.ahead
        wanted = {name: selection.candidates(data, name, settings, ahead) for name in names if name not in BASELINES}
        for name in names:
            als.check(name, data) if name in BASELINES else data.check_engine(name)
        if Frequent.name in names and data.repeats == "exclude":
            raise SparkcfError(f"The baseline {Frequent.name} lists the user's own items. Set lists.repeats=include.")

        # On the future, `train` skips trials that could not win, so `auto` cannot share those of the named models.
        shared = [model for name, models in wanted.items() if name != AUTO or not ahead for model in models]
        tried = selection.select(data, list(dict.fromkeys(shared)), settings, True, ahead).trials if shared else []
        trials = {trial.model.name: trial for trial in tried}
        done: list[tuple[selection.Candidate, Row]] = []

        def once(trial: selection.Candidate) -> Row:
            if not any(other is trial for other, _ in done):
                done.append((trial, self._refitted(trial)))
            return next(row for other, row in done if other is trial)

        def row(name: str) -> Row:
            if name != AUTO:
                return self._baseline(name) if name in BASELINES else once(trials[name])
            if ahead or any(trial.quality.share < 1 for trial in tried):  # a race is on one sample for all
                best = selection.select(data, wanted[name], settings, ahead=ahead)
            else:
                best = selection.Selection([trials[model.name] for model in wanted[name]])
            return _combined(once(best.ranker), once(best.predictor) if best.predictor else None)

        return [row(name) for name in names]

    def _refitted(self, trial: selection.Candidate) -> Row:
        began = time.monotonic()
        model = trial.refit(self.data)
        row = self._measured(model, self.users, trial.seconds + time.monotonic() - began)
        row["details"]["error_by_rank"] = trial.tuned.curve.tolist()
        if isinstance(basis := getattr(model, "svd", model), Subspace) and basis.trace:
            row["details"]["spectrum"] = (basis.spectrum / basis.trace).tolist()
        return row

    def _baseline(self, name: str) -> Row:
        if name == Frequent.name:
            return self._measured(Frequent(stats=self.data.stats), self.users, 0)
        log.info("Fitting Spark's %s", name)
        began = time.monotonic()
        with als.fitted(self.data, name, self.settings, self.ahead) as (model, factors):
            users = self.users.join(factors.withColumn("user", factors["user"].cast("string")), "user", "left")
            return self._measured(model, users, time.monotonic() - began)

    def _measured(self, model: Model, users: DataFrame, seconds: float) -> Row:
        log.info("Measuring %s", model.name)
        data, cases = self.data, cases_of(users, self.data.stats)
        cases = cases.flat_map(blocks.join_pieces) if model.needs_peers else cases
        scoring = Scoring(model, data.catalogue, lambda: blocks.peers_of(data.user_rows(), data.stats))
        figures = measures.measure(scoring, cases, self.settings.lists, self.edges)
        figures["details"]["error_by_rank"] = []
        if self.wants_examples and not self.examples:
            self.examples = examples(scoring, cases, self.settings.lists, self.details)
        return {"model": model.name} | figures | {"fit_seconds": round(seconds, 1), "chosen": model.chosen}


def _combined(ranker: Row, predictor: Row | None) -> Row:
    """`auto`'s row: the ranker's list figures over the predictor's row."""
    chosen = {"ranker": ranker["model"], "predictor": predictor and predictor["model"]}
    predictor = predictor or ranker
    known = predictor["known"] | {name: ranker["known"][name] for name in measures.LIST_FIGURES}
    details = predictor["details"] | {name: ranker["details"][name] for name in measures.LIST_DETAILS}
    own = {"model": AUTO, "known": known, "details": details, "chosen": chosen, "fit_seconds": None}
    return predictor | {name: ranker[name] for name in measures.LIST_FIGURES} | own
