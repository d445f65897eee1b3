"""Every class in `keras.metrics`, through `compare`, on four kinds of data.

Each value is worked out here with NumPy, SciPy or scikit-learn, and never with Keras.
"""

import keras
import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sklearn

import keras_topk as kt

pytestmark = [pytest.mark.any_backend, pytest.mark.floor]

ROWS = 60
CLASSES = [name for name, value in vars(keras.metrics).items() if isinstance(value, type)]


class Data:
    """What is passed to `compare`, and the same as matrices of shares and probabilities."""

    def __init__(self, kind):
        rng = np.random.default_rng(0)
        self.kind = kind
        self.weights = rng.uniform(0.2, 0.9, ROWS)
        # Probabilities lie midway between the 200 thresholds of AUC and its like.
        steps = rng.integers(2, 60, (ROWS, 3))
        if kind in ("hard", "votes"):
            steps[:, 0] = 197 - steps[:, 1] - steps[:, 2]
            self.p = rng.permuted((steps + 2 / 3) / 199, axis=1)
            self.logits = np.log(self.p) + 2
            self.y_true = rng.multinomial(1 if kind == "hard" else 5, self.p)
            self.y = self.y_true / self.y_true.sum(1, keepdims=True)
            if kind == "hard":
                self.y_true = self.y_true.argmax(1)
        else:
            self.p = (rng.integers(2, 197, (ROWS, 1 if kind == "binary" else 3)) + 0.5) / 199
            self.p[self.p == 0.5] = 100.5 / 199
            self.logits = special.logit(self.p)
            self.y = (rng.random(self.p.shape) < self.p).astype(float)
            self.y_true = self.y.astype(int)
            if kind == "binary":
                self.y_true = self.y_true[:, 0]
                self.logits = self.logits[:, 0]

    def as_classes(self, matrix):
        return np.hstack([1 - matrix, matrix]) if self.kind == "binary" else matrix

    @property
    def classes(self):
        """The arguments of a scikit-learn metric that reads true and predicted classes."""
        return {
            "y_true": self.as_classes(self.y).argmax(1),
            "y_pred": self.as_classes(self.p).argmax(1),
            "sample_weight": self.weights,
        }

    @property
    def outputs(self):
        """The same for one that reads each output as a yes or a no."""
        weights = self.weights.repeat(self.y.shape[1])
        return {"y_true": self.y.ravel(), "y_pred": self.p.ravel() > 0.5, "sample_weight": weights}

    @property
    def curve(self):
        arguments = self.outputs
        del arguments["y_pred"]
        return arguments | {"y_score": self.p.ravel()}

    def mean(self, values):
        return np.average(values.reshape(ROWS, -1).mean(1), weights=self.weights)


def accuracy(d):
    return sklearn.accuracy_score(**d.classes)


def top_2(d):
    best = np.argsort(-d.as_classes(d.p), axis=1)[:, :2]
    return d.mean((best == d.classes["y_true"][:, None]).any(1))


def cross_entropy(d):
    return d.mean(-(d.as_classes(d.y) * np.log(d.as_classes(d.p))).sum(1))


def kl_divergence(d):
    return d.mean(special.rel_entr(d.as_classes(d.y), d.as_classes(d.p)).sum(1))


def iou(d, labels=None):
    return sklearn.jaccard_score(**d.classes, labels=labels, average="macro")


def f_score(d, beta):
    return sklearn.fbeta_score(**d.classes, beta=beta, average="macro")


def confusion(true, predicted):
    return lambda d: sklearn.confusion_matrix(**d.outputs)[true, predicted]


def best_on_roc(d, wanted):
    false_positives, sensitivity, _ = sklearn.roc_curve(**d.curve, drop_intermediate=False)
    if wanted == "sensitivity":
        return sensitivity[1 - false_positives >= 0.6].max()
    return (1 - false_positives)[sensitivity >= 0.6].max()


def best_on_precision_recall(d, wanted):
    curve = d.curve
    precision, recall, _ = sklearn.precision_recall_curve(
        curve["y_true"], curve["y_score"], sample_weight=curve["sample_weight"]
    )
    if wanted == "precision":
        return precision[recall >= 0.6].max()
    return recall[precision >= 0.6].max()


def margins(d):
    return np.maximum(1 - (2 * d.y - 1) * d.logits.reshape(d.y.shape), 0)


def categorical_hinge(d):
    y = d.as_classes(d.y)
    logits = np.column_stack([0 * d.logits, d.logits]) if d.kind == "binary" else d.logits
    return d.mean(np.maximum(((1 - y) * logits).max(1) - (y * logits).sum(1) + 1, 0))


def cosine(d):
    return d.mean(np.diag(sklearn.pairwise.cosine_similarity(d.y, d.p)))


def concordance(d):
    covariance = (d.y * d.p).mean(1) - d.y.mean(1) * d.p.mean(1)
    return d.mean(2 * covariance / (d.y.var(1) + d.p.var(1) + (d.y.mean(1) - d.p.mean(1)) ** 2))


def squared_error(d):
    return sklearn.mean_squared_error(d.y, d.p, sample_weight=d.weights)


SEVERAL_TRUE = {"multi-label": "labels mark several as true"}
ONE_CLASS = {"votes": "needs one true class a row", **SEVERAL_TRUE}
ZERO_OR_ONE = {"votes": "needs labels of 0 and 1"}
ONE_OUTPUT = {"binary": "each row has one output"}
KINDS = ["hard", "votes", "binary", "multi-label"]
ONE_ARRAY = dict.fromkeys(KINDS, "does not compare labels with predictions")

# For each class: its arguments, its value, and the kinds of data that it refuses, with the cause.
CASES = {
    "Accuracy": ({}, accuracy, ONE_CLASS),
    "SparseCategoricalAccuracy": ({}, accuracy, ONE_CLASS),
    "CategoricalAccuracy": ({}, accuracy, SEVERAL_TRUE),
    "SparseTopKCategoricalAccuracy": ({"k": 2}, top_2, ONE_CLASS),
    "TopKCategoricalAccuracy": ({"k": 2}, top_2, SEVERAL_TRUE),
    "SparseCategoricalCrossentropy": ({}, cross_entropy, ONE_CLASS),
    "CategoricalCrossentropy": ({}, cross_entropy, SEVERAL_TRUE),
    "KLDivergence": ({}, kl_divergence, SEVERAL_TRUE),
    "IoU": ({"num_classes": 3, "target_class_ids": [1]}, lambda d: iou(d, [1]), ONE_CLASS),
    "MeanIoU": ({"num_classes": 3}, iou, ONE_CLASS),
    "OneHotIoU": ({"num_classes": 3, "target_class_ids": [0]}, lambda d: iou(d, [0]), SEVERAL_TRUE),
    "OneHotMeanIoU": ({"num_classes": 3}, iou, SEVERAL_TRUE),
    "F1Score": ({"average": "macro"}, lambda d: f_score(d, 1), ONE_CLASS),
    "FBetaScore": ({"average": "macro", "beta": 2.0}, lambda d: f_score(d, 2), ONE_CLASS),
    "BinaryAccuracy": ({}, lambda d: sklearn.accuracy_score(**d.outputs), ZERO_OR_ONE),
    "BinaryIoU": ({}, lambda d: sklearn.jaccard_score(**d.outputs, average="macro"), ZERO_OR_ONE),
    "Precision": ({}, lambda d: sklearn.precision_score(**d.outputs), ZERO_OR_ONE),
    "Recall": ({}, lambda d: sklearn.recall_score(**d.outputs), ZERO_OR_ONE),
    "TruePositives": ({}, confusion(1, 1), ZERO_OR_ONE),
    "TrueNegatives": ({}, confusion(0, 0), ZERO_OR_ONE),
    "FalsePositives": ({}, confusion(0, 1), ZERO_OR_ONE),
    "FalseNegatives": ({}, confusion(1, 0), ZERO_OR_ONE),
    "AUC": ({}, lambda d: sklearn.roc_auc_score(**d.curve), ZERO_OR_ONE),
    "PrecisionAtRecall": (
        {"recall": 0.6},
        lambda d: best_on_precision_recall(d, "precision"),
        ZERO_OR_ONE,
    ),
    "RecallAtPrecision": (
        {"precision": 0.6},
        lambda d: best_on_precision_recall(d, "recall"),
        ZERO_OR_ONE,
    ),
    "SensitivityAtSpecificity": (
        {"specificity": 0.6},
        lambda d: best_on_roc(d, "sensitivity"),
        ZERO_OR_ONE,
    ),
    "SpecificityAtSensitivity": (
        {"sensitivity": 0.6},
        lambda d: best_on_roc(d, "specificity"),
        ZERO_OR_ONE,
    ),
    "BinaryCrossentropy": (
        {},
        lambda d: d.mean(-d.y * np.log(d.p) - (1 - d.y) * np.log(1 - d.p)),
        {},
    ),
    "Poisson": ({}, lambda d: d.mean(d.p - d.y * np.log(d.p)), {}),
    "LogCoshError": ({}, lambda d: d.mean(np.log(np.cosh(d.p - d.y))), {}),
    "MeanAbsoluteError": ({}, lambda d: d.mean(abs(d.p - d.y)), {}),
    "MeanAbsolutePercentageError": (
        {},
        lambda d: 100 * d.mean(abs(d.p - d.y) / np.maximum(d.y, 1e-7)),
        {},
    ),
    "MeanSquaredError": ({}, squared_error, {}),
    "MeanSquaredLogarithmicError": (
        {},
        lambda d: sklearn.mean_squared_log_error(d.y, d.p, sample_weight=d.weights),
        {},
    ),
    "RootMeanSquaredError": ({}, lambda d: squared_error(d) ** 0.5, {}),
    "R2Score": ({}, lambda d: sklearn.r2_score(d.y, d.p, sample_weight=d.weights), {}),
    "CosineSimilarity": ({}, cosine, ONE_OUTPUT),
    "PearsonCorrelation": (
        {},
        lambda d: d.mean(np.array([stats.pearsonr(*row)[0] for row in zip(d.y, d.p, strict=True)])),
        {"multi-label": "not defined for some of the rows", **ONE_OUTPUT},
    ),
    "ConcordanceCorrelation": ({}, concordance, ONE_OUTPUT),
    "CategoricalHinge": ({}, categorical_hinge, ONE_CLASS),
    "Hinge": ({}, lambda d: d.mean(margins(d)), ZERO_OR_ONE),
    "SquaredHinge": ({}, lambda d: d.mean(margins(d) ** 2), ZERO_OR_ONE),
    "MeanMetricWrapper": (
        {"fn": lambda y_true, y_pred: y_pred**2, "name": "squares"},
        lambda d: d.mean(d.logits**2),
        {},
    ),
    "Mean": ({}, None, ONE_ARRAY),
    "Sum": ({}, None, ONE_ARRAY),
    "Metric": ({}, None, ONE_ARRAY),
}


def make(name):
    return getattr(keras.metrics, name)(**CASES[name][0])


def values(data, metrics):
    """Two clusters make two blocks, which is enough to add states up, and quick."""
    result = kt.compare(
        data.y_true,
        {"model": data.logits},
        metrics=metrics,
        from_logits=True,
        sample_weight=data.weights,
        clusters=np.arange(ROWS) % 2,
    )
    return [line["value"] for line in result.to_dict()["results"]]


def test_every_class_has_a_case():
    assert sorted(CASES) == sorted(CLASSES)


@pytest.mark.parametrize("kind", KINDS)
def test_each_value_equals_an_independent_one(kind):
    data = Data(kind)
    names = [name for name in CLASSES if kind not in CASES[name][2]]
    found = dict(zip(names, values(data, [make(name) for name in names]), strict=True))
    expected = {name: CASES[name][1](data) for name in names}
    assert found == pytest.approx(expected, rel=2e-5, abs=2e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_each_other_class_is_refused_with_the_cause(kind):
    data = Data(kind)
    for name in CLASSES:
        if cause := CASES[name][2].get(kind):
            metric = make(name)
            with pytest.raises(ValueError, match=f"'{metric.name}'.*{cause}"):
                values(data, [metric])
