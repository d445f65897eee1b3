"""How often the guide's way to compare by cross-validation calls equal recipes different.

The recipes are nearest-mean classifiers on 20 of 40 features. Either the seed picks the features,
or each recipe has its own half, and the two halves are equally informative.
"""

import numpy as np
import pytest
from scipy.special import expit

import keras_topk as kt

FOLDS = 5
REPEATS = 5
TRIALS = 150


def out_of_fold(features, labels, folds):
    outputs = np.empty(len(labels))
    for fold in range(FOLDS):
        is_held_out = folds == fold
        no, yes = (features[~is_held_out & (labels == i)].mean(0) for i in (0, 1))
        outputs[is_held_out] = expit((features[is_held_out] - (no + yes) / 2) @ (yes - no))
    return outputs


def are_called_different(labels, models):
    metrics = [kt.TopKCategoricalAccuracy(1), kt.BrierScore()]
    lines = kt.compare(labels, models, metrics=metrics).to_dict()["results"]
    return [line["p_value"] < 0.05 for line in lines if line["model"] == "b"]


def false_verdicts(rng, rows, signal, seed_picks_features):
    """The rates by accuracy and by Brier score, for one cross-validation and for repeated ones."""
    once = []
    repeated = []
    for _ in range(TRIALS):
        labels = rng.integers(0, 2, rows)
        effects = np.tile(np.linspace(0, 2 * signal, 20), 2)
        features = rng.normal(size=(rows, 40)) + labels[:, None] * effects
        models = {}
        for repeat in range(REPEATS):
            folds = rng.permutation(rows) % FOLDS
            for name, half in [("a", np.arange(20)), ("b", np.arange(20, 40))]:
                columns = rng.permutation(40)[:20] if seed_picks_features else half
                models[name, repeat] = out_of_fold(features[:, columns], labels, folds)
        once.append(are_called_different(labels, {name: models[name, 0] for name in "ab"}))
        repeated.append(are_called_different(labels, models))
    rates = np.mean(once, 0), np.mean(repeated, 0)
    print(f"\n{rows} rows, {signal=}, {seed_picks_features=}: once {rates[0]}, repeated {rates[1]}")
    return rates


@pytest.mark.slow
def test_repeats_allow_for_the_luck_of_the_seed(rng):
    once, repeated = false_verdicts(rng, rows=1000, signal=0.3, seed_picks_features=True)
    assert (once > 0.2).all()
    assert (repeated <= 0.07).all()


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "signal", "most"), [(1000, 0.3, 0.08), (200, 0.1, 0.17)])
def test_repeats_share_the_luck_of_the_training_rows(rng, rows, signal, most):
    """With few rows and weak models, the guide warns that the rate is above 5%."""
    _, repeated = false_verdicts(rng, rows, signal, seed_picks_features=False)
    assert (repeated <= most).all()
