"""Awkward batches, and every formula's row scores from a kernel of the test's choice."""

import contextlib
import sys
from unittest import mock

import numpy as np
from helpers import BACKEND, compiled, to_numpy

from keras_topk._adapters.gather import gather
from keras_topk._backend.kernels import Portable
from keras_topk._scoring import formulas
from keras_topk._scoring.scorer import Scorer

# Between them, these reach every branch of every primitive.
RANKINGS = {
    "top_5": Scorer.of(formulas.top_k, {"k": 5, "ties": "average"}),
    "top_5_first": Scorer.of(formulas.top_k, {"k": 5, "ties": "first"}),
    "top_1_ignoring": Scorer.of(formulas.top_k, {"k": 1, "ties": "pessimistic"}, ignore_class=1),
    "soft_top_2": Scorer.of(formulas.soft_top_k, {"k": 2, "ties": "average"}),
    "soft_top_2_first": Scorer.of(formulas.soft_top_k, {"k": 2, "ties": "first"}),
    "soft_top_9": Scorer.of(formulas.soft_top_k, {"k": 9, "ties": "average"}),
    "share_3": Scorer.of(formulas.label_share, {"k": 3}),
    "share_9": Scorer.of(formulas.label_share, {"k": 9}),
    "recall_5": Scorer.of(formulas.recall, {"k": 5}),
    "ndcg_5": Scorer.of(formulas.ndcg, {"k": 5}),
    "class_count": Scorer.of(lambda label, _: formulas.Score(label.class_count()), {}),
    "label_margin": Scorer.of(formulas.label_margin, {}),
}
DISTRIBUTIONS = {
    formula.__name__ + "_of_logits" * from_logits: Scorer.of(formula, {"from_logits": from_logits})
    for formula in (
        formulas.agreement_error,
        formulas.cross_entropy,
        formulas.brier,
        formulas.overconfidence,
        formulas.jensen_shannon,
        formulas.overlap,
    )
    for from_logits in (False, True)
}
SCORERS = RANKINGS | DISTRIBUTIONS


def make_batch(rng, name, rows, classes, plateau=True):
    """Votes and scores with ties among the best, spread over the row, its last column included."""
    scores = rng.normal(size=(rows, classes)).astype("float32")
    votes = np.zeros_like(scores)
    best = [-np.inf, -2, 7, 7, 8, 8] + [np.inf] * (name in RANKINGS)
    for row in range(rows):
        contenders = rng.choice(classes - 1, min(8, classes - 1), replace=False)
        contenders = np.append(contenders, classes - 1)
        scores[row, contenders] = rng.choice(best, len(contenders))
        voted = rng.permutation(contenders)[: rng.integers(1, 9)]
        votes[row, voted] = rng.integers(1, 3, len(voted))
    scores[0], votes[0] = np.linspace(0, 9, classes), np.arange(classes) == classes - 1
    if plateau:
        scores[4], scores[5], scores[6] = 0, -np.inf, scores[6].round()
        votes[7:9] += 1
    if name in DISTRIBUTIONS and not name.endswith("logits"):
        scores = np.exp(scores)
    scores[1, -1] = scores[2, 0] = np.nan
    scores[3, classes // 2] = np.nan if name in RANKINGS else -1
    votes[-1, -1], votes[-2, 0], votes[-3] = np.nan, -1, 0
    return votes, scores


def label_forms(votes):
    return votes, np.nan_to_num(votes).argmax(1).astype("int32")


@contextlib.contextmanager
def using(kernel):
    importers = [
        module
        for name, module in list(sys.modules.items())
        if name.startswith("keras_topk.") and hasattr(module, "kernel_for")
    ]
    with contextlib.ExitStack() as stack:
        for module in importers:
            stack.enter_context(mock.patch.object(module, "kernel_for", lambda x: kernel))
        yield


def scores_from(kernel, name, labels, scores, xla=BACKEND == "jax"):
    """Runs outside the library's caches, which would keep the first kernel that they met."""
    scorer = SCORERS[name]

    def step(labels, scores):
        return scorer.score_or_nan(scorer.layout.flatten(gather(scorer.layout, labels, scores)))

    with using(kernel):
        return to_numpy((compiled(step) if xla else step)(labels, scores))[:, 0]


def assert_equals_portable(result, name, labels, scores):
    expected = scores_from(Portable(), name, labels, scores)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(result, expected, rtol=3e-6, atol=3e-6)
