"""The report's values and errors."""

import itertools
import json

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from helpers import CLASSES, close, measure, only_on
from report_helpers import ROW, analyse, leaves, tied_data
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

import keras_topk as kt
from keras_topk._scoring import formulas
from keras_topk.report.compute.metric_table import REPORT_METRICS, MetricInfo
from keras_topk.report.read import chunks


@pytest.fixture
def data():
    return tied_data()


@pytest.mark.any_backend
@pytest.mark.parametrize("has_ids", [False, True])
def test_values_equal_the_metrics(data, rng, has_ids):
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
        constants = [np.mean([answer(v, q, k) for v in votes]) for q in np.eye(CLASSES)]
        best = baselines["best_constant_guess"][key]
        assert (best["value"], best["class"]) == (close(max(constants)), str(np.argmax(constants)))

    def on_the_rest(row, prediction_for):
        """Takes out each vote in turn, and judges a prediction against the others."""
        left_out = np.eye(CLASSES)[np.repeat(range(CLASSES), row.astype(int))]
        return np.mean([reference.top_k(row - vote, prediction_for(vote), 1) for vote in left_out])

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
    votes, one_vote = (rng.multinomial(n, [0.5, 0.3, 0.2], 20_000) for n in (2, 1))
    report = kt.Report.from_predictions(votes, one_vote.astype(float))
    voter = report.to_dict()["baselines"]["one_voter"]["top_1_accuracy"]
    assert [voter["value"], voter["model"]["value"]] == close([0.38, 0.38], 0.01)
    assert "cannot tell which is ahead" in " ".join(str(report).split())


@pytest.mark.any_backend
def test_mistakes_by_kind_of_label():
    votes = [[9, 0, 0, 0], [6, 3, 1, 0], [6, 3, 1, 0], [5, 3, 2, 0], [2, 2, 1, 0], [2, 2, 1, 0]]
    scores = [[0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    mistakes = analyse(votes, np.float32(scores))["mistakes"]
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
    worst = analyse(votes, np.float32(scores), ids=list("abcde"), voters=False)["mistakes"][
        "worst_rows"
    ]
    assert "".join(row["id"] for row in worst) == "dbeca"


def test_mistakes():
    votes = [[5, 3, 0], [0, 0, 4], [2, 2, 0], [1, 0, 0], [3, 1, 0]]
    scores = [[1, 8, 1], [9, 1, 0], [1, 2, 7], [9, 1, 0], [0, 1, 1]]
    mistakes = analyse(votes, scores, class_names=["a", "b", "c"], voters=False)["mistakes"]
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
    monkeypatch.setattr(chunks, "_MAX_ROWS", 256)
    ids, scores = rng.integers(0, 3, 1000), rng.dirichlet(np.ones(3), 1000)
    report = analyse(ids, scores)
    table = sklearn.confusion_matrix(ids, scores.argmax(1))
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
        (0, [2, -1, 0], {}, "from_logits=True.*cosines.*compare"),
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
        (["a"], [ROW], {}, "also take `class_names`"),
        ([0], [ROW], {"groups": ["a"]}, "must name its groupings"),
        ([0], [ROW], {"groups": {"site": "a"}}, "matched by id, and has the ids 'site'"),
        ([0], [ROW], {"groups": {"site": ["a", "b"]}}, "site.* length 2, but there are 1"),
        ([0], [ROW], {"groups": {"site": [["a", "b"]]}}, r"site.* shape \(1, 2\)"),
        ([0], [ROW], {"groups": {"class": ["a"]}}, "top_1_accuracy_by_class.*overwrite"),
        ([0], [ROW], {"groups": {"confidence": ["a"]}}, "overwrite"),
        ([0, 1], [ROW] * 2, {"clusters": [7]}, "`clusters` has length 1"),
        ([0, 1], [ROW] * 2, {"clusters": [7, np.nan]}, "`clusters` has missing"),
        ([0, 1], [ROW] * 2, {"ids": [7, 8, 9]}, "`ids` has length 3"),
        ([0, 1], [ROW] * 2, {"examples": ["a"]}, "`examples` has length 1"),
        ([0, 1], [ROW] * 2, {"reference": [ROW]}, r"In `reference`.*shape \(1, 3"),
        ([0], [ROW], {"reference": [ROW] * 2}, r"In `reference`.*shape \(2, 3"),
        ([0], [ROW], {"reference": [[0.5, 0.5]]}, "same rows and classes"),
        ([0], [ROW], {"reference": [0]}, "In `reference`.*a column for each"),
        ([0], [ROW], {"reference": [[2, -1, 0]]}, "Row 0 of `reference` is invalid"),
        ([0], [ROW], {"metrics": ["accuracy"]}, "must be a Keras metric"),
        ([0], [ROW], {"metrics": [kt.MeanAgreement(name="rows")]}, "'rows'.*overwrite"),
        ([0], [ROW], {"metrics": [kt.RowMean(lambda _, q: q[:, 0] / 0, name="x")]}, "Row 0 .*'x'"),
        ([0], [ROW], {"sample_weight": 1e300}, "too much to add up"),
        ([0], [ROW], {"history": [0.5]}, "history"),
        ([0], [ROW], {"from_logits": True, "metrics": [kt.Perplexity()]}, "'perplexity' has from"),
        ([0], [ROW], {"metrics": [kt.BrierScore(from_logits=True), kt.Perplexity()]}, "'perpl"),
        ([0, 1], [0.3, 1.5], {}, "Row 1 .*probability is 1.5.*from_logits"),
        ([0, 2], [0.3, 0.5], {}, "Row 1 .*label is 2"),
        ([0], [ROW], {"voters": 5}, "`voters` needs each class's share"),
        ([ROW], [ROW], {"voters": 4}, "Row 0 .*cannot come from 4 votes"),
        ([ROW], [ROW], {"voters": 0}, "cannot come from 0 votes"),
        ([ROW], [ROW], {"voters": True}, "`voters` must be"),
        ([0], [ROW], {"title": 3}, "`title`"),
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


def test_an_infinite_cross_entropy_is_a_gap_and_changes_nothing_else():
    logits = [[0, -np.inf, 0], [0, 1, 0]]
    options = {"from_logits": True, "reference": logits, "groups": {"site": ["a", "b"]}}
    report = kt.Report.from_predictions([1, 1], logits, **options)
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (data["cross_entropy"]["value"], data["top_1_accuracy"]["value"]) == (None, 0.5)
    assert [g["value"] is None for g in data["cross_entropy_by_site"]["groups"]] == [True, False]
    assert "cross_entropy" in str(report)


def test_a_new_metric_takes_one_formula_and_one_line(data, monkeypatch):
    def root_brier(label, scores, from_logits):
        return formulas.Score(formulas.brier(label, scores, from_logits).value ** 0.5)

    line = MetricInfo("root_brier", "Root Brier", "", root_brier, "down", (0, 2), by_groups=True)
    monkeypatch.setitem(REPORT_METRICS, line.key, line)
    options = {"reference": data[0], "groups": {"half": np.arange(200) // 100}, "keep_rows": True}
    report = kt.Report.from_predictions(*data, **options)
    expected, result = report.rows.brier_score**0.5, report.to_dict()
    assert result["root_brier"]["value"] == close(expected.mean())
    assert result["root_brier"]["difference"]["p_value"] < 0.001
    assert result["root_brier_by_half"]["groups"][1]["value"] == close(expected[100:].mean())
    assert "root_brier" in report.to_frame().metric.tolist()


@pytest.mark.any_backend
def test_precision_and_f1_equal_scikit_learns(rng):
    ids, weights = rng.integers(0, 28, 300), rng.random(300)  # 28 is only predicted, 29 unseen
    ours, theirs = rng.random((2, 300, 30)) + 0.5 * np.eye(30)[ids]
    ours[:, [0, 29]] = theirs[:, 29] = 0
    ours, theirs = (x / x.sum(1, keepdims=True) for x in (ours, theirs))
    report = analyse(ids, ours, reference=theirs, sample_weight=weights)
    for scores, of in [(ours, lambda x: x), (theirs, lambda x: x["reference"])]:
        given = {"y_true": ids, "y_pred": scores.argmax(1), "sample_weight": weights}
        assert of(report["macro_f1"])["value"] == close(sklearn.f1_score(**given, average="macro"))
        for key, score in [("precision", sklearn.precision_score), ("f1", sklearn.f1_score)]:
            expected = score(**given, labels=range(30), average=None, zero_division=np.nan)
            values = [of(group)["value"] for group in report[f"{key}_by_class"]["groups"]]
            assert np.array(values, float) == close(expected)


@pytest.mark.any_backend
def test_with_ties_f1_agrees_with_the_confusion_matrix(data):
    report = analyse(*data)
    matrix = np.array(report["mistakes"]["confusion_matrix"])
    expected = 2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))
    assert [group["value"] for group in report["f1_by_class"]["groups"]] == close(expected)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("labels", "voters", "kind", "votes"),
    [
        ([0, 1], None, "hard", None),
        ([[1, 0, 0], [0, 1, 0]], None, "hard", None),
        ([[1, 1, 0], [0, 1, 0]], None, "multi_hot", None),
        ([[0.5, 0.5, 0], [0, 1, 0]], None, "shares", None),
        ([[2, 2, 0], [0, 1, 0]], None, "votes", {"min": 1, "mean": 2.5, "max": 4}),
        ([[0.5, 0.5, 0], [0, 1, 0]], [2, 1], "votes", {"min": 1, "mean": 1.5, "max": 2}),
        ([[50, 50, 0], [0, 100, 0]], False, "weights", None),
    ],
)
def test_how_the_labels_are_read(labels, voters, kind, votes):
    report, is_tied = analyse(labels, [ROW] * 2, voters=voters), kind != "hard"
    assert report["labels"] == {
        "kind": kind,
        "is_guessed": voters is None,
        "votes": votes,
        "tied_rows": int(is_tied),
        "top_1_with_ties_split": 0.25 if is_tied else 0.5,
        "is_binary": False,
    }
    assert (report["baselines"]["brier_floor"] is None) == (votes is None)
    assert report["mistakes"]["worst_rows_by"] == (
        "votes_times_kl" if votes else "distribution_overlap"
    )


@pytest.mark.any_backend
def test_rounded_shares_with_their_voters_give_the_report_of_the_counts(data):
    votes, scores = data
    voters, weights = votes.sum(1), np.arange(200) > 0
    percent = (100 * votes / voters[:, None]).round()
    voters[0] = 0  # of a row that is skipped
    report = analyse(percent, scores, voters=voters, sample_weight=weights)
    expected = analyse(votes, scores, sample_weight=weights)
    assert report["labels"].pop("is_guessed") != expected["labels"].pop("is_guessed")
    assert leaves(report) == close(leaves(expected))
    many = voters >= 2
    share = measure(kt.TopKLabelShare(), votes[many], scores[many])
    assert report["baselines"]["brier_floor"]["label_share"]["value"] == close(share)


@pytest.mark.any_backend
def test_with_counts_the_worst_rows_go_by_votes_times_kl(rng, monkeypatch):
    worst = analyse([[1, 0]] * 5 + [[40, 0]] * 5, [[0.1, 0.9]] * 5 + [[0.2, 0.8]] * 5)
    assert [row["votes"] for row in worst["mistakes"]["worst_rows"]] == [40] * 5 + [1] * 5

    monkeypatch.setattr(chunks, "_MAX_ROWS", 256)
    votes = rng.multinomial(rng.integers(1, 9, (100, 7)), [0.5, 0.3, 0.2]).astype(float)
    ours, theirs = rng.dirichlet(np.ones(3), (2, 100, 7))
    loss, their_loss = (votes.sum(2) * stats.entropy(votes, x, axis=2) for x in (ours, theirs))
    mistakes = analyse(votes, ours, reference=theirs)["mistakes"]
    for key, badness in [("worst_rows", loss), ("worsened_rows", loss - their_loss)]:
        expected = [[i, badness[i].argmax()] for i in np.argsort(-badness.max(1))[:20]]
        assert [row["index"] for row in mistakes[key]] == expected
    first = mistakes["worsened_rows"][0]
    assert [first["reference"][name] for name in "012"] == close(theirs[tuple(first["index"])])

    votes[-1, -1] = 0.5  # the last row shows that they were no counts
    overlap = np.minimum(votes / votes.sum(2, keepdims=True), ours).sum(2)
    worst = analyse(votes, ours)["mistakes"]["worst_rows"]
    assert [row["index"][0] for row in worst] == np.argsort(overlap.min(1))[:20].tolist()


@pytest.mark.any_backend
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_sigmoid_models_calibration(rng, from_logits):
    p = rng.random(300)
    labels, scores = 1 * (rng.random(300) < p**2), np.log(p / (1 - p)) if from_logits else p
    own = [kt.Binary(kt.CrossEntropy(name="loss"), from_logits=from_logits)]
    report = analyse(labels, scores, from_logits=from_logits, metrics=own)
    error = kt.Binary(kt.CalibrationError(), from_logits=from_logits)
    assert report["calibration_error"]["value"] == close(measure(error, labels, scores))
    assert report["loss"]["value"] == close(sklearn.log_loss(labels, p))
    shares, probabilities = calibration_curve(labels, p, n_bins=10)
    bins = report["yes_share_by_probability"]["groups"]
    assert [group["value"] for group in bins] == close(shares)
    assert [group["confidence"] for group in bins] == close(probabilities)


@pytest.mark.any_backend
def test_kept_rows():
    votes, scores = [[0, 3, 3], [0, 0, 0], [1, 4, 0]], [ROW[::-1], ROW, ROW]
    own = [kt.MeanReciprocalRank(3, name="rank", ignore_class=[1])]
    options = {"class_names": list("abc"), "ids": list("xyz"), "groups": {"site": list("ppq")}}
    report = kt.Report.from_predictions(
        votes, scores, reference=[ROW] * 3, metrics=own, keep_rows=True, **options
    )
    rows = report.rows
    assert rows.index.tolist() == [0, 2]
    assert rows[["id", "label", "guess", "votes", "site", "reference_guess"]].values.tolist() == [
        ["x", "c", "c", 6, "p", "a"],
        ["z", "b", "a", 5, "q", "a"],
    ]
    assert rows["rank"].to_numpy() == close(np.array([1, np.nan]))
    brier = report.to_dict()["brier_score"]
    assert rows.brier_score.mean() == close(brier["value"])
    assert rows.reference_brier_score.mean() == close(brier["reference"]["value"])
    tokens = kt.Report.from_predictions([[0, 2]], [[ROW, ROW]], keep_rows=True).rows
    assert (tokens.index.tolist(), tokens.votes.isna().all()) == ([(0, 0), (0, 1)], True)
    with pytest.raises(AttributeError, match="keep_rows=True"):
        _ = kt.Report.from_predictions(votes, scores).rows


@only_on("jax")
def test_the_padding_trips_no_check_for_nan(data):
    import jax

    with jax.debug_nans():
        assert analyse(*data)["rows"] == 200


@pytest.mark.any_backend
def test_a_tagger_with_21_tags_keeps_its_macro_f1(rng):
    tags = rng.integers(0, 21, (30, 10))
    logits = rng.normal(size=(30, 10, 21)) + 3 * np.eye(21)[tags]
    report = kt.Report.from_predictions(tags, logits, from_logits=True)
    expected = sklearn.f1_score(tags.ravel(), logits.argmax(2).ravel(), average="macro")
    assert report.to_dict()["macro_f1"]["value"] == close(expected)
    assert any(
        "f1" in line.lower() and f"{expected:.1%}" in line for line in str(report).split("\n")
    )


@pytest.mark.any_backend
def test_rows_that_tied_classes_share_add_up_to_whole_rows():
    groups = analyse([[1, 1, 1]] * 402, [ROW] * 402)["top_1_accuracy_by_class"]["groups"]
    assert [group["rows"] for group in groups] == [134] * 3
