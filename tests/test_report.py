"""The report's figures and errors."""

import itertools
import json

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from helpers import CLASSES, close, measure, only_on
from report_helpers import ROW, analyse, leaves, tied_data
from sklearn.metrics import confusion_matrix

import keras_topk as kt
from keras_topk.report.read import chunks as _chunks


@pytest.fixture
def data():
    return tied_data()


@pytest.mark.parametrize("has_ids", [False, True])
def test_figures_equal_the_metrics(data, rng, has_ids):
    data = (data[0].argmax(1), data[1]) if has_ids else data
    weights, sites = rng.random(200) * (rng.random(200) < 0.9), rng.integers(0, 3, 200)
    loss = kt.RowMean(lambda _, y_pred: -keras.ops.max(y_pred, -1), name="own", ignore_class=2)
    own = [loss, kt.Perplexity(), kt.MeanReciprocalRank(3)]
    report = analyse(*data, sample_weight=weights, groups={"group": sites}, metrics=own)
    assert report["skipped_rows"] == np.sum(weights == 0) == 200 - report["rows"]
    top_1, soft, share = kt.TopKCategoricalAccuracy(1), kt.SoftTopKAccuracy(), kt.TopKLabelShare()
    others = kt.JensenShannonDistance(), kt.BrierScore(), kt.CrossEntropy(), kt.CalibrationError()
    for metric in [top_1, soft, kt.TopKCategoricalAccuracy(5), *others, *own]:
        assert report[metric.name]["value"] == pytest.approx(measure(metric, *data, weights), 3e-6)
    for metric in [
        kt.ByClass(top_1, CLASSES),
        kt.ByAgreement(soft),
        kt.ByMargin(top_1),
        kt.ByClassCount(soft),
        kt.ByConfidence(share),
        kt.ByGroup(loss, 3, fn=lambda *_: sites),
    ]:
        assert report[metric.name]["value"] == close(measure(metric, *data, weights))
        groups = report[metric.name]["groups"]
        assert [group["support"] for group in groups] == close(metric.breakdown().support)
        assert np.array([g["value"] for g in groups], float) == close(metric.breakdown().values)
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_baselines_equal_brute_force(data):
    votes, scores = data
    baselines = analyse(votes, scores)["baselines"]
    for key, answer, k in [
        ("top_1_accuracy", reference.top_k, 1),
        ("soft_top_2_accuracy", reference.soft_top_k, 2),
    ]:
        constants = [np.mean([answer(v, guess, k) for v in votes]) for guess in np.eye(CLASSES)]
        best = baselines["best_constant_guess"][key]
        assert (best["value"], best["class"]) == (close(max(constants)), str(np.argmax(constants)))

    def on_the_rest(row, guess_for):
        """Takes out each vote in turn, and judges a guess against the others."""
        left_out = np.eye(CLASSES)[np.repeat(range(CLASSES), row.astype(int))]
        return np.mean([reference.top_k(row - vote, guess_for(vote), 1) for vote in left_out])

    def disagreement(row):
        voters = np.repeat(range(CLASSES), row.astype(int))
        return np.mean([a != b for a, b in itertools.permutations(voters, 2)])

    many = votes.sum(1) >= 2
    pairs = list(zip(votes[many], scores[many], strict=True))
    voter, floor = baselines["one_voter"]["top_1_accuracy"], baselines["brier_floor"]
    assert voter["value"] == close(np.mean([on_the_rest(v, lambda x: x) for v, _ in pairs]))
    model = np.mean([on_the_rest(v, lambda _, s=s: s) for v, s in pairs])
    assert voter["model"]["value"] == close(model)
    assert floor["value"] == close(np.mean([disagreement(v) for v, _ in pairs]))
    assert floor["model"]["value"] == close(measure(kt.BrierScore(), votes[many], scores[many]))
    assert floor["rows"] == many.sum() < 200

    shares = (votes / votes.sum(1, keepdims=True)).mean(0)
    for metric in (kt.BrierScore(), kt.CrossEntropy(), kt.TopKLabelShare()):
        expected = measure(metric, votes, np.tile(shares, (200, 1)))
        assert baselines["best_constant_guess"][metric.name]["value"] == close(expected)
    for not_counts in (votes / 7, np.minimum(votes, 1)):
        baselines = analyse(not_counts, scores)["baselines"]
        assert baselines["one_voter"] is baselines["brier_floor"] is None


@pytest.mark.any_backend
def test_one_more_voter_ties_with_one_voter(rng):
    votes, guesses = (rng.multinomial(n, [0.5, 0.3, 0.2], 20_000) for n in (2, 1))
    report = kt.Report.from_predictions(votes, guesses)
    voter = report.to_dict()["baselines"]["one_voter"]["top_1_accuracy"]
    assert [voter["value"], voter["model"]["value"]] == close([0.38, 0.38], 0.01)
    assert "cannot tell apart" in str(report)


@pytest.mark.any_backend
def test_mistakes_by_kind_of_label():
    votes = [[9, 0, 0, 0], [6, 3, 1, 0], [6, 3, 1, 0], [5, 3, 2, 0], [2, 2, 1, 0], [2, 2, 1, 0]]
    scores = [[0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    mistakes = analyse(votes, scores)["mistakes"]
    assert mistakes["by_label"] == {
        "unanimous": {"runner_up": 0, "other_voted": 0, "unvoted": 1},
        "majority": {"runner_up": 1, "other_voted": 0.5, "unvoted": 0.5},
        "split": {"runner_up": 1, "other_voted": 1, "unvoted": 0},
    }
    assert mistakes["confusion_matrix"] == [[0, 2, 2, 0.5], [0, 1, 0.5, 0], [0] * 4, [0] * 4]


@pytest.mark.any_backend
def test_equally_bad_rows_go_by_squared_distance_then_votes():
    votes = [[1, 1, 0, 0], [3, 0, 0, 0], [9, 0, 0, 0], [9, 0, 0, 0], [3, 0, 0, 0]]
    scores = [[0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 1, 0, 0]]
    worst = analyse(votes, scores, ids=list("abcde"))["mistakes"]["worst_rows"]
    assert "".join(row["id"] for row in worst) == "dbeca"


def test_mistakes():
    votes = [[5, 3, 0], [0, 0, 4], [2, 2, 0], [1, 0, 0], [3, 1, 0]]
    scores = [[1, 8, 1], [9, 1, 0], [1, 2, 7], [9, 1, 0], [0, 1, 1]]
    mistakes = analyse(votes, scores, class_names=["a", "b", "c"])["mistakes"]
    assert [mistakes[key] for key in ("total", "chose_some_votes", "chose_no_votes")] == [
        4,
        1.5,
        2.5,
    ]
    pairs = [tuple(pair.values()) for pair in mistakes["confused_pairs"]]
    assert pairs == [("a", "b", 1), ("c", "a", 1), ("a", "c", 0.5), ("b", "c", 0.5)]
    assert [row["index"] for row in mistakes["worst_rows"]] == [1, 4, 2, 0, 3]
    assert mistakes["worst_rows"][0]["label"] == {"c": 1}
    assert mistakes["worst_rows"][0]["prediction"] == close({"a": 0.9, "b": 0.1})


def test_many_chunks_of_hard_labels(rng, monkeypatch):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 256)
    ids, scores = rng.integers(0, 3, 1000), rng.dirichlet(np.ones(3), 1000)
    report = analyse(ids, scores)
    table = confusion_matrix(ids, scores.argmax(1))
    pairs = report["mistakes"]["confused_pairs"]
    assert [pair["count"] for pair in pairs] == sorted(table[~np.eye(3, dtype=bool)])[::-1]
    assert all(pair["count"] == table[int(pair["label"]), int(pair["guess"])] for pair in pairs)
    assert report["mistakes"]["confusion_matrix"] == table.tolist()
    worst = [row["index"] for row in report["mistakes"]["worst_rows"]]
    assert worst == np.argsort(scores[np.arange(1000), ids])[:20].tolist()
    assert leaves(analyse(np.eye(3)[ids], scores)) == close(leaves(report))
    ids[900] = 3
    with pytest.raises(ValueError, match="Row 900 "):
        analyse(ids, scores)


@pytest.mark.parametrize(
    ("label", "scores", "options", "cause"),
    [
        (3, ROW, {}, "class id is 3"),
        (0.5, ROW, {}, "class id is 0.5"),
        ([1, -1, 0], ROW, {}, "negative value"),
        ([1, np.nan, 0], ROW, {}, "label holds NaN"),
        (0, [np.nan, 1, 0], {}, "prediction holds NaN"),
        (0, [2, -1, 0], {}, "from_logits=True"),
        (0, [0, 0, 0], {}, "all zero"),
        (0, [np.inf, 0, 0], {}, "infinite"),
        (0, [np.inf, 0, 0], {"from_logits": True}, r"\+inf"),
        (0, ROW, {"sample_weight": [1, -2]}, "sample_weight is -2"),
    ],
)
def test_an_invalid_row_is_named_with_its_cause(label, scores, options, cause):
    good = [1, 0, 0] if np.ndim(label) else 0
    with pytest.raises(ValueError, match=f"Row 1 is invalid: .*{cause}"):
        analyse(np.array([good, label], float), [ROW, scores], **options)


def test_sequences_are_indexed_by_sample_and_position():
    report = analyse([[0, -100], [2, 1]], [[ROW, ROW]] * 2, ignore_class=-100)
    assert (report["rows"], report["skipped_rows"]) == (3, 1)
    assert report["mistakes"]["worst_rows"][0]["index"] == [1, 0]


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        (np.zeros(0), np.zeros((0, 3)), {}, "no usable rows"),
        ([0], [ROW], {"sample_weight": 0}, "no usable rows"),
        ([0], [ROW], {"class_names": ["a"]}, "class_names"),
        (["crane"], [ROW], {"class_names": ["crane", "owl", "crane"]}, "name of 2 of the"),
        (["emu"], [ROW], {"class_names": ["a", "b", "c"]}, "'emu' is the name of none"),
        (["a"], [ROW], {}, "Pass `class_names`"),
        ([0], [ROW], {"groups": ["a"]}, "must name its groupings"),
        ([0], [ROW], {"groups": {"site": "a"}}, "site.* a value for each sample"),
        ([0], [ROW], {"groups": {"site": ["a", "b"]}}, "site.* length 2, but there are 1"),
        ([0], [ROW], {"groups": {"site": [["a", "b"]]}}, r"site.* shape \(1, 2\)"),
        ([0], [ROW], {"groups": {"class": ["a"]}}, "overwrite.*top_1_accuracy_by_class"),
        ([0], [ROW], {"groups": {"confidence": ["a"]}}, "overwrite"),
        ([0, 1], [ROW] * 2, {"clusters": [7]}, "`clusters` has length 1"),
        ([0, 1], [ROW] * 2, {"clusters": [7, np.nan]}, "`clusters` has missing"),
        ([0, 1], [ROW] * 2, {"ids": [7, 8, 9]}, "`ids` has length 3"),
        ([0, 1], [ROW] * 2, {"examples": ["a"]}, "`examples` has length 1"),
        ([0, 1], [ROW] * 2, {"reference": [ROW]}, "`reference` has length 1"),
        ([0], [ROW], {"reference": [ROW] * 2}, "`reference` has length 2"),
        ([0], [ROW], {"reference": [[0.5, 0.5]]}, "same rows and classes"),
        ([0], [ROW], {"reference": [0]}, "another model's scores"),
        ([0], [ROW], {"reference": [[2, -1, 0]]}, "Row 0 of `reference` is invalid"),
        ([0], [ROW], {"metrics": [keras.metrics.Mean()]}, "keras_topk metric"),
        ([0], [ROW], {"metrics": [kt.MeanAgreement(name="rows")]}, "overwrite.*'rows'"),
        ([0], [ROW], {"metrics": [kt.RowMean(lambda _, q: q[:, 0] / 0, name="x")]}, "Row 0 .*'x'"),
        ([0], [ROW], {"sample_weight": 1e300}, "too much to add up"),
        ([0], [ROW], {"history": [0.5]}, "history"),
        ([0, 1, 1], [0.8, 0.9, 0.7], {}, "sigmoid"),
    ],
)
@pytest.mark.any_backend
def test_bad_input_raises(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        analyse(y_true, y_pred, **options)


@pytest.mark.any_backend
def test_frames_supply_names_and_ids_and_are_matched_by_name():
    votes, scores, other = tied_data(3)
    names, ids = list("fedcba"), [f"clip {i}" for i in range(200)]
    expected = analyse(votes, scores, reference=other, class_names=names, ids=ids)
    frames = [pd.DataFrame(x, ids, names) for x in (votes, scores, other)]
    sorted_votes, sorted_other = (frame.sort_index(axis=1) for frame in frames[::2])
    assert analyse(sorted_votes, frames[1], reference=sorted_other) == expected
    assert analyse(sorted_votes, scores, reference=other, class_names=names) == expected
    assert analyse(frames[0], scores, reference=other) == expected
    assert analyse(frames[0].T, frames[1].T, reference=other.T, axis=0) == expected
    worst = expected["mistakes"]["worst_rows"][0]
    assert worst["id"] == ids[worst["index"]]


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, lambda x: pd.Series(x, dtype="category")]
)
def test_labels_and_groups_may_be_names_in_any_form(form):
    options = {"class_names": ["owl", "cat", "emu"], "ids": range(3)}
    expected = analyse([1, 0, 2], [ROW] * 3, groups={"site": ["b", "a", "b"]}, **options)
    groups = pd.DataFrame({"site": form(["b", "a", "b"])})
    assert analyse(form(["cat", "owl", "emu"]), [ROW] * 3, groups=groups, **options) == expected
    sites = expected["top_1_accuracy_by_site"]["groups"]
    assert [(group["label"], group["value"]) for group in sites] == [("a", 1), ("b", 0)]


@pytest.mark.any_backend
def test_repeated_names_are_told_apart_by_index():
    report = analyse([2], [ROW], class_names=["crane", "crane (2)", "crane"])
    assert report["class_names"] == ["crane", "crane (2)", "crane"]
    assert report["mistakes"]["worst_rows"][0]["prediction"] == close(
        {"crane (0)": 0.6, "crane (2) (1)": 0.3, "crane (2) (2)": 0.1}
    )


def test_an_infinite_cross_entropy_is_a_gap_and_spoils_nothing_else():
    logits = [[0, -np.inf, 0], [0, 1, 0]]
    options = {"from_logits": True, "reference": logits, "groups": {"site": ["a", "b"]}}
    report = kt.Report.from_predictions([1, 1], logits, **options)
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (data["cross_entropy"]["value"], data["top_1_accuracy"]["value"]) == (None, 0.5)
    assert [g["value"] is None for g in data["cross_entropy_by_site"]["groups"]] == [True, False]
    assert "cross_entropy" in str(report)


@only_on("jax")
def test_the_padding_trips_no_check_for_nan(data):
    import jax

    with jax.debug_nans():
        assert analyse(*data)["rows"] == 200
