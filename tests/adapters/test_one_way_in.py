"""Every form of input gives one figure, or is refused, whichever way it comes in."""

import io

import keras
import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, measure, tensor, to_numpy

import keras_topk as kt

pytestmark = [pytest.mark.any_backend, pytest.mark.filterwarnings("error::UserWarning")]

# The model gets 18 of 24 rows right. Any other pairing of rows or columns scores less.
IDS = np.tile([0, 1, 2, 1], 6)
GUESSES = np.where(np.arange(24) < 6, (IDS + 1) % 3, IDS)
VOTES, SCORES = 3 * np.eye(3, dtype=int)[IDS] + 1, 0.7 * np.eye(3)[GUESSES] + 0.1
NAMES, LABELS = ["cat", "dog", "fox"], [f"row {i}" for i in range(24)]
SHUFFLE, TURN = np.random.default_rng(0).permutation(24), [2, 0, 1]


def votes(columns=NAMES, index=None):
    return pd.DataFrame(VOTES, index, columns)


def scores(columns=NAMES, index=None):
    return pd.DataFrame(SCORES, index, columns)


def turned(frame):
    return frame.iloc[:, TURN]


def saved(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()))


def in_arrow(frame):
    return pa.RecordBatch.from_pandas(frame, preserve_index=False)


PAIRS = pd.MultiIndex.from_product([list("abcd"), range(6)])
READ = {
    "lists": (IDS.tolist(), SCORES.tolist()),
    "a column of ids": (IDS[:, None], SCORES),
    "tensors": (tensor(VOTES), tensor(SCORES, "float32")),
    "names": ([NAMES[i] for i in IDS], turned(scores())),
    "names in capitals": (pd.Series([NAMES[i].upper() for i in IDS]), turned(scores())),
    "Polars categories": (pl.Series([NAMES[i] for i in IDS], dtype=pl.Categorical), scores()),
    "ratings": (IDS + 1, turned(scores([1, 2, 3]))),
    "ratings under text": (IDS + 1, turned(scores(["1", "2", "3"]))),
    "numbered columns": (IDS, turned(scores([0, 1, 2]))),
    "columns in two orders": (votes(), turned(scores())),
    "case and spaces": (votes(["Cat", " Dog", "FOX "]), turned(scores())),
    "prefixes": (votes().add_prefix("votes_"), turned(scores()).add_prefix("p_")),
    "a suffix": (votes(), turned(scores()).add_suffix("_prob")),
    "default columns": (pd.DataFrame(VOTES), scores()),
    "Polars": (pl.from_pandas(votes()), pl.from_pandas(turned(scores()))),
    "a record batch": (in_arrow(votes()), in_arrow(turned(scores()))),
    "Narwhals": (narwhals.from_native(votes()), narwhals.from_native(turned(scores()))),
    "rows in two orders": (votes(index=LABELS), scores(index=LABELS).iloc[SHUFFLE]),
    "a MultiIndex": (votes(index=PAIRS), scores(index=PAIRS).iloc[SHUFFLE]),
    "the default index beside labels": (votes(index=LABELS), scores()),
    "equal indexes that repeat": (votes(index=IDS), scores(index=IDS)),
}
REFUSED = {
    "other columns": (votes(["dog", "cat", "owl"]), scores(), "match"),
    "a label that is no column": (IDS, scores([1, 2, 3]), "label 0 "),
    "an unknown name": (["owl"] * 24, scores(), "'owl'"),
    "a saved index": (saved(votes()), saved(scores()), "Unnamed: 0"),
    "Arrow's saved index": (pa.table(votes(index=LABELS)), scores(), "saved index"),
    "row numbers": (votes().assign(n=range(24)), scores().assign(n=range(24)), "'n'"),
    "a column of text": (votes().assign(n=LABELS), scores().assign(n=LABELS), "'n'"),
    "other labels": (votes(index=LABELS), scores(index=[*LABELS[1:], "x"]), "indexes"),
    "labels that repeat": (votes(index=IDS), scores(index=IDS[::-1]), "repeat"),
    "a shuffle of the default index": (votes().iloc[SHUFFLE], scores(), "shuffle"),
    "a LazyFrame": (pl.from_pandas(votes()).lazy(), scores(), "collect"),
}


def top_1_of(report):
    return report.to_dict()["top_1_accuracy"]["value"]


def from_model(y_true, y_pred):
    """A model's output has no columns, so `class_names` stands in for them."""
    y_pred = pa.table(y_pred) if isinstance(y_pred, pa.RecordBatch) else y_pred
    frame = narwhals.from_native(y_pred, pass_through=True)
    names = getattr(frame, "columns", None)
    x = y_pred if hasattr(y_pred, "iloc") or names is None else frame.to_numpy()
    if names is not None and all(str(name).isdigit() for name in names):
        names = list(map(int, names))
    model = keras.Sequential([keras.layers.Identity()])
    report = kt.Report.from_model(model, x, y_true, class_names=names, batch_size=10, verbose=False)
    return top_1_of(report)


def from_compare(y_true, y_pred):
    result = kt.compare(y_true, {"a": y_pred}, metrics=[kt.TopKCategoricalAccuracy(1)])
    return result.to_dict()["results"][0]["value"]


WAYS = {
    "metric": lambda *x: measure(kt.TopKCategoricalAccuracy(1), *x),
    "function": lambda *x: to_numpy(kt.functional.top_k_categorical_accuracy(*x, k=1)).mean(),
    "evaluate": lambda *x: kt.evaluate([kt.TopKCategoricalAccuracy(1)], *x)["top_1_accuracy"],
    "from_predictions": lambda *x: top_1_of(kt.Report.from_predictions(*x)),
    "from_batches": lambda *x: top_1_of(kt.Report.from_batches([x, x])),
    "from_model": from_model,
    "compare": from_compare,
}


@pytest.mark.floor
@pytest.mark.parametrize("form", [*READ, *REFUSED])
def test_one_figure_or_a_refusal(form):
    for name, way in WAYS.items():
        if form in READ:
            assert way(*READ[form]) == close(0.75), name
        else:
            with pytest.raises(ValueError, match=REFUSED[form][2]):
                way(*REFUSED[form][:2])


def test_ratings_that_would_fit_as_positions_are_still_names():
    perfect = pd.DataFrame(np.eye(3)[:2], columns=[1, 2, 3])
    assert [way([1, 2], perfect) for way in WAYS.values()] == [1] * len(WAYS)


def test_class_names_that_are_text_leave_numeric_labels_as_positions():
    report = kt.Report.from_predictions(IDS, SCORES, class_names=["1", "10", "2"])
    assert top_1_of(report) == 0.75
    assert top_1_of(kt.Report.from_predictions(IDS + 5, SCORES, class_names=[5, 6, 7])) == 0.75


def test_a_products_frames_are_matched(rng):
    items = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("xyz"))
    users = pd.DataFrame(rng.normal(size=(8, 3)), columns=list("xyz"))
    bias, label = pd.Series(rng.normal(size=30)), kt.Relevant(rng.integers(1, 30, (8, 2)))
    expected = measure(kt.NDCG(), label, users.to_numpy() @ items.to_numpy().T + bias.to_numpy())
    items = items.sample(frac=1, random_state=0)
    product = kt.DotProduct(turned(users), items, bias=bias.sample(frac=1, random_state=1))
    assert measure(kt.NDCG(), label, product) == close(expected)


def test_evaluate_keeps_the_names_of_a_labels_columns_beside_a_product():
    by_class = kt.ByClass(kt.TopKCategoricalAccuracy(1), 3, class_names=NAMES)
    logs = kt.evaluate([by_class], turned(votes()), kt.DotProduct(np.eye(3)[IDS], np.eye(3)))
    assert logs == {"top_1_accuracy_by_class": 1}


class WithMask(keras.layers.Layer):
    def call(self, inputs):
        return 1 * inputs[0]

    def compute_mask(self, inputs, previous_mask):
        return inputs[1] > 0


def masked(values, mask):
    return WithMask()([tensor(values, "float32"), tensor(mask, "float32")])


def test_each_model_keeps_its_own_class_mask():
    logits = [[3.0, 2.0, 1.0]] * 2
    models = {"all": masked(logits, [[True] * 3] * 2), "some": masked(logits, [[0, 1, 1]] * 2)}
    table = kt.compare([1, 1], models, metrics=[kt.TopKCategoricalAccuracy(1)]).to_frame()
    assert table.value.tolist() == [0, 1]
    report = kt.Report.from_predictions([1, 1], models["all"], reference=models["some"])
    assert report.to_dict()["top_1_accuracy"]["reference"]["value"] == 1
    with pytest.raises(ValueError, match="masked for only one"):
        kt.compare([1, 1], {"a": masked(logits, [1, 1]), "b": masked(logits, [1, 0])})


def test_compare_hands_ignore_class_to_its_metrics():
    label, models = kt.Relevant([[1, 0], [2, 0]]), {"a": np.eye(3)[1:]}
    result = kt.compare(label, models, ignore_class=0, metrics=[kt.RecallAtK(1)])
    assert result.to_frame().value.tolist() == [1]


def test_names_that_collide_are_refused():
    with pytest.raises(ValueError, match="look the same"):
        kt.compare(IDS, {1: SCORES, "1": SCORES})
    by_class = kt.ByClass(kt.BrierScore(), 3, name="brier", log_groups=True)
    with pytest.raises(ValueError, match="brier_0"):
        kt.evaluate([by_class, kt.BrierScore(name="brier_0")], IDS, SCORES)
    with pytest.raises(ValueError, match="both be called 'labels'"):
        kt.Report.from_predictions(IDS, SCORES, metrics=[kt.BrierScore(name="labels")])
    with pytest.raises(ValueError, match="both be called 'guess'"):
        kt.Report.from_predictions(IDS, SCORES, groups={"guess": IDS}, keep_rows=True)


def test_a_misspelt_option_is_refused():
    for call in [
        lambda: kt.Report.from_predictions(IDS, SCORES, from_logit=True),
        lambda: kt.functional.ndcg(IDS, SCORES, from_logit=True),
        lambda: kt.ByClass(kt.NDCG(), 3, from_logit=True),
    ]:
        with pytest.raises(TypeError, match="from_logit"):
            call()
