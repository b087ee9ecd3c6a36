import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkcf.data.memory import Memory
from sparkcf.errors import SparkcfError
from sparkcf.models.projection import spectrum, subspace
from sparkcf.models.projection.filled import Votes
from sparkcf.models.projection.model import Projection
from sparkcf.models.svd import Svd
from sparkcf.ranking import lists
from sparkcf.ranking.predictions import predict
from sparkcf.tuning.validation import Validation
from tests import oracles
from tests.support import block_of, local, own, planted, predict_all, random_ratings

FILLS = ["user_mean", "item_mean", "distribution"]
FORMS = [("items", "centred"), ("items", "plain"), ("users", "centred")]
SOLVERS = ["covariance", "passes", "one task"]
seeds = st.integers(0, 10_000)


def use(solver, patch):
    patch.setattr(spectrum, "uses_gram", lambda *_: solver == "covariance")
    patch.setattr(spectrum, "ONE_TASK", 10**9 if solver == "one task" else 0)


def filled(matrix, how, training=None):
    if how != "distribution":
        return oracles.fill(matrix, how, training)
    return np.vstack(list(Votes.of(how, np.zeros(matrix.shape[1]), 0)(block_of(matrix)).dense()))


def expected(matrix, fill, centre, estimate, asking=None, **size):
    asking = matrix if asking is None else asking
    projection = oracles.pcf_matrix(filled(matrix, fill), centre, **size)
    return oracles.clip(oracles.pcf_predict(asking, filled(asking, fill, matrix), projection, estimate), matrix)


def fit(matrix, pieces=1, **values):
    return Projection.fit(local(matrix, pieces), own(Projection, **values))


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize(("centre", "estimate"), FORMS)
@pytest.mark.parametrize("solver", SOLVERS)
@given(seed=seeds, rank=st.integers(1, 9), pieces=st.sampled_from([1, 2, 7]))
def test_matches_the_dense_oracle_for_old_and_new_users(fill, centre, estimate, solver, seed, rank, pieces):
    matrix, newcomers = random_ratings(seed, 30, 23), random_ratings(seed + 1, 4, 23)
    with pytest.MonkeyPatch.context() as patch:
        use(solver, patch)
        model = fit(matrix, pieces, fill=fill, centre=centre, estimate=estimate, rank=rank)
    for asking in (matrix, newcomers):
        np.testing.assert_allclose(
            predict_all(model, asking), expected(matrix, fill, centre, estimate, asking, rank=rank), atol=1e-6
        )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("theta", [0.05, 0.6, 0.95, 1])
def test_theta_keeps_the_fewest_components_that_pass_it(theta, solver, monkeypatch):
    use(solver, monkeypatch)
    matrix = random_ratings(3, 50, 90, 0.3)
    model = fit(matrix, theta=theta)
    np.testing.assert_allclose(
        model.components @ model.components.T,
        oracles.pcf_matrix(filled(matrix, "user_mean"), "items", theta=theta),
        atol=1e-6,
    )


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize(("copies", "rank"), [(2, 4), (3, 6), (8, 7), (8, 40), (20, 19), (0, 3)])
def test_repeated_and_zero_eigenvalues_are_all_found(solver, copies, rank, monkeypatch):
    matrix = np.kron(np.where(np.eye(copies), 1, np.nan), random_ratings(2, 4, 30)) if copies else np.full((9, 30), 3.0)
    wanted = fit(matrix, rank=rank).spectrum
    use(solver, monkeypatch)
    np.testing.assert_allclose(fit(matrix, rank=rank).spectrum, wanted, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_sparse_blocks_and_lanczos_restarts_match_the_oracle(solver, monkeypatch):
    use(solver, monkeypatch)
    matrix = random_ratings(1, 500, 400, 0.02)
    np.testing.assert_allclose(
        predict_all(fit(matrix, 3, rank=4), matrix),
        expected(matrix, "user_mean", "items", "centred", rank=4),
        atol=1e-6,
    )


def test_a_theta_that_would_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(spectrum, "uses_gram", lambda *_: False)
    data = local(random_ratings(3, 90, 90, 0.3), memory=Memory(0, 0, 0))
    with pytest.raises(SparkcfError, match=r"projection\.theta=0\.99 takes"):
        Projection.fit(data, own(Projection, theta=0.99))


@given(seed=seeds)
def test_draws_come_from_the_users_own_ratings_and_depend_on_nothing_else(seed):
    matrix = random_ratings(seed)
    rows = filled(matrix, "distribution")
    np.testing.assert_array_equal(rows[~np.isnan(matrix)], matrix[~np.isnan(matrix)])
    assert all(set(row) <= set(rated) for row, rated in zip(rows, matrix, strict=True))
    np.testing.assert_array_equal(filled(matrix[::-1][:5], "distribution"), rows[::-1][:5])


def test_the_rank_is_the_one_with_the_lowest_held_out_error():
    trial = Validation.of(local(planted()))
    tuned, (held,) = Projection.tune(trial, own(Projection)), trial.held_out.blocks
    for rank in (1, 3, 10):
        found = predict(
            Projection.fit(trial.past, own(Projection, rank=rank)), held.request, held.ratings.rows, held.ratings.items
        )
        assert tuned.curve[rank - 1, 1] == pytest.approx(np.sqrt(np.mean((found.values - held.ratings.values) ** 2)))
    model = tuned.model
    assert model.rank == tuned.parameters.rank == tuned.curve[:, 1].argmin() + 1
    assert 2 <= model.rank <= 4  # three groups, and perhaps the users' levels


@pytest.mark.parametrize("fill", ["item_mean", "user_mean"])
@given(seed=seeds, rank=st.integers(1, 8))
def test_svd_is_equation_3(fill, seed, rank):
    matrix = random_ratings(seed)
    model = Svd.fit(local(matrix, 2), own(Svd, rank=rank, fill=fill))
    np.testing.assert_allclose(
        predict_all(model, matrix), oracles.clip(oracles.densify(matrix, fill, rank), matrix), atol=1e-6
    )


@pytest.mark.parametrize(("worth", "tried"), [(0.0005, 4), (0.9, 2)])
def test_the_search_for_a_rank_widens_only_while_that_pays(monkeypatch, worth, tried):
    monkeypatch.setattr(subspace, "FIRST_SEARCH", 2)
    monkeypatch.setattr(subspace, "WORTH_DOUBLING", worth)
    assert len(Projection.tune(Validation.of(local(planted())), own(Projection)).curve) == tried


def test_similar_items_are_the_nearest_of_the_most_rated_that_are_allowed(monkeypatch):
    monkeypatch.setattr(lists, "SIMILAR_AMONG", 20)
    model, allowed = Projection.fit(local(planted()), own(Projection, rank=5)), np.arange(60) % 4 > 0
    among = [item for item in np.argsort(-model.stats.counts, kind="stable") if allowed[item]][:20]
    vectors = model.item_directions() / np.linalg.norm(model.item_directions(), axis=1, keepdims=True)
    for item, found in enumerate(lists.similar(model, slice(10, 60), 3, allowed).items, 10):
        assert found.tolist() == sorted(set(among) - {item}, key=lambda other: -vectors[item] @ vectors[other])[:3]
