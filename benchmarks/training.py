"""The benchmark's tables for what the metrics add to training."""

import keras
import numpy as np
import timing
from keras import layers, metrics
from timing import BACKEND, NAME, rounded

import keras_topk as kt

BATCH_SIZE = 32
FIRST_EPOCH_CLASSES = (10, 100)


def our_three():
    return [kt.TopKCategoricalAccuracy(1), kt.SoftTopKAccuracy(), kt.MeanAgreement()]


def three_of_keras():
    return [
        metrics.CategoricalAccuracy(),
        metrics.TopKCategoricalAccuracy(2),
        metrics.KLDivergence(),
    ]


def soft_labels(samples, classes):
    return np.random.default_rng(0).dirichlet(np.ones(classes), samples).astype("float32")


def epoch(logged, samples, sizes):
    """Returns a function that trains a network with layers of these sizes for one epoch."""
    inputs, hidden, classes = sizes
    features = np.random.default_rng(0).random((samples, inputs), dtype="float32")
    labels = soft_labels(samples, classes)
    model = keras.Sequential(
        [keras.Input((inputs,)), layers.Dense(hidden, "relu"), layers.Dense(classes, "softmax")]
    )
    model.compile("adam", "categorical_crossentropy", metrics=logged)
    return lambda: model.fit(features, labels, batch_size=BATCH_SIZE, verbose=0)


def fit_step(seconds):
    """A network so small that the metrics are a large part of its step."""
    steps = 50 if BACKEND == "torch" else 300  # enough to outweigh the start of an epoch
    contenders = {"ours": our_three(), "theirs": three_of_keras(), "none": []}
    epochs = {name: epoch(x, steps * BATCH_SIZE, (64, 128, 10)) for name, x in contenders.items()}
    ms = timing.medians(epochs, 20 * seconds)
    per_step = {name: x * timing.CALLS / steps for name, x in ms.items()}
    yield {
        "Backend": NAME,
        "No metrics": rounded(per_step["none"]),
        "Keras's three": rounded(per_step["theirs"]),
        "Our three": rounded(per_step["ours"]),
        "Ours against Keras's": f"{ms['ours'] / ms['theirs']:.2f} times as long",
    }


def small_batch_operations(seconds):
    """The operations that torch dispatches for the metrics of `fit_step`, in one step."""
    if BACKEND != "torch":
        return
    from counting import Counter

    both = keras.ops.convert_to_tensor(soft_labels(2 * BATCH_SIZE, 10))
    labels, scores = both[:BATCH_SIZE], both[BATCH_SIZE:]
    for case, logged in [("Our three", our_three()), ("Keras's three", three_of_keras())]:
        for metric in logged:
            metric(labels, scores)  # the first step may do more than the others
        with Counter() as updates:
            for metric in logged:
                metric.update_state(labels, scores)
        with Counter() as results:
            for metric in logged:
                metric.result()
        yield {
            "Case": case,
            "Updates": str(updates.operations),
            "Results": str(results.operations),
            "In all": str(updates.operations + results.operations),
        }


def _first_epochs(samples):
    """Returns our milliseconds and Keras's, for each number of classes."""

    def first_epoch(logged, classes):
        return timing.once(epoch(logged, samples, (20, 32, classes)))

    def theirs():
        return ["categorical_accuracy", "top_k_categorical_accuracy", "categorical_crossentropy"]

    first_epoch(theirs(), 10)  # what a process pays only once is charged to neither
    return [
        [first_epoch(our_three(), classes), first_epoch(theirs(), classes)]
        for classes in FIRST_EPOCH_CLASSES
    ]


def cpu_first_epoch(seconds):
    """A first epoch is nearly all tracing. Equal metrics share traces, so each run starts anew."""
    if BACKEND != "tensorflow":
        return
    for case, samples in [("whole batches", 1024), ("a partial last batch", 1000)]:
        medians = np.median([timing.in_new_process(_first_epochs, samples) for _ in range(3)], 0)
        yield {"Case": case} | {
            f"{classes} classes": timing.against(ours, theirs)
            for classes, (ours, theirs) in zip(FIRST_EPOCH_CLASSES, medians, strict=True)
        }
