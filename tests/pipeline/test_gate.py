import numpy as np
import pytest

from sparkcf.config import GateSettings
from sparkcf.models import selection
from sparkcf.models.validation import Quality
from sparkcf.pipeline import gate
from tests.support import local, planted, settings

LIMITS = GateSettings()


def quality(matrix, name, seed=0):
    data, values = local(matrix), settings(seed=seed)
    return selection.select(data, selection.candidates(data, name, values), values).quality


@pytest.mark.parametrize("name", ["auto", "projection", "ease"])
def test_shuffled_ratings_trip_it_although_they_still_rank_well(name):
    matrix = planted(users=600)
    matrix += np.random.default_rng(1).normal(0, 1, 60)  # items differ in quality, as real ones do
    shuffled = matrix.copy()
    shuffled[~np.isnan(matrix)] = np.random.default_rng(0).permutation(matrix[~np.isnan(matrix)])
    assert any("RMSE" in reason for reason in gate.below_live(quality(shuffled, name), quality(matrix, name), LIMITS))


def test_noise_does_not_trip_it():
    days = [quality(planted(day), "auto", day) for day in range(6)]
    for new in days:
        assert gate.below_trivial(new, LIMITS) == []
        assert [reason for live in days for reason in gate.below_live(new, live, LIMITS)] == []


def test_each_rule_needs_both_its_threshold_and_significance():
    live = Quality(error_ratio=0.8, error_ratio_se=0.002, ndcg=0.3, ndcg_se=0.004)

    def reasons(**figures):
        return " ".join(gate.below_live(Quality(**figures), live, LIMITS))

    assert "gate.max_error_rise" in reasons(error_ratio=0.85)
    assert "gate.max_list_drop" in reasons(ndcg=0.2)
    assert (
        reasons(error_ratio=0.83, ndcg=0.25)
        == reasons(error_ratio=0.9, error_ratio_se=0.05, ndcg=0.1, ndcg_se=0.1)
        == ""
    )
    assert "every held-out rating is the same" in reasons(ratings=100)
    assert "no held-out rating is a like" in gate.below_live(Quality(), Quality(users=500, ndcg=0.3), LIMITS)[0]
    assert "1.20 times that of the global mean" in gate.below_trivial(Quality(rmse=2, error_ratio=1.2), LIMITS)[0]


def test_a_shrunken_input_or_one_that_lost_its_ratings_trips_it():
    live = {"kind": "ratings", "ratings": 1000, "users": 100, "items": 50}
    assert gate.changed_input(live | {"ratings": 800}, live, LIMITS) == []
    assert "100 ratings, and the live run had 1,000" in gate.changed_input(live | {"ratings": 100}, live, LIMITS)[0]
    assert "holds events" in gate.changed_input(live | {"kind": "events"}, live, LIMITS)[0]
