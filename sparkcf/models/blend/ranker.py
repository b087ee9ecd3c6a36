"""The ranker: a linear term and one hidden layer, fitted to lists of candidates by softmax cross-entropy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from sparkcf.data.storable import storable, stored

HIDDEN = 31
L2 = 5.0
BATCH, EPOCHS, STEPS = 32, 12, (300, 1_500)  # lists in a step; passes over them; and the fewest and most steps
RATE = 0.01
SAMPLE = 2_000  # lists from which the features are standardised
LEAST_SPREAD = 0.05  # of a feature, so that one that hardly varied in the backtest is not blown up


class Examples(NamedTuple):
    """Lists of candidates, each of which holds something that its user went on to want."""

    keys: ndarray  # (lists,) of their users
    features: ndarray  # (lists, candidates, features) float32
    filled: ndarray  # (lists, candidates) whether there is a candidate in the place
    wanted: ndarray  # (lists, candidates)

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        """In the order of the users' keys, whatever order the parts came in."""
        order = np.argsort(np.concatenate([part.keys for part in parts]), kind="stable")
        return cls(*(np.concatenate(columns)[order] for columns in zip(*parts, strict=True)))


@storable("blend_ranker")
@dataclass(frozen=True)
class Ranker:
    """On features f, kept within what the backtest showed: u = f W + b, and the score is u₀ + max(u₁…, 0) · v."""

    low: ndarray = stored("low")  # (features,)
    high: ndarray = stored("high")
    weights: ndarray = stored("weights")  # (features, 1 + HIDDEN) W
    biases: ndarray = stored("biases")  # (1 + HIDDEN,) b
    outputs: ndarray = stored("outputs")  # (1 + HIDDEN,) v, after a 1 for the linear term


def loss_gradient(
    parameters: list[ndarray], features: ndarray, offsets: ndarray, targets: ndarray, l2: float
) -> list[ndarray]:
    """Of −Σ targets · log softmax(scores + offsets) over some lists, plus `l2` times the squared weights."""
    weights, biases, outputs = parameters
    flat = features.reshape(-1, features.shape[2])
    units = flat @ weights + biases
    active = units > 0
    active[:, 0] = True
    units *= active
    scores = (units @ outputs).reshape(offsets.shape) + offsets
    shares = np.exp(scores - scores.max(1, keepdims=True))
    slopes = (shares * (targets.sum(1, keepdims=True) / shares.sum(1, keepdims=True)) - targets).ravel()
    back = active * slopes[:, None]
    of_outputs = slopes @ units + 2 * l2 * outputs
    of_outputs[0] = 0
    return [(flat.T @ back) * outputs + 2 * l2 * weights, back.sum(0) * outputs, of_outputs]


def fit(examples: Examples, prior: ndarray, seed: int) -> Ranker:
    """Adam, from a seeded start. `prior` is a linear score that is added; with no examples it is all there is."""
    rng, (count, _, size) = np.random.default_rng(seed), examples.features.shape
    parameters = [rng.normal(0, 0.1, (size, 1 + HIDDEN)), np.zeros(1 + HIDDEN), rng.normal(0, 0.1, 1 + HIDDEN)]
    parameters = [(part * (count > 0)).astype(np.float32) for part in parameters]
    parameters[0][:, 0], parameters[2][0] = 0, 1
    centre, spread, low, high = np.zeros(size), np.ones(size), np.full(size, -np.inf), np.full(size, np.inf)
    if count:
        some = slice(None, None, count // SAMPLE + 1)
        seen = examples.features[some][examples.filled[some]].astype(float)
        centre, spread = seen.mean(0), np.maximum(seen.std(0), LEAST_SPREAD)
        # The prior's features may pass what was seen: a backtest need not have had every kind of candidate.
        low, high = np.where(prior, low, seen.min(0) - spread), np.where(prior, high, seen.max(0) + spread)
        parameters[0][np.ptp(seen, axis=0) == 0] = 0
        _descend(
            parameters, examples, prior.astype(np.float32), centre.astype(np.float32), spread.astype(np.float32), rng
        )
    weights = parameters[0] / spread[:, None]
    biases = parameters[1] - centre @ weights
    weights[:, 0] += prior
    return Ranker(*(part.astype(np.float32) for part in (low, high, weights, biases, parameters[2])))


def _descend(
    parameters: list[ndarray],
    examples: Examples,
    prior: ndarray,
    centre: ndarray,
    spread: ndarray,
    rng: np.random.Generator,
) -> None:
    count = len(examples.keys)
    offsets = np.where(examples.filled, examples.features @ prior, np.float32(-1e9))
    targets = (examples.wanted / examples.wanted.sum(1, keepdims=True)).astype(np.float32)
    steps = int(np.clip(EPOCHS * count // BATCH, *STEPS))
    order = np.concatenate([rng.permutation(count) for _ in range(steps * BATCH // count + 1)])
    means, squares = ([np.zeros_like(part) for part in parameters] for _ in range(2))
    for step in range(1, steps + 1):
        batch = order[(step - 1) * BATCH : step * BATCH]
        features = examples.features[batch]
        features -= centre
        features /= spread
        rate = RATE * min(step / 20, 1) * (1 - (step - 1) / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradient = loss_gradient(parameters, features, offsets[batch], targets[batch], L2 * BATCH / count)
        for part, slope, mean, square in zip(parameters, gradient, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            part -= rate * mean / (np.sqrt(square) + 1e-3)
