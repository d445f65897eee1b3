"""The benchmark's tables. Each is a generator of rows, a row being a dict of cells."""

import itertools
import math
import sys

import checkout
import keras
import numpy as np
import timing
from comparisons import any_metric
from keras import metrics, ops
from retrieval import (
    average_precision,
    catalogue,
    catalogue_growth,
    changing_widths,
    search,
    skew,
    stored_rankings,
    teacher,
)
from timing import BACKEND, FASTEST_MODE, MODES, NAME, ON_GPU, rounded
from training import cpu_first_epoch, fit_step, small_batch_operations

import keras_topk as kt

HUGE = (8192, 128256)
WIDE = (1024, 32000)
MEDIUM = (256, 1000)
SMALL = (32, 10)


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
    predicted = ops.cast(ops.argmax(y_pred, axis=-1), "int32")
    return ops.cast(ops.in_top_k(predicted, y_true, 2), "float32")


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
    return rounded(ms["ours"]) + speed_up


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


TOP_5_COLUMNS = {
    f"{size(shape)}, {labels}": (f"top-5, {labels}", shape, "trained")
    for shape in (WIDE, MEDIUM, SMALL)
    for labels in ("ids", "one-hot")
}


def cpu_top_5(seconds):
    return race(TOP_5_COLUMNS, seconds)


def against_checkout(folder, seconds):
    """The cases of `cpu_top_5`, with our time as a share of that of another checkout."""
    other = checkout.import_from(folder)
    rows = {mode: {"Mode": f"{NAME} {mode}"} for mode in MODES}
    for title, (case, shape, scores) in TOP_5_COLUMNS.items():
        batch = make_batch(shape, CASES[case][0], scores)
        for mode, row in rows.items():
            calls = {
                "ours": timing.update(kt.TopKCategoricalAccuracy(), mode, *batch),
                "other": timing.update(other.TopKCategoricalAccuracy(), mode, *batch),
            }
            ms = timing.medians(calls, seconds)
            row[title] = f"{rounded(ms['ours'])} ({ms['ours'] / ms['other'] - 1:+.0%})"
    return rows.values()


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
        yield row | {name: rounded(ms) for name, ms in timing.medians(calls, seconds).items()}


def temperature(seconds):
    """`CalibratedCrossEntropy` against `CrossEntropy`, which has one temperature to its 17."""
    row = {"Backend": NAME}
    for labels in ("ids", "mixup"):
        y_true, logits = make_batch(WIDE, labels)
        for kind, y_pred in [("Logits", logits), ("Probabilities", ops.softmax(logits))]:
            calls = {
                cls: timing.update(cls(from_logits=y_pred is logits), FASTEST_MODE, y_true, y_pred)
                for cls in (kt.CalibratedCrossEntropy, kt.CrossEntropy)
            }
            row[f"{kind}, {labels}"] = timing.against(*timing.medians(calls, seconds).values())
    yield row


def _speed_up_with_one_thread(seconds):
    import torch

    torch.set_num_threads(1)
    ms = timing.medians(contenders("top-5, ids", "eager", make_batch((8192, 1000))), seconds)
    return ms["theirs"] / ms["ours"]


def cpu_one_thread(seconds):
    """As in a DDP worker. How memory is reused differs from process to process."""
    if BACKEND != "torch":
        return
    speed_ups = sorted(timing.in_new_process(_speed_up_with_one_thread, seconds) for _ in range(6))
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


def cpu_report(seconds):
    rng = np.random.default_rng(0)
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
        "100000 x 10": rounded(ms["tenth"]),
        "1000000 x 10": rounded(ms["million"]),
        "2560 x 50257": f"{rounded(ms['wide'])} ({ms['wide'] / ms['top-1']:.0f} top-1 updates)",
    }


GPU_TABLES = [
    fit_step,
    small_batch_operations,
    gpu_wide,
    gpu_narrow,
    temperature,
    catalogue,
    stored_rankings,
    torch_operations,
]
CPU_TABLES = [
    fit_step,
    small_batch_operations,
    cpu_top_5,
    cpu_hard_cases,
    cpu_other_metrics,
    temperature,
    cpu_report,
    cpu_first_epoch,
    catalogue,
    catalogue_growth,
    stored_rankings,
    average_precision,
    changing_widths,
    skew,
    search,
    teacher,
    any_metric,
    cpu_one_thread,
    torch_operations,
]
TABLES = {table.__name__: table for table in (GPU_TABLES if ON_GPU else CPU_TABLES)}
