import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from sparkcf.models.blend import ranker
from sparkcf.models.blend.ranker import Examples
from tests.models.blend.oracles import network, ranked


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.7]))
def test_the_gradient_matches_finite_differences(seed, l2):
    rng = np.random.default_rng(seed)
    parameters = [rng.normal(size=(4, 5)), rng.normal(size=5), np.append(1, rng.normal(size=4))]
    features, offsets, targets = rng.normal(size=(3, 6, 4)), rng.normal(size=(3, 6)), rng.random((3, 6)).round()
    offsets[0, -2:], targets[0, -2:] = -1e9, 0  # a short list

    def loss():
        fit = -(targets * log_softmax(network(features, *parameters) + offsets, axis=1)).sum()
        return fit + l2 * ((parameters[0] ** 2).sum() + (parameters[2][1:] ** 2).sum())

    for part, slopes in zip(parameters, ranker.loss_gradient(parameters, features, offsets, targets, l2), strict=True):
        for place in np.ndindex(part.shape):
            part[place] += 1e-6
            above = loss()
            part[place] -= 2e-6
            below = loss()
            part[place] += 1e-6
            assert abs((above - below) / 2e-6 - slopes[place]) < 1e-5


def bent(seed, lists=600):
    """The wanted candidate is the one whose first feature is nearest to 50, which no linear score can find."""
    features = np.random.default_rng(seed).normal([50, 0, 7], [10, 1, 0], (lists, 8, 3)).astype(np.float32)
    distances = np.abs(features[:, :, 0] - 50)
    wanted = distances == distances.min(1, keepdims=True)
    return Examples(np.arange(lists), features, np.ones_like(wanted), wanted)


def test_it_learns_what_is_not_linear_and_ignores_what_never_varied():
    fitted, unseen = ranker.fit(bent(0), np.zeros(3), 0), bent(1)
    scores = ranked(fitted, unseen.features)
    assert np.mean(scores.argmax(1) == unseen.wanted.argmax(1)) > 0.75
    np.testing.assert_allclose(ranked(fitted, unseen.features + np.array([0, 0, 100])), scores, atol=1e-3)


def test_with_no_examples_it_is_the_prior():
    prior, some = np.array([0.5, -1, 0]), bent(0, 4)
    fitted = ranker.fit(Examples(*(column[:0] for column in some)), prior, 0)
    np.testing.assert_allclose(ranked(fitted, some.features), some.features @ prior, rtol=1e-5)
