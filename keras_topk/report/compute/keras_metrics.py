"""The table of Keras's own metric classes, with the label and prediction that each one needs.

Keras's metrics do not check their input. Given vote counts for shares, or logits for
probabilities, they return a wrong number. `keras_inputs` converts the input to the form that this
table names, or refuses it.
"""

from enum import Enum, auto
from typing import NamedTuple

import keras
from keras import metrics


class Label(Enum):
    """The form in which a metric needs the label."""

    # The classes exclude each other, so a sigmoid's output stands for the two classes no and yes.
    CLASS_ID = auto()  # the id of the row's only true class
    MAJORITY_CLASS_ID = auto()  # the id of the first class with the most votes
    ONE_HOT = auto()
    DISTRIBUTION = auto()  # shares that sum to 1

    # Each output is scored by itself, so a row may have several true classes or none.
    ZERO_OR_ONE = auto()
    SHARES = auto()

    @property
    def is_exclusive(self) -> bool:
        """Whether the classes of a row exclude each other."""
        return self not in (Label.ZERO_OR_ONE, Label.SHARES)


class Prediction(Enum):
    """The form in which a metric needs the prediction."""

    CLASS_ID = auto()  # the id of the first class with the highest score
    ONE_HOT = auto()  # 1 for that class, and 0 for the others
    SCORES = auto()  # as they were passed, whether they are logits or not
    PROBABILITIES = auto()


class Form(NamedTuple):
    """What one of Keras's metrics needs, and how it reads it."""

    label: Label
    prediction: Prediction
    # Only the predicted classes matter, and not how confident the model is. See `block_variance`.
    reads_only_classes: bool = False
    # It counts the positives of all columns together, which means nothing for a softmax of two.
    pools_positives: bool = False
    # The value would change if the columns were stacked into one.
    tells_columns_apart: bool = False
    # It sets the columns of a row against each other, so one column is not enough.
    needs_several_columns: bool = False
    # Its options ask for a mean over several labels, as `average="macro"` does.
    averages_labels: bool = False


_ID_AND_ID = Form(Label.CLASS_ID, Prediction.CLASS_ID, reads_only_classes=True)
_MAJORITY_AND_ID = Form(Label.MAJORITY_CLASS_ID, Prediction.CLASS_ID, reads_only_classes=True)
_F_SCORE = Form(
    Label.ONE_HOT, Prediction.ONE_HOT, reads_only_classes=True, tells_columns_apart=True
)
_AT_ONE_THRESHOLD = Form(
    Label.ZERO_OR_ONE, Prediction.PROBABILITIES, reads_only_classes=True, pools_positives=True
)
_AT_ALL_THRESHOLDS = Form(Label.ZERO_OR_ONE, Prediction.PROBABILITIES, pools_positives=True)
_ERROR_OF_EACH_OUTPUT = Form(Label.SHARES, Prediction.PROBABILITIES)
_SIMILARITY_OF_ROWS = Form(
    Label.SHARES, Prediction.PROBABILITIES, tells_columns_apart=True, needs_several_columns=True
)

# The form under each class's default options. `form_of` allows for the other options.
FORMS: dict[type, Form] = {
    metrics.Accuracy: _ID_AND_ID,
    metrics.SparseCategoricalAccuracy: Form(Label.CLASS_ID, Prediction.SCORES),
    metrics.SparseTopKCategoricalAccuracy: Form(Label.CLASS_ID, Prediction.SCORES),
    metrics.CategoricalAccuracy: Form(Label.DISTRIBUTION, Prediction.SCORES),
    metrics.TopKCategoricalAccuracy: Form(Label.DISTRIBUTION, Prediction.SCORES),
    metrics.SparseCategoricalCrossentropy: Form(Label.CLASS_ID, Prediction.PROBABILITIES),
    metrics.CategoricalCrossentropy: Form(Label.DISTRIBUTION, Prediction.PROBABILITIES),
    metrics.KLDivergence: Form(Label.DISTRIBUTION, Prediction.PROBABILITIES),
    metrics.IoU: _ID_AND_ID,
    metrics.MeanIoU: _ID_AND_ID,
    metrics.OneHotIoU: _MAJORITY_AND_ID,
    metrics.OneHotMeanIoU: _MAJORITY_AND_ID,
    metrics.F1Score: _F_SCORE,
    metrics.FBetaScore: _F_SCORE,
    metrics.BinaryAccuracy: _AT_ONE_THRESHOLD,
    metrics.BinaryIoU: _AT_ONE_THRESHOLD,
    metrics.Precision: _AT_ONE_THRESHOLD,
    metrics.Recall: _AT_ONE_THRESHOLD,
    metrics.TruePositives: _AT_ONE_THRESHOLD,
    metrics.TrueNegatives: _AT_ONE_THRESHOLD,
    metrics.FalsePositives: _AT_ONE_THRESHOLD,
    metrics.FalseNegatives: _AT_ONE_THRESHOLD,
    metrics.AUC: _AT_ALL_THRESHOLDS,
    metrics.PrecisionAtRecall: _AT_ALL_THRESHOLDS,
    metrics.RecallAtPrecision: _AT_ALL_THRESHOLDS,
    metrics.SensitivityAtSpecificity: _AT_ALL_THRESHOLDS,
    metrics.SpecificityAtSensitivity: _AT_ALL_THRESHOLDS,
    metrics.BinaryCrossentropy: _ERROR_OF_EACH_OUTPUT,
    metrics.Poisson: _ERROR_OF_EACH_OUTPUT,
    metrics.LogCoshError: _ERROR_OF_EACH_OUTPUT,
    metrics.MeanAbsoluteError: _ERROR_OF_EACH_OUTPUT,
    metrics.MeanAbsolutePercentageError: _ERROR_OF_EACH_OUTPUT,
    metrics.MeanSquaredError: _ERROR_OF_EACH_OUTPUT,
    metrics.MeanSquaredLogarithmicError: _ERROR_OF_EACH_OUTPUT,
    metrics.RootMeanSquaredError: _ERROR_OF_EACH_OUTPUT,
    metrics.R2Score: Form(Label.SHARES, Prediction.PROBABILITIES, tells_columns_apart=True),
    metrics.CosineSimilarity: _SIMILARITY_OF_ROWS,
    metrics.PearsonCorrelation: _SIMILARITY_OF_ROWS,
    metrics.ConcordanceCorrelation: _SIMILARITY_OF_ROWS,
    # A hinge is defined on margins, which a softmax would destroy.
    metrics.CategoricalHinge: Form(Label.ONE_HOT, Prediction.SCORES),
    metrics.Hinge: Form(Label.ZERO_OR_ONE, Prediction.SCORES),
    metrics.SquaredHinge: Form(Label.ZERO_OR_ONE, Prediction.SCORES),
}


def is_adapted(metric: keras.metrics.Metric) -> bool:
    """Whether the metric's class is in the table. A subclass is not, as it may need other input."""
    return type(metric) in FORMS


def form_of(metric: keras.metrics.Metric) -> Form:
    """The form of the metric's class, changed as the metric's options require."""
    form = FORMS[type(metric)]
    options = metric.get_config()

    if options.get("sparse_y_true") is False:
        form = form._replace(label=Label.MAJORITY_CLASS_ID)
    if isinstance(metric, metrics.FBetaScore) and options["threshold"] is not None:
        form = form._replace(
            label=Label.ZERO_OR_ONE,
            prediction=Prediction.PROBABILITIES,
            averages_labels=options["average"] in ("macro", "weighted"),
        )
    if options.get("multi_label") or options.get("label_weights") is not None:
        form = form._replace(pools_positives=False, tells_columns_apart=True, averages_labels=True)
    if options.get("class_id") is not None:
        form = form._replace(pools_positives=False, tells_columns_apart=True)
    if options.get("top_k") is not None:
        form = form._replace(
            pools_positives=False, tells_columns_apart=True, needs_several_columns=True
        )
    if isinstance(metric, metrics.BinaryAccuracy) and options["threshold"] == 0.5:
        # Both columns of a softmax are then right or wrong together, so pooling them is harmless.
        form = form._replace(pools_positives=False)
    if options.get("from_logits") or _has_threshold_for_scores(metric):
        form = form._replace(prediction=Prediction.SCORES)
    return form


def _has_threshold_for_scores(metric: keras.metrics.Metric) -> bool:
    """Whether the metric's threshold makes no sense for a probability.

    Keras's advice for logits is a threshold of 0, and `top_k` alone sets a hugely negative one.
    """
    if FORMS[type(metric)] is not _AT_ONE_THRESHOLD:
        return False
    thresholds = metric.thresholds if hasattr(metric, "thresholds") else [metric.threshold]
    return not any(0 < threshold <= 1 for threshold in thresholds)
