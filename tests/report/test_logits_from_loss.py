"""`Report.from_model` learns from the compiled loss whether a model outputs logits."""

import keras
import pytest
from keras import layers, losses

from keras_topk.report.read.sources import compiled_from_logits

pytestmark = pytest.mark.any_backend


def compiled(loss, *last_layers):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3), *last_layers])
    model.compile("sgd", loss)
    return model


@pytest.mark.parametrize(
    "loss",
    [
        losses.SparseCategoricalCrossentropy,
        losses.CategoricalCrossentropy,
        losses.CategoricalFocalCrossentropy,
        losses.BinaryCrossentropy,
        losses.BinaryFocalCrossentropy,
    ],
)
@pytest.mark.parametrize("from_logits", [True, False])
def test_the_loss_says_whether_the_outputs_are_logits(loss, from_logits):
    for given in (loss(from_logits=from_logits), [loss(from_logits=from_logits)]):
        assert compiled_from_logits(compiled(given)) is from_logits


def test_other_losses_do_not_say():
    for loss in (None, "mse", losses.KLDivergence(), lambda y_true, y_pred: y_pred):
        assert compiled_from_logits(compiled(loss)) is None
    assert compiled_from_logits(keras.Sequential([layers.Dense(3)])) is None


def test_a_final_softmax_outweighs_the_loss():
    loss = losses.CategoricalCrossentropy(from_logits=True)
    inner = keras.Sequential([layers.Dense(3, "softmax")])
    for last in (layers.Softmax(), layers.Activation("softmax"), layers.Dense(1, "sigmoid"), inner):
        assert compiled_from_logits(compiled(loss, last)) is False
    assert compiled_from_logits(compiled(loss, layers.Softmax(), layers.Dense(3))) is True
