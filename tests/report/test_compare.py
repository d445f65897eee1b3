"""`compare`, against the report, SciPy and simulation."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, close, measure
from report_helpers import ROW, tied_data
from scipy import stats

import keras_topk as kt

TOP_1 = kt.TopKCategoricalAccuracy(1)
NAMES = ["model", "metric", "grouping", "group"]
TESTS = ["difference", "difference_low", "difference_high", "p_value", "adjusted_p_value"]


def lines(*args, **options):
    return kt.compare(*args, **options).to_frame().set_index(["metric", "model"])


def given_scores(name="score"):
    """A metric whose row score is the first column, so a test can choose it."""
    return kt.RowMean(lambda _, y_pred: y_pred[:, 0], name=name)


def as_predictions(scores):
    return np.stack([scores.ravel()] * 2, 1).astype("float32")


def test_two_models_give_the_reports_lines(rng):
    votes, ours, theirs = tied_data(3)
    options = {
        "metrics": [kt.Perplexity(), kt.SoftTopKAccuracy(3, ignore_class=1), given_scores()],
        "groups": {"site": rng.choice(["a", "b"], 200)},
        "clusters": np.arange(200) // 4,
        "sample_weight": rng.random(200),
        "ignore_class": 0,
    }
    models = {"model": ours, "reference": theirs}
    table = kt.compare(votes, models, reference="reference", **options).to_frame()
    report = kt.Report.from_predictions(votes, ours, reference=theirs, **options).to_frame()
    assert list(table) == [*NAMES, "value", "low", "high", "rows", "runs", *TESTS, "std"]
    assert len(table) == 2 * 3 * 3
    pd.testing.assert_frame_equal(table, table[NAMES].merge(report, on=NAMES))
    assert table.query("model == 'reference'")[TESTS].isna().all(axis=None)
    assert not report.duplicated(NAMES).any()
    assert set(report.grouping.dropna()) > {"site", "class", "agreement", "confidence"}


@pytest.mark.any_backend
def test_runs_add_their_variance_with_welchs_degrees_of_freedom(rng):
    a, b = (rng.normal(size=(n, 60)) + rng.normal(0, 0.3, (n, 1)) + n / 4 for n in (3, 5))
    runs = {(name, i): x[i] for i in range(5) for name, x in [("a", a), ("b", b)] if i < len(x)}
    predictions = {key: as_predictions(x) for key, x in runs.items()}
    line = lines([0] * 60, predictions, metrics=[given_scores()]).loc["score", "b"]

    def student(rows, *models):
        samples = [rows, *(x.mean(1) for x in models)]
        parts, freedoms = np.transpose([(stats.sem(x) ** 2, len(x) - 1) for x in samples])
        return stats.t(
            parts.sum() ** 2 / (parts**2 / freedoms).sum(), rows.mean(), parts.sum() ** 0.5
        )

    assert [line.runs, line.value, line["std"]] == close([5, b.mean(), b.mean(1).std(ddof=1)])
    assert [line.low, line.high] == close(list(student(b.mean(0), b).interval(0.95)))
    difference = student(b.mean(0) - a.mean(0), a, b)
    assert [line.difference_low, line.difference_high] == close(list(difference.interval(0.95)))
    assert line.p_value == close(2 * min(difference.cdf(0), difference.sf(0)))


@pytest.mark.any_backend
def test_when_only_the_runs_vary_it_is_welchs_test():
    a, b = [0.1, 0.3, 0.25], [0.4, 0.9, 0.5, 0.7]
    runs = {(name, x): np.full((30, 2), x) for name, means in [("a", a), ("b", b)] for x in means}
    line = lines([0] * 30, runs, metrics=[given_scores()]).loc["score", "b"]
    assert line.p_value == close(stats.ttest_ind(a, b, equal_var=False).pvalue)


@pytest.mark.any_backend
@pytest.mark.parametrize("runs", [2, 3, 5, 10])
def test_equal_recipes_rarely_differ_although_their_seeds_do(rng, runs):
    trials, rows = 1500, 100
    difficulty = rng.normal(size=(trials, rows))
    predictions = {}
    for key in np.ndindex(2, runs):
        z = 1 + difficulty + rng.normal(0, 0.3, (trials, 1)) + rng.normal(0, 0.5, (trials, rows))
        predictions[key] = as_predictions(z) * np.float32([1, 0])
    trial = np.arange(trials).repeat(rows)
    metrics = [TOP_1, kt.BrierScore(from_logits=True)]
    table = lines(0 * trial, predictions, metrics=metrics, groups={"trial": trial}).dropna()
    different = (table.p_value < 0.05).groupby("metric").mean()
    truth = stats.norm.cdf(1 / np.sqrt(1 + 0.3**2 + 0.5**2))
    covered = ((table.low <= truth) & (truth <= table.high))["top_1_accuracy"].mean()
    print(f"{runs} runs: {different.round(3).to_dict()} called different, {covered:.1%} covered")
    assert len(table) == 2 * trials
    assert different.between(0.002, 0.065).all()
    assert covered >= (0.93 if runs > 2 else 0.9)  # two runs say little about their spread


@pytest.mark.any_backend
def test_holms_correction_is_over_the_models(rng):
    noise = rng.normal(size=50)
    gains = {"base": None, "a": 0.3, "b": 0.6, "c": 0.31, "d": 0.0}
    models = {k: as_predictions(0 * noise if x is None else noise + x) for k, x in gains.items()}
    table = lines([0] * 50, models, metrics=[given_scores()]).loc["score"]
    p = table.p_value
    assert p["a"] == close(stats.ttest_1samp(noise + 0.3, 0).pvalue)
    assert 2 * p["a"] < 3 * p["c"]  # so "a" is held up by the model before it
    expected = [3 * p["c"], 4 * p["b"], 3 * p["c"], p["d"]]
    assert table.adjusted_p_value[1:].tolist() == pytest.approx(expected)


@pytest.mark.any_backend
def test_the_default_metrics_follow_the_labels():
    votes, scores = tied_data()
    for labels, first, mean_votes in [
        (votes, kt.TopKLabelShare(), close(votes.sum(1).mean())),
        (votes.argmax(1), TOP_1, 1),  # a hard label is one vote
        (np.eye(6)[votes.argmax(1)], TOP_1, 1),
    ]:
        result = kt.compare(labels, {"alone": scores}, from_logits=True).to_dict()
        metrics = [first, kt.BrierScore(from_logits=True), kt.CrossEntropy(from_logits=True)]
        expected = {metric.name: measure(metric, labels, scores) for metric in metrics}
        assert {x["metric"]: x["value"] for x in result["results"]} == close(expected)
        assert (list(result["metrics"]), result["votes"]) == (list(expected), mean_votes)


def test_multi_hot_labels_get_no_brier_by_default():
    result = kt.compare([[1, 1, 0], [0, 1, 1]], {"alone": [[0.6, 0.3, 0.1]] * 2}).to_dict()
    assert list(result["metrics"]) == ["top_1_accuracy"]


def test_cosines_sorted_ids_and_sigmoids(rng):
    labels, cosines = rng.integers(0, 9, 100), rng.uniform(-1, 1, (2, 100, 9))

    def table(scores, **options):
        top_3 = kt.SparseTopKCategoricalAccuracy(3, name="top_3", **options)
        metrics = [top_3, kt.MeanReciprocalRank(4, name="rank", **options)]
        return lines(labels, dict(zip("ab", scores, strict=True)), metrics=metrics)

    expected = table(cosines)
    assert expected.value["top_3", "b"] == close(
        measure(kt.TopKCategoricalAccuracy(3), labels, cosines[1])
    )
    pd.testing.assert_frame_equal(
        table(np.argsort(-cosines)[..., :5], from_sorted_ids=True), expected
    )

    brier, z = kt.Binary(kt.BrierScore(from_logits=True)), 4 * cosines[0, :, 0]
    for options in ({"from_logits": True}, {"metrics": [brier]}):
        value = lines(labels % 2, {"a": z, "b": -z}, **options).value["brier_score", "b"]
        assert value == close(measure(brier, labels % 2, -z))


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ({}, {}, "at least one model"),
        ([[ROW]], {}, "must be a dict"),
        ({("a", 1, 2): [ROW]}, {}, r"\('a', 1, 2\)"),
        ({"a": [ROW]}, {"reference": "b"}, r"one of \['a'\].*'b'"),
        ({"a": [ROW], "b": [ROW] * 2}, {}, "model 'b'"),
        ({"a": [ROW], ("b", 7): [[0.5, 0.5]]}, {}, r"model \('b', 7\)"),
        ({"a": [ROW], "b": [[1, -1, 0]]}, {}, "Row 0 of model 'b'.*from_logits=True.*`metrics=`"),
        ({"a": [ROW]}, {"from_logits": True, "metrics": [kt.Perplexity()]}, "'perplexity' has"),
        ({"a": [0.3], "b": [-2.0]}, {"metrics": [TOP_1]}, "model 'b'.*probability is -2"),
        ({"a": [2.0]}, {"metrics": [kt.BrierScore(from_logits=True), kt.Perplexity()]}, "'perpl"),
        ({"a": [ROW]}, {"metrics": []}, "needs a metric"),
        ({"a": [ROW]}, {"metrics": [TOP_1, TOP_1]}, "overwrite"),
        ({"a": [ROW]}, {"metrics": ["accuracy"]}, "must be a Keras metric"),
        ({"a": [ROW]}, {"sample_weight": [-1]}, "Row 0 is invalid: its sample_weight"),
        ({"a": [ROW]}, {"ignore_class": 0}, "no usable rows"),
    ],
)
def test_bad_input_raises(predictions, options, message):
    with pytest.raises(ValueError, match=message):
        kt.compare([0], predictions, **options)


@pytest.mark.any_backend
@pytest.mark.parametrize("names", [["alone"], ["first", "second"]])
def test_it_prints_plots_and_saves(names, tmp_path):
    from matplotlib import pyplot

    votes, *scores = tied_data(3)
    result = kt.compare(votes, dict(zip(names, scores, strict=False)), title="Our trial")
    result.save(tmp_path / "result.json")
    result.save(tmp_path / "result.svg")
    assert json.loads((tmp_path / "result.json").read_text()) == result.to_dict()
    for text in (repr(result), result._repr_html_(), (tmp_path / "result.svg").read_text()):
        assert "Our trial" in text
        assert names[-1] in text
    figure = result.plot()
    assert figure.axes
    pyplot.close(figure)


@pytest.mark.any_backend
def test_print_shows_the_groups():
    votes, ours, theirs = tied_data(3)
    sites = pd.Series(["north", "south"] * 100, name="site")
    printed = repr(kt.compare(votes, {"a": ours, "b": theirs}, groups=sites))
    assert "By site" in printed
    assert printed.count("north") == 2 * 3
    with pytest.raises(ValueError, match="named Series"):
        kt.compare(votes, {"a": ours}, groups=sites.rename(None))


@pytest.mark.any_backend
def test_the_table_for_a_paper(tmp_path):
    def run(hits):
        return [[0.8, 0.2]] * hits + [[0.2, 0.8]] * (1000 - hits)

    hits = {"base": [800], "[x]_50% & $\\input{y}": [900, 910, 920], "near": [801]}
    models = {(name, i): run(n) for name, counts in hits.items() for i, n in enumerate(counts)}
    metrics = [TOP_1, kt.BrierScore(name="my_brier"), kt.MeanAgreement(name="sure")]
    kt.compare([0] * 1000, models, metrics=metrics).save(tmp_path / "table.tex")
    text = (tmp_path / "table.tex").read_text()
    header, *rows = (x[:-3].split(" & ") for x in text.splitlines() if x.endswith(r"\\"))
    assert header[2:] == [r"my\_brier $\downarrow$", "sure"]
    assert rows[0] == ["base", "80.0", "0.320", "0.278"]
    assert rows[1] == [
        r"{[}x{]}\_50\% \& \$\texttt{\char92}input\{y\}",
        r"\textbf{91.0} $\pm$ 1.0\rlap{$^\dagger$}",
        r"\textbf{0.188} $\pm$ 0.012\rlap{$^\dagger$}",
        r"0.278 $\pm$ 0.000",
    ]
    assert rows[2] == ["near", "80.1", "0.319", "0.278"]
    with pytest.raises(ValueError, match="must end in"):
        kt.Report.from_predictions([0], [ROW]).save(tmp_path / "report.tex")


@pytest.mark.slow
def test_the_example_writes_its_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "examples" / "compare_seeds.py"))["comparison"]
    table = result.to_frame().set_index(["metric", "model"])
    assert table.runs.tolist() == [3] * 8
    assert table.value["top_1_accuracy", "wide"] > 0.85
    assert table.value["macro_f1", "wide"] > 0.85
    assert table.difference["brier_score", "wide"] < 0
    assert "wide & \\textbf{" in (tmp_path / "table.tex").read_text()
