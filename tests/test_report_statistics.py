"""Intervals and comparisons, against SciPy, the definitions and simulation."""

import numpy as np
import pandas as pd
import pytest
from helpers import close
from report_helpers import ROW, analyse, leaves, tied_data
from scipy import stats

import keras_topk as kt

pytestmark = pytest.mark.any_backend


def test_intervals_equal_scipy_and_ignore_the_scale_of_the_weights(rng):
    ids, scores = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    wilson = stats.binomtest(np.sum(scores.argmax(1) == ids), 200).proportion_ci(method="wilson")
    student = stats.ttest_1samp(scores[np.arange(200), ids], 0).confidence_interval()
    for options in [{"sample_weight": w} for w in (1, 1000, 1e-170, 1e160)] + [
        {"clusters": range(200)}
    ]:
        report = analyse(ids, scores, **options)
        assert report["top_1_accuracy"]["interval"] == close(list(wilson))
        assert report["distribution_overlap"]["interval"] == close(list(student))
        total = 200 * options.get("sample_weight", 1)
        assert report["top_1_accuracy"]["support"] == pytest.approx(total, rel=1e-12, abs=0)


def test_one_row_or_one_cluster_does_not_read_as_certain():
    for report in (analyse([0], [ROW]), analyse([0] * 50, [ROW] * 50, clusters=["a"] * 50)):
        assert report["top_1_accuracy"]["interval"] == close([0.2065, 1], 1e-4)
        assert report["distribution_overlap"]["interval"] is None


def test_weighted_clusters_follow_the_definition(rng):
    ids, scores = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    weights, clusters, sites = rng.random(200), rng.integers(0, 12, 200), rng.integers(0, 2, 200)
    report = analyse(ids, scores, sample_weight=weights, clusters=clusters, groups={"site": sites})

    def mean_and_variance(s, rows):
        mean = np.average(s[rows], weights=weights[rows])
        units = pd.Series(weights * (s - mean))[rows].groupby(clusters[rows]).sum()
        return mean, len(units) / (len(units) - 1) * (units**2).sum() / weights[rows].sum() ** 2

    for site in (0, 1):
        rows = sites == site
        mean, variance = mean_and_variance(-np.log(scores[np.arange(200), ids]), rows)
        expected = stats.t.interval(0.95, len(set(clusters[rows])) - 1, mean, variance**0.5)
        assert report["cross_entropy_by_site"]["groups"][site]["interval"] == close(list(expected))

        mean, variance = mean_and_variance(scores.argmax(1) == ids, rows)
        n = min(mean * (1 - mean) / variance, rows.sum())
        for bound in report["top_1_accuracy_by_site"]["groups"][site]["interval"]:
            # Wilson's bounds are where the score test reaches 5%.
            assert abs(bound - mean) / (bound * (1 - bound) / n) ** 0.5 == close(
                stats.norm.ppf(0.975)
            )


def test_differences_equal_scipys_paired_test(rng):
    (votes, ours, theirs), sites = tied_data(3), rng.integers(0, 2, 200)
    report = analyse(votes, ours, reference=theirs, groups={"site": sites})
    for name, scores_of in [
        ("top_1_accuracy", lambda x: kt.functional.top_k_categorical_accuracy(votes, x, k=1)),
        ("brier_score", lambda x: kt.functional.brier_score(votes, x)),
    ]:
        a, b = (np.array(scores_of(x), float) for x in (ours, theirs))
        for figure, rows in [
            (report[name], ...),
            (report[f"{name}_by_site"]["groups"][1], sites == 1),
        ]:
            test, difference = stats.ttest_rel(a[rows], b[rows]), figure["difference"]
            assert difference["value"] == close(np.mean((a - b)[rows]))
            assert difference["interval"] == close(list(test.confidence_interval()))
            assert difference["p_value"] == close(test.pvalue)
        if name == "top_1_accuracy":
            changes = [report["mistakes"][key] for key in ("fixed", "broken")]
            assert changes == close([(a - b).clip(0).sum(), (b - a).clip(0).sum()], 1e-5)


def test_the_references_figures_are_those_of_its_own_report():
    votes, ours, theirs = tied_data(3)
    options = {"metrics": [kt.Perplexity()], "clusters": np.arange(200) // 4}
    report, alone = (
        analyse(votes, ours, reference=theirs, **options),
        analyse(votes, theirs, **options),
    )
    names = [name for name, x in alone.items() if isinstance(x, dict) and "value" in x]
    assert len(names) == 25
    for name in names:
        figure, groups = report[name], alone[name].pop("groups", [])
        assert leaves(figure["reference"]) == close(leaves(alone[name]))
        assert figure["difference"]["value"] == close(figure["value"] - alone[name]["value"])
        theirs = [
            group["reference"] | {"label": group["label"]} for group in figure.get("groups", [])
        ]
        assert leaves(theirs) == close(leaves(groups))
    for name in ("calibration_error", "perplexity", "top_1_accuracy_by_class"):
        assert (
            report[name]["difference"]["interval"] is report[name]["difference"]["p_value"] is None
        )


def test_a_model_does_not_differ_from_itself():
    votes, scores = tied_data()
    difference = analyse(votes, scores, reference=scores)["top_1_accuracy"]["difference"]
    assert difference == {"value": 0, "interval": [0, 0], "p_value": 1}


RUNS = 2000


def simulated(rng, design):
    """Chances of being right, of shape (runs, units, rows), the true accuracy, and options."""
    if design == "weights":  # a rare, hard class, weighted up to balance
        is_rare = rng.random((RUNS, 300, 1)) < 0.1
        weights = np.where(is_rare, 5, 1 / 1.8).ravel()
        return np.where(is_rare, 0.5, 0.9), 0.7, {"sample_weight": weights}
    chances = np.broadcast_to(rng.beta(3, 1, (RUNS, 40, 1)), (RUNS, 40, 8))
    clusters = np.arange(RUNS * 40).repeat(8)
    return chances, 0.75, {"clusters": clusters} if design == "clusters" else {}


@pytest.mark.parametrize("design", ["weights", "clusters", "sequences"])
def test_intervals_cover_95_in_100_and_equal_models_rarely_differ(rng, design):
    chances, truth, options = simulated(rng, design)
    # Each model has its own good and bad units, so that the differences are correlated too.
    other = chances if design == "weights" else simulated(rng, design)[0]
    shape = (-1, 8) if design == "sequences" else (-1,)
    ours, theirs = (
        np.where(rng.random(x.shape) < x, 0.8, 0.2).reshape(shape) for x in (chances, other)
    )
    runs = np.arange(RUNS).repeat(len(ours) // RUNS)  # each run is a group of one report
    ours, theirs = (np.stack([x, 1 - x], -1).astype("float32") for x in (ours, theirs))
    labels = np.zeros(ours.shape[:-1], "int32")
    report = analyse(labels, ours, reference=theirs, groups={"run": runs}, **options)
    for name, true_value in [("top_1_accuracy", truth), ("brier_score", 1.28 - 1.2 * truth)]:
        figures = report[f"{name}_by_run"]["groups"]
        low, high = np.transpose([figure["interval"] for figure in figures])
        covered = np.mean((low <= true_value) & (true_value <= high))
        different = np.mean([figure["difference"]["p_value"] < 0.05 for figure in figures])
        print(f"{design}, {name}: {covered:.1%} covered, {different:.1%} called different")
        assert 0.93 <= covered <= 0.97
        assert 0.03 < different < 0.07


def test_a_difference_is_claimed_only_where_its_interval_excludes_0():
    right, wrong = ROW, ROW[::-1]
    for fixed, broken, words in [
        (9, 1, "better than"),
        (1, 9, "worse than"),
        (6, 4, "cannot tell"),
    ]:
        ours, theirs = [right] * fixed + [wrong] * broken, [wrong] * fixed + [right] * broken
        opening = str(kt.Report.from_predictions([0] * 10, ours, reference=theirs)).split("\n\n")[0]
        assert 3 <= len(opening.splitlines()) <= 5
        assert f"{fixed} of the rows fixed and {broken} broken" in opening
        assert [x for x in ("better than", "worse than", "cannot tell") if x in opening] == [words]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cifar10h", [0.172347, 0.513528, 0.064803, 0.076470, 0.926896, 0.899926, 2.302213]),
        ("cremad", [0.695547, 3.186124, 0.150878, 0.414760, 0.576654, 0.820119, 1.754408]),
    ],
)
def test_real_baselines(data_folder, name, expected):
    if name == "cremad":
        votes, scores = read_cremad(data_folder)[::-2]
    else:
        files = "cifar10h-counts.npy", "cifar10_test_set_pyx.npy"
        votes, scores = (np.load(data_folder / name / file) for file in files)
    report = analyse(votes, scores)
    baselines = report["baselines"]
    figures = [
        *(report[key] for key in ("brier_score", "cross_entropy", "calibration_error")),
        baselines["brier_floor"],
        baselines["one_voter"]["top_1_accuracy"]["model"],
        *(baselines["best_constant_guess"][key] for key in ("brier_score", "cross_entropy")),
    ]
    assert [figure["value"] for figure in figures] == close(expected, 1e-5)


def read_cremad(folder):
    """The votes of those who heard the voice, saw the face, and did both."""
    table = pd.read_csv(folder / "cremad" / "tabulatedVotes.csv", index_col=0)
    channels = table.groupby(table.index // 100_000)
    return [rows.set_index("fileName").sort_index()[list("ADFHNS")] for _, rows in channels]


def test_real_comparison(data_folder):
    voice, face, both = read_cremad(data_folder)
    for clusters, interval in [
        (None, [0.195531, 0.222188]),
        (both.index.str[:4], [0.190354, 0.227365]),
    ]:
        report = analyse(both, face, reference=voice, clusters=clusters)
        difference = report["top_1_accuracy"]["difference"]
        assert [difference["value"], *difference["interval"]] == close([0.208860, *interval], 1e-5)
