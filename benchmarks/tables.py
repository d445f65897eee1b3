"""The benchmark's tables. Each is a generator of rows, a row being a dict of cells."""

import itertools
import math
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import keras
import numpy as np
import timing
from comparisons import any_metric, false_verdicts
from keras import metrics, ops
from retrieval import catalogue, catalogue_growth, search, skew, stored_rankings, teacher
from timing import BACKEND, MODES, NAME, ON_GPU, figure

import keras_topk as kt

HUGE, WIDE, MEDIUM, SMALL = (8192, 128256), (1024, 32000), (256, 1000), (32, 10)
FIRST_EPOCH_CLASSES = 10, 100


def make_batch(shape, labels="ids", scores="trained", dtype="float32"):
    """Labels and logits. A trained model has the right class in its top 5 nine times in ten."""
    rows, classes = shape
    ids = ops.convert_to_tensor(np.random.default_rng(0).integers(0, classes, rows, "int32"))
    one_hot = ops.cast(ids[:, None] == ops.arange(classes), dtype)
    logits = keras.random.normal(shape, dtype=dtype, seed=0)
    if scores == "trained":
        lead = keras.random.normal((rows, 1), math.sqrt(2 * math.log(classes)) + 0.3, 1, dtype, 1)
        logits = ops.where(one_hot > 0, lead, logits)
    elif scores == "all equal":
        logits = ops.zeros_like(logits)
    if labels == "mixup":
        return 0.7 * one_hot + 0.3 * ops.roll(one_hot, 1, 0), logits
    return ids if labels == "ids" else one_hot, logits


def obvious_soft_top_2(y_true, y_pred):
    guess = ops.cast(ops.argmax(y_pred, axis=-1), "int32")
    return ops.cast(ops.in_top_k(guess, y_true, 2), "float32")


def obvious_agreement(y_true, y_pred):
    logs = ops.log_softmax(y_pred)
    return 1 + ops.sum(ops.exp(logs) * logs, axis=-1) / math.log(y_pred.shape[-1])


def of_logits(cls):
    return lambda: cls(from_logits=True)


# For each case: its labels, our metric, and Keras's or the obvious `keras.ops` form.
CASES = {
    "top-5, ids": ("ids", kt.TopKCategoricalAccuracy, metrics.SparseTopKCategoricalAccuracy),
    "top-5, one-hot": ("one-hot", kt.TopKCategoricalAccuracy, metrics.TopKCategoricalAccuracy),
    "soft top-2": (
        "mixup",
        kt.SoftTopKAccuracy,
        lambda: metrics.MeanMetricWrapper(obvious_soft_top_2),
    ),
    "agreement": (
        "ids",
        of_logits(kt.MeanAgreement),
        lambda: metrics.MeanMetricWrapper(obvious_agreement),
    ),
    "cross-entropy, ids": (
        "ids",
        of_logits(kt.CrossEntropy),
        of_logits(metrics.SparseCategoricalCrossentropy),
    ),
    "cross-entropy, mixup": (
        "mixup",
        of_logits(kt.CrossEntropy),
        of_logits(metrics.CategoricalCrossentropy),
    ),
}


def size(shape):
    return f"{shape[0]} x {shape[1]}"


def with_speed_up(ms):
    speed_up = f" ({ms['theirs'] / ms['ours']:.1f}x)" if "theirs" in ms else ""
    return figure(ms["ours"]) + speed_up


def contenders(case, mode, batch):
    _, ours, theirs = CASES[case]
    calls = {"ours": timing.update(ours(), mode, *batch)}
    try:
        calls["theirs"] = timing.update(theirs(), mode, *batch)
        calls["theirs"]()
    except Exception as error:  # each backend has its own type for what it cannot run
        print(f"Keras fails at {case} in {mode}: {error!s:.100}", file=sys.stderr)
        calls.pop("theirs", None)
    return calls


def race(columns, seconds):
    """A row for each mode, and a column for each (case, shape, scores)."""
    rows = {mode: {"Mode": f"{NAME} {mode}"} for mode in MODES}
    for title, (case, shape, scores) in columns.items():
        batch = make_batch(shape, CASES[case][0], scores)
        for mode, row in rows.items():
            row[title] = with_speed_up(timing.medians(contenders(case, mode, batch), seconds))
    return rows.values()


def cpu_top_5(seconds):
    columns = {
        f"{size(shape)}, {labels}": (f"top-5, {labels}", shape, "trained")
        for shape in (WIDE, MEDIUM, SMALL)
        for labels in ("ids", "one-hot")
    }
    return race(columns, seconds)


def cpu_hard_cases(seconds):
    columns = {
        "Untrained scores": ("top-5, ids", WIDE, "untrained"),
        "All equal": ("top-5, ids", WIDE, "all equal"),
        "1000 x 50257": ("top-5, ids", (1000, 50257), "trained"),
    }
    rows = list(race(columns, seconds))

    def ever_wider(metric):
        widths, ids = itertools.count(500), np.zeros(100, "int32")
        scores = np.random.default_rng(0).random((100, 5000), "float32")
        return lambda: timing.update(metric, "eager", ids, scores[:, : next(widths)].copy())()

    _, ours, theirs = CASES["top-5, ids"]
    calls = {"ours": ever_wider(ours()), "theirs": ever_wider(theirs())}
    rows[0]["A new width each update"] = with_speed_up(timing.medians(calls, 0, 20))
    return rows


def cpu_other_metrics(seconds):
    rows = race({case: (case, WIDE, "trained") for case in list(CASES)[2:]}, seconds)
    others = {
        "Brier": of_logits(kt.BrierScore),
        "calibration": of_logits(kt.CalibrationError),
        "MRR at 10": kt.MeanReciprocalRank,
        "top-10": lambda: kt.TopKCategoricalAccuracy(10),
    }
    batch = make_batch(WIDE)
    for mode, row in zip(MODES, rows, strict=True):
        calls = {name: timing.update(make(), mode, *batch) for name, make in others.items()}
        yield row | {name: figure(ms) for name, ms in timing.medians(calls, seconds).items()}


def _speed_up_with_one_thread(seconds):
    import torch

    torch.set_num_threads(1)
    ms = timing.medians(contenders("top-5, ids", "eager", make_batch((8192, 1000))), seconds)
    return ms["theirs"] / ms["ours"]


def cpu_one_thread(seconds):
    """As in a DDP worker. How memory is reused differs from process to process."""
    if BACKEND != "torch":
        return
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        speed_ups = sorted(pool.map(_speed_up_with_one_thread, [seconds] * 6))
    yield {
        "Case": "top-5, ids, 8192 x 1000",
        "Six fresh processes": ", ".join(f"{x:.1f}x" for x in speed_ups),
    }


def gpu_wide(seconds):
    for shape, dtype in [(HUGE, "bfloat16"), (WIDE, "float32")]:
        for case, (labels, ours, _) in CASES.items():
            batch = make_batch(shape, labels, dtype=dtype)
            matrices = [x for x in batch if len(x.shape) == 2]
            row = {"Size": f"{size(shape)} {dtype}", "Case": case}
            for mode in MODES:
                read = timing.call(lambda *xs: [ops.max(x, axis=-1) for x in xs], mode, *matrices)
                ms = timing.medians(contenders(case, mode, batch) | {"read": read}, seconds / 10)
                row[f"{NAME} {mode}"] = f"{with_speed_up(ms)}, {ms['ours'] / ms['read']:.1f} reads"
            input_bytes = len(matrices) * math.prod(shape) * (2 if dtype == "bfloat16" else 4)
            extra = timing.extra_bytes(ours(), *batch) / input_bytes
            yield row | {f"{NAME}, extra memory": f"{extra:.2%}"}


def gpu_narrow(seconds):
    columns = {
        f"{size(shape)}, {labels}": (f"top-5, {labels}", shape, "trained")
        for shape in (MEDIUM, (2**22, 21))
        for labels in ("ids", "one-hot")
    }
    return race(columns, seconds / 10)


def torch_operations(seconds):
    if BACKEND != "torch":
        return
    from counting import count

    for case, (labels, ours, theirs) in CASES.items():
        row = {"Case": case}
        for title, make, shape in [
            (size(MEDIUM), ours, MEDIUM),
            (size(HUGE), ours, HUGE),
            (f"Keras, {size(HUGE)}", theirs, HUGE),
        ]:
            operations, moved = count(make, labels != "ids", shape)
            row[title] = f"{operations:,} ({moved:.1f})"
        yield row


def _first_epoch(is_ours, samples, classes):
    """Milliseconds of a small model's first epoch, nearly all of which is tracing and compiling."""
    rng = np.random.default_rng(0)
    features = rng.random((samples, 20), dtype="float32")
    labels = rng.dirichlet(np.ones(classes), samples).astype("float32")
    hidden, output = keras.layers.Dense(32, "relu"), keras.layers.Dense(classes, "softmax")
    model = keras.Sequential([keras.Input((20,)), hidden, output])
    if is_ours:
        logged = [kt.TopKCategoricalAccuracy(1), kt.SoftTopKAccuracy(), kt.MeanAgreement()]
    else:
        logged = ["categorical_accuracy", "top_k_categorical_accuracy", "categorical_crossentropy"]
    model.compile("adam", "categorical_crossentropy", metrics=logged)
    return timing.once(lambda: model.fit(features, labels, batch_size=32, verbose=0))


def _first_epochs(samples):
    """For each number of classes, our milliseconds and Keras's."""
    _first_epoch(False, samples, 10)  # what a process pays only once is charged to neither
    return [
        [_first_epoch(is_ours, samples, classes) for is_ours in (True, False)]
        for classes in FIRST_EPOCH_CLASSES
    ]


def cpu_first_epoch(seconds):
    """Each run has a fresh process, because equal metrics share their traces."""
    if BACKEND != "tensorflow":
        return
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for case, samples in [("whole batches", 1024), ("a partial last batch", 1000)]:
            medians = np.median(list(pool.map(_first_epochs, [samples] * 3)), axis=0)
            yield {"Case": case} | {
                f"{classes} classes": f"{figure(ours)} ({ours / theirs:.1f} times as long)"
                for classes, (ours, theirs) in zip(FIRST_EPOCH_CLASSES, medians, strict=True)
            }


def cpu_fit_and_report(seconds):
    steps, batch_size = 10, 128
    rng = np.random.default_rng(0)
    images = rng.random((steps * batch_size, 28, 28, 1), dtype="float32")
    labels = rng.dirichlet(np.full(10, 0.1), len(images)).astype("float32")

    def epoch(*logged):
        layers = keras.layers
        model = keras.Sequential([keras.Input(images.shape[1:])])
        for filters in (32, 64):
            model.add(layers.Conv2D(filters, 3, activation="relu"))
            model.add(layers.MaxPooling2D())
        model.add(layers.Flatten())
        model.add(layers.Dense(10, activation="softmax"))
        model.compile("adam", "categorical_crossentropy", metrics=list(logged))
        return lambda: model.fit(images, labels, batch_size, verbose=0)

    fits = {
        "ours": epoch(kt.TopKCategoricalAccuracy(), kt.SoftTopKAccuracy(), kt.MeanAgreement()),
        "theirs": epoch(metrics.TopKCategoricalAccuracy()),
    }
    fit = timing.medians(fits, 20 * seconds)

    scores = rng.dirichlet(np.full(10, 0.3), 1_000_000)
    votes, scores = rng.multinomial(20, scores), scores.astype("float32")
    ids, logits = map(ops.convert_to_numpy, make_batch((2560, 50257)))
    top_1 = kt.TopKCategoricalAccuracy(1)
    reports = {
        "tenth": lambda: kt.Report.from_predictions(votes[:100_000], scores[:100_000]),
        "million": lambda: kt.Report.from_predictions(votes, scores),
        "wide": lambda: kt.Report.from_predictions(ids, logits, from_logits=True),
        "top-1": lambda: float(top_1(ids, logits)),
    }
    ms = timing.medians(reports, 0, 1)
    yield {
        "Backend": NAME,
        "`fit` step": f"{figure(fit['ours'] / steps)} ({fit['ours'] / fit['theirs'] - 1:+.1%})",
        "Report, 100000 x 10": figure(ms["tenth"]),
        "1000000 x 10": figure(ms["million"]),
        "2560 x 50257": f"{figure(ms['wide'])} ({ms['wide'] / ms['top-1']:.0f} top-1 updates)",
    }


GPU_TABLES = [gpu_wide, gpu_narrow, catalogue, stored_rankings, torch_operations]
CPU_TABLES = [
    cpu_top_5,
    cpu_hard_cases,
    cpu_other_metrics,
    cpu_fit_and_report,
    cpu_first_epoch,
    catalogue,
    catalogue_growth,
    stored_rankings,
    skew,
    search,
    teacher,
    any_metric,
    false_verdicts,
    cpu_one_thread,
    torch_operations,
]
TABLES = {table.__name__: table for table in (GPU_TABLES if ON_GPU else CPU_TABLES)}
