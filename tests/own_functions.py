"""Functions as a user would write them. The files in `stored/` refer to them by these names."""

import keras
from keras import ops


@keras.saving.register_keras_serializable("tests")
def label_score(y_true, y_pred):
    """The score that the label's classes get, less 1, so that some rows are negative."""
    if len(y_true.shape) == 1:
        return ops.take_along_axis(y_pred, y_true[:, None], axis=1)[:, 0] - 1
    return ops.sum(y_true * y_pred, axis=1) - 1


@keras.saving.register_keras_serializable("tests")
def high_scores(y_true, y_pred):
    """A group for each row: whether it has no score above 2, or one, or more."""
    return ops.minimum(ops.sum(ops.cast(y_pred > 2, "int32"), axis=-1), 2)
