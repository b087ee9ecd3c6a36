"""From ratings to finished models: try each candidate on one held-out split, and refit the best on everything."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from numpy import ndarray

from sparkcf.config import Settings
from sparkcf.data.dataset import Dataset
from sparkcf.errors import SparkcfError
from sparkcf.models.base import Model, Trainable, Tuned
from sparkcf.models.popular import Popular
from sparkcf.models.registry import AUTO, MODELS, settings_of
from sparkcf.tuning.validation import Quality, Validation, judge_lists, with_errors

log = logging.getLogger("sparkcf")

# `svd` is `projection` with another centring, and the neighbour models cost users² for errors above `ppca`'s.
CANDIDATES = ("ease", "ppca", "projection", "popular")  # in this order they win ties
ORDERED_CANDIDATES = ("blend", "ease", "trending", "ppca", "projection")  # where there are times or an order
ENOUGH_FOR_BLEND = 1_000  # returning users, from which `auto` does not try ease, which is one of blend's signals
WIDE, HEAT_RANK = 6_000, 12  # past so many items, `projection` first runs a heat at this rank
HOPELESS_RMSE, HOPELESS_NDCG = 1.02, 0.9  # times the best so far: past both, it goes no further


@dataclass(frozen=True)
class Candidate:
    """A model as it came out of its trial."""

    tuned: Tuned
    quality: Quality
    seconds: float

    @property
    def model(self) -> Any:
        return self.tuned.model

    def refit(self, data: Dataset) -> Model:
        log.info("Fitting %s to all ratings", self.model.name)
        fitted: Model = self.model.fit(data, self.tuned.parameters, self.tuned.start or self.model)
        return replace(fitted, beta=self.model.beta)

    def summary(self) -> dict[str, Any]:
        quality, predicts = self.quality, self.model.predicts
        return {
            "model": self.model.name,
            "rmse": quality.rmse if predicts else None,
            "mae": quality.mae if predicts else None,
            "ndcg": quality.ndcg,
            "seconds": round(self.seconds, 1),
            "chosen": self.model.chosen,
        }


@dataclass(frozen=True)
class Models:
    """What a run keeps: a model for lists and, where there is one, a model for predictions. Often they are one."""

    ranker: Model
    predictor: Model | None

    @property
    def factored(self) -> Model:
        """The one whose factors go into the `users` and `items` tables."""
        return self.ranker if self.ranker.embeds or self.predictor is None else self.predictor

    @property
    def chosen(self) -> dict[str, Any]:
        return self.ranker.chosen | (self.predictor.chosen if self.predictor else {})

    def require_predictor(self) -> Model:
        if self.predictor is not None:
            return self.predictor
        stats = self.ranker.stats
        remedy = "Train with" if stats.kind == "ratings" else f"Its input was {stats.kind}: train on ratings with"
        raise SparkcfError(
            f"The live model, {self.ranker.name}, ranks items but predicts no ratings. {remedy} --model ppca or "
            "--model auto, or use recommend."
        )


@dataclass(frozen=True)
class Earlier:
    """What an earlier run kept."""

    models: Models
    places: ndarray  # of each of today's items among its own, or -1


@dataclass(frozen=True)
class Selection:
    trials: list[Candidate]

    @property
    def ranker(self) -> Candidate:
        """A window holds few users, so another model must pass `blend` there by more than its standard error."""

        def merit(trial: Candidate) -> float:
            return round((trial.quality.ndcg or 0) + trial.quality.ndcg_se * trial.model.makes_lists, 9)

        return max(self.trials, key=merit)

    @property
    def predictor(self) -> Candidate | None:
        predictors = [trial for trial in self.trials if trial.model.predicts]
        return min(predictors, key=lambda trial: trial.quality.rmse or 0, default=None)

    @property
    def quality(self) -> Quality:
        """Of the lists that the ranker makes, and of the predictions that the predictor makes."""
        lists = self.ranker.quality
        return replace(
            (self.predictor or self.ranker).quality, **{name: getattr(lists, name) for name in Quality.LISTS}
        )

    def refit(self, data: Dataset) -> Models:
        ranker = self.ranker.refit(data)
        if self.predictor is self.ranker:
            return Models(ranker, ranker)
        return Models(ranker, self.predictor.refit(data) if self.predictor else None)


def candidates(data: Dataset, name: str, settings: Settings, ahead: bool = True) -> list[type[Trainable]]:
    """The models to try for `name`. One that was asked for and cannot be fitted is refused before any work."""
    if name != AUTO:
        check_fits(MODELS[name], data, settings)
        return [MODELS[name]]
    kept = []
    for model in (MODELS[name] for name in (ORDERED_CANDIDATES if data.order and ahead else CANDIDATES)):
        if model.predicts and data.kind != "ratings":
            continue
        model.check(data.shape, settings_of(model, settings))
        # Without ppca, `auto` would quietly lose its predictions; without ease, its lists. Neither is optional.
        if model.name != "projection":
            check_fits(model, data, settings)
        elif not model.footprint(data.shape, settings_of(model, settings), data.memory).within(data.memory):
            log.info("Leaving out %s, which would not fit in memory", model.name)
            continue
        kept.append(model)
    return kept


def check_fits(model: type[Trainable], data: Dataset, settings: Settings) -> None:
    if model.predicts and data.kind != "ratings":
        raise SparkcfError(
            f"The model {model.name} needs ratings, and this input holds {data.kind}. Use --model auto or --model "
            "ease" + (", or set input.kind=ratings if these numbers are ratings." if data.kind == "counts" else ".")
        )
    model.check(data.shape, settings_of(model, settings))
    what = f"Fitting {model.name} to {data.shape.items:,} items"
    model.footprint(data.shape, settings_of(model, settings), data.memory).require(data.memory, what, model.smaller)


def select(
    data: Dataset,
    models: list[type[Trainable]],
    settings: Settings,
    each: bool = False,
    ahead: bool = True,
    earlier: Earlier | None = None,
    whole: bool = False,
) -> Selection:
    """Try the models on shared splits: lists on the future where there is one, and ratings on a hash of the pairs.

    Only with `each` are all of them judged on all that they can do. Otherwise what could not win is skipped.
    Without `ahead`, lists too are judged on the hash. With `earlier`, only its models are tried, each in its role.
    A race between models, and one that `tunes_on_sample`, take a sample of a large input's users, unless `whole`.
    """
    racing, kept = len(models) > 1 and not each, dict[str, Any]()
    if earlier:
        kept = {own.name: own for own in (earlier.models.ranker, earlier.models.predictor) if own}
        models, settings = [MODELS[name] for name in kept], with_choices(settings, earlier.models)
    names, trials = [model.name for model in models], list[Candidate]()
    with ExitStack() as cached:

        @cache
        def hashed(on_sample: bool) -> Validation:
            cached.callback((split := Validation.on_sample(data) if on_sample else Validation.of(data)).release)
            return split

        def tried(model: type[Trainable], own: Any) -> Candidate:
            began, on_sample = time.monotonic(), not whole and (model.tunes_on_sample or racing)
            split, quality = hashed(on_sample) if model.predicts or not future else future, Quality()
            tuned = kept[model.name].resume(split, own, earlier.places) if earlier else model.tune(split, own)
            if earlier and model.name != earlier.models.ranker.name:
                judged = tuned.model
            elif not future or split is future:
                judged, quality = judge_lists(split, tuned.model)
            elif each or "blend" not in names:  # what it has seen of the future must play no part
                judged, quality = judge_lists(future, model.tune(future, tuned.parameters).model)
            else:
                judged = tuned.model
            if data.kind == "ratings" and (split is not future or not any(other.predicts for other in models)):
                rated = hashed(on_sample)
                quality = with_errors(quality, rated, Popular.fit(rated.past, None) if split is future else tuned.model)
            tuned = replace(tuned, model=replace(tuned.model, beta=judged.beta))
            return Candidate(tuned, replace(quality, share=split.share), time.monotonic() - began)

        if (future := Validation.ahead(data) if ahead else None) is not None:
            cached.callback(future.release)
        if future and not each and "blend" in names and future.returning_users >= ENOUGH_FOR_BLEND:
            models = [model for model in models if model.name != "ease"]
        for model in models:
            log.info("Trying %s on held-out %s", model.name, "ratings" if data.kind == "ratings" else "events")
            own = settings_of(model, settings)
            heat = _heat(model, own, data) if racing else None
            first = tried(model, heat) if heat else None
            trials.append(first if first and _is_hopeless(first, Selection(trials)) else tried(model, own))
    return Selection(trials)


def _heat(model: type[Trainable], settings: Any, data: Dataset) -> Any:
    """Settings for a cheap first try, if the model's own search would be dear."""
    searches = model.name == "projection" and not (settings.rank or settings.theta)
    dear = searches and data.stats.items > WIDE and data.stats.users > HEAT_RANK
    return settings.model_copy(update={"rank": HEAT_RANK}) if dear else None


def _is_hopeless(heat: Candidate, others: Selection) -> bool:
    if others.predictor is None:
        return False
    own, best = heat.quality, others.quality
    behind = bool(own.rmse and best.rmse and own.rmse > HOPELESS_RMSE * best.rmse)
    return behind and (own.ndcg is None or own.ndcg < HOPELESS_NDCG * (best.ndcg or 0))


def with_choices(settings: Settings, models: Models) -> Settings:
    """With what was chosen for these models filled in. A rank that θ sets is found anew."""
    found_anew = "projection.rank" if settings.projection.theta else None
    return settings.updated({key: value for key, value in models.chosen.items() if value and key != found_anew})


def train(data: Dataset, name: str, settings: Settings) -> Models:
    return select(data, candidates(data, name, settings), settings).refit(data)
