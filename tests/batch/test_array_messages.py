"""Each kind of input that is no array of numbers gets a message of its own."""

import numpy as np
import pandas as pd
import pytest
from helpers import only_on

import keras_topk as kt
from keras_topk._batch.arrays import as_array


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "is None"),
        ({"a": [0, 1]}, r"a dict with the keys \['a'\]"),
        ((x for x in [0, 1]), "is a generator"),
        ({0, 1}, "is a set"),
        ("labels.csv", "Received a str"),
        ([[0.5, 0.5], [1.0]], r"y_true\[0\] has length 2 and y_true\[1\] has length 1"),
        (pd.Series([[0.5, 0.5], 1.0]), r"y_true\[1\] is a single value"),
        ([[1, 2], [3, "n/a"]], r"y_true\[1, 1\] is 'n/a'"),
        (np.array(["1", "2"]), "Convert the text to numbers"),
        (np.array(["2020-01-01"], "datetime64[D]"), r"y_true\[0\] is datetime.date"),
        ([1j], r"y_true\[0\] is 1j"),
        (np.ma.masked_equal([0, 1], 1), "masked array"),
    ],
)
def test_the_message_names_the_mistake(given, message):
    with pytest.raises(ValueError, match=message) as error:
        as_array(given, "y_true")
    assert "Relevant" not in str(error.value)


@pytest.mark.any_backend
def test_lists_of_ids_may_be_votes_or_relevant_items():
    with pytest.raises(ValueError, match=r"count_votes.*Relevant"):
        as_array([[0, 0, 1], [2]], "y_true")


@only_on("tensorflow")
def test_tensors_of_unknown_rank_or_of_text():
    import tensorflow as tf

    convert = tf.function(lambda x: as_array(x, "y_true"), autograph=False)
    with pytest.raises(ValueError, match="ensure_shape"):
        convert.get_concrete_function(tf.TensorSpec(None))
    with pytest.raises(ValueError, match="tensor of text"):
        as_array(tf.constant(["cat"]), "groups")


def test_a_shape_error_names_the_likely_mistake():
    with pytest.raises(ValueError, match="different numbers of samples"):
        kt.TopKCategoricalAccuracy(1).update_state([0, 1, 2], np.eye(3)[:2])
    with pytest.raises(ValueError, match="the label comes first"):
        kt.TopKCategoricalAccuracy(1).update_state(np.eye(3), [0, 1, 2])
