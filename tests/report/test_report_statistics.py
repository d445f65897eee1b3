"""Intervals and comparisons, against SciPy, the definitions and simulation."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import close
from report_helpers import ROW, analyse, leaves, tied_data
from scipy import stats

import keras_topk as kt

pytestmark = pytest.mark.slow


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


def test_a_share_that_is_1_in_every_row_does_not_read_as_certain():
    wilson = stats.binomtest(12, 12).proportion_ci(method="wilson")
    groups = analyse([0] * 12, [ROW] * 12)["top_1_label_share_by_confidence"]["groups"]
    assert [group["interval"] for group in groups if group["rows"]] == [close(list(wilson))]
    (line,) = kt.compare([0] * 12, {"a": [ROW] * 12}, metrics=[kt.NDCG(2)]).to_dict()["results"]
    assert [line["low"], line["high"]] == close(list(wilson))


def test_weighted_clusters_follow_the_definition(rng):
    ids, scores = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    weights, clusters, sites = rng.random(200), rng.integers(0, 12, 200), rng.integers(0, 2, 200)
    report = analyse(ids, scores, sample_weight=weights, clusters=clusters, groups={"site": sites})

    def kish(rows):
        sizes = np.bincount(clusters[rows], weights[rows])
        return sizes.sum() ** 2 / (sizes**2).sum()

    def mean_and_variance(s, rows):
        mean = np.average(s[rows], weights=weights[rows])
        units = pd.Series(weights * (s - mean))[rows].groupby(clusters[rows]).sum()
        return mean, kish(rows) / (kish(rows) - 1) * (units**2).sum() / weights[rows].sum() ** 2

    for site in (0, 1):
        rows = sites == site
        mean, variance = mean_and_variance(-np.log(scores[np.arange(200), ids]), rows)
        expected = stats.t.interval(0.95, kish(rows) - 1, mean, variance**0.5)
        assert report["cross_entropy_by_site"]["groups"][site]["interval"] == close(list(expected))

        mean, variance = mean_and_variance(scores.argmax(1) == ids, rows)
        n = min(mean * (1 - mean) / variance, rows.sum())
        n *= (stats.norm.ppf(0.975) / stats.t.ppf(0.975, kish(rows) - 1)) ** 2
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
        for entry, rows in [
            (report[name], ...),
            (report[f"{name}_by_site"]["groups"][1], sites == 1),
        ]:
            test, difference = stats.ttest_rel(a[rows], b[rows]), entry["difference"]
            gains, interval, p_value = (a - b)[rows], test.confidence_interval(), test.pvalue
            if name == "top_1_accuracy":
                error = np.hypot(stats.sem(gains), 1 / len(gains))
                interval = stats.t.interval(0.95, test.df, gains.mean(), error)
                p_value = 2 * stats.t.sf(abs(gains.mean()) / error, test.df)
            assert difference["value"] == close(gains.mean())
            assert difference["interval"] == close(list(interval))
            assert difference["p_value"] == close(p_value)
        if name == "top_1_accuracy":
            changes = [report["mistakes"][key] for key in ("fixed", "broken")]
            assert changes == close([(a - b).clip(0).sum(), (b - a).clip(0).sum()], 1e-5)


def test_the_references_values_are_those_of_its_own_report():
    votes, *noise = tied_data(3)
    ours, theirs = (votes + x + 1 for x in noise)  # better than chance, so each has a temperature
    options = {"metrics": [kt.Perplexity()], "clusters": np.arange(200) // 4}
    report, alone = (
        analyse(votes, ours, reference=theirs, **options),
        analyse(votes, theirs, **options),
    )
    names = [name for name, x in alone.items() if isinstance(x, dict) and "value" in x]
    assert len(names) == 30
    for name in names:
        entry, groups = report[name], alone[name].pop("groups", [])
        assert leaves(entry["reference"]) == close(leaves(alone[name]))
        assert entry["difference"]["value"] == close(entry["value"] - alone[name]["value"])
        theirs = [
            group["reference"] | {"label": group["label"]} for group in entry.get("groups", [])
        ]
        assert leaves(theirs) == close(leaves(groups))
    p_value = close(report["cross_entropy"]["difference"]["p_value"])
    assert [*report["perplexity"]["difference"].values()][1:] == [None, p_value]
    for name in ("calibration_error", "macro_f1", "top_1_accuracy_by_class"):
        assert (
            report[name]["difference"]["interval"] is report[name]["difference"]["p_value"] is None
        )


def test_a_model_does_not_differ_from_itself():
    votes, scores = tied_data()
    difference = analyse(votes, scores, reference=scores)["brier_score"]["difference"]
    assert difference == {"value": 0, "interval": [0, 0], "p_value": 1}


def test_rounding_is_no_difference_but_a_small_score_is():
    rows = np.array([[0.7, 0.2, 0.1]] * 50, "float32")
    tiny = kt.RowMean(lambda _, q: 1e-12 * q[:, 0], name="tiny")
    nudged = rows + np.float32([2e-7, 0, 0])
    report = analyse([0] * 50, nudged, reference=rows, metrics=[tiny])
    difference = report["cross_entropy"]["difference"]
    assert (difference["value"] < 0, difference["p_value"]) == (True, 1)
    assert report["mistakes"]["worsened_rows"] == []
    report = analyse([0] * 50, rows + np.float32([0.1, -0.1, 0]), reference=rows, metrics=[tiny])
    assert report["tiny"]["difference"]["p_value"] < 1e-9


@pytest.mark.parametrize("units", [2, 5, 6])
def test_no_p_value_is_below_the_sign_tests(units):
    rows, clusters = 3 * units, np.arange(3 * units) // 3
    report = analyse([0] * rows, [ROW] * rows, reference=[ROW[::-1]] * rows, clusters=clusters)
    for name, sign, widest in [("top_1_accuracy", 1, 1), ("brier_score", -1, 2)]:
        difference = report[name]["difference"]
        assert difference["p_value"] >= stats.binomtest(units, units).pvalue - 1e-12
        low, high = sorted(sign * bound for bound in difference["interval"])
        assert (low > 0) == (difference["p_value"] < 0.05) == (units == 6)
        assert high <= widest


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
        entries = report[f"{name}_by_run"]["groups"]
        low, high = np.transpose([entry["interval"] for entry in entries])
        covered = np.mean((low <= true_value) & (true_value <= high))
        different = np.mean([entry["difference"]["p_value"] < 0.05 for entry in entries])
        print(f"{design}, {name}: {covered:.1%} covered, {different:.1%} called different")
        assert 0.93 <= covered <= 0.97
        assert 0.03 < different < 0.07


def as_scores(is_right):
    return np.where(is_right.reshape(-1, 1), np.float32([0.8, 0.2]), np.float32([0.2, 0.8]))


@pytest.mark.parametrize("rows", [2, 3, 6, 10, 30, 100, 1000])
@pytest.mark.parametrize("accuracy", [0.5, 0.95])
def test_equal_models_rarely_differ_on_few_rows_or_many(rng, rows, accuracy):
    trials = min(4000, 1_000_000 // rows)
    models = {name: as_scores(rng.random((trials, rows)) < accuracy) for name in "ab"}
    labels, groups = np.zeros(trials * rows, "int32"), {"trial": np.arange(trials).repeat(rows)}
    metrics = [kt.TopKCategoricalAccuracy(1), kt.BrierScore()]
    table = kt.compare(labels, models, groups=groups, metrics=metrics).to_frame()
    for name, lines in table.query("model == 'b' and grouping == 'trial'").groupby("metric"):
        different = lines.p_value < 0.05
        print(f"{rows} rows at {accuracy}, {name}: {different.mean():.1%} called different")
        assert different.mean() <= 0.065
        assert different.mean() > 0.03 or rows < 1000
        assert different.equals((lines.difference_low > 0) | (lines.difference_high < 0))


@pytest.mark.parametrize("clusters", [3, 5, 10, 40])
def test_accuracy_intervals_cover_with_few_clusters(rng, clusters):
    is_right = rng.random((RUNS, clusters, 10)) < rng.beta(3, 1, (RUNS, clusters, 1))
    row = np.arange(is_right.size)
    table = kt.compare(
        0 * row,
        {"model": as_scores(is_right)},
        metrics=[kt.TopKCategoricalAccuracy(1)],
        groups={"trial": row // (10 * clusters)},
        clusters=row // 10,
    ).to_frame()[1:]
    covered = np.mean((table.low <= 0.75) & (table.high >= 0.75))
    print(f"{clusters} clusters: {covered:.1%} covered")
    assert 0.93 <= covered < (0.999 if clusters < 10 else 0.97)


CLUSTER_SIZES = {
    "one of 1,000 and 39 of 25": lambda rng: np.array([1000, *[25] * 39]),
    "10 lognormal": lambda rng: np.ceil(rng.lognormal(3, 1, 10)),
    "30 lognormal": lambda rng: np.ceil(rng.lognormal(3, 1, 30)),
    "100 of Zipf size": lambda rng: np.ceil(300 / np.arange(1, 101)),
}


@pytest.mark.parametrize("design", CLUSTER_SIZES)
def test_equal_models_rarely_differ_over_unequal_clusters(rng, design):
    sizes = np.array([CLUSTER_SIZES[design](rng) for _ in range(1000)], int)
    clusters = np.arange(sizes.size).repeat(sizes.ravel())
    models = {
        name: as_scores(rng.random(len(clusters)) < rng.beta(3, 1, sizes.size)[clusters])
        for name in "ab"
    }
    options = {"groups": {"trial": clusters // sizes.shape[1]}, "clusters": clusters}
    metrics = [kt.TopKCategoricalAccuracy(1), kt.BrierScore()]
    table = kt.compare(0 * clusters, models, metrics=metrics, **options).to_frame()
    for name, lines in table.query("model == 'b' and grouping == 'trial'").groupby("metric"):
        print(f"{design}, {name}: {(lines.p_value < 0.05).mean():.1%} called different")
        assert 0.005 < (lines.p_value < 0.05).mean() <= 0.08


def test_reliability_bins_get_wilsons_interval_on_hard_labels():
    wilson = stats.binomtest(11, 12).proportion_ci(method="wilson")
    groups = analyse([0] * 11 + [1], [ROW] * 12)["top_1_label_share_by_confidence"]["groups"]
    assert [group["interval"] for group in groups if group["rows"]] == [close(list(wilson))]


def test_equal_groups_are_rarely_blamed_and_a_weak_one_is_named(rng):
    blamed, sizes = [], [(200, 20), (20, 200), (5, 800)]
    for _ in range(8):  # every grouping shuffles the same rows, and so is a trial of its own
        is_right = rng.random(4000) < 0.8
        groups = {
            f"{count} groups, trial {trial}": rng.permutation(np.arange(count).repeat(size))
            for count, size in sizes
            for trial in range(12)
        }
        standouts = analyse([0] * 4000, as_scores(is_right), groups=groups)["standouts"]
        blamed += [standouts[name]["lowest"] is not None for name in groups]
    print(f"equal groups blamed in {np.mean(blamed):.1%} of {len(blamed)} trials")
    assert np.mean(blamed) <= 0.06

    sites, before = np.arange(4000) // 20, as_scores(is_right)
    sites[0], is_right[0] = 200, False  # lower still, but on one row
    is_right[sites == 7] = np.arange(20) < 2
    report = analyse([0] * 4000, as_scores(is_right), reference=before, groups={"site": sites})
    assert report["standouts"]["site"] == {"lowest": 7, "worsened": [7]}


@pytest.mark.parametrize("hits", [9, 10, 11, 12])
def test_the_lowest_group_follows_the_binomial_tail(hits):
    is_right = np.arange(20) < np.array([[hits], [17], [17], [17], [17]])
    report = analyse([0] * 100, as_scores(is_right), groups={"site": np.arange(100) // 20})
    is_named = stats.binom.cdf(hits, 20, is_right.mean()) < 0.05 / 5
    assert is_named == (hits <= 10)
    assert report["standouts"]["site"]["lowest"] == (0 if is_named else None)


def test_a_difference_is_claimed_only_where_its_interval_excludes_0():
    right, wrong = ROW, ROW[::-1]
    for fixed, broken, words in [
        (9, 1, "is better than"),
        (1, 9, "is worse than"),
        (6, 4, "cannot tell whether"),
    ]:
        ours, theirs = [right] * fixed + [wrong] * broken, [wrong] * fixed + [right] * broken
        opening = " ".join(
            str(kt.Report.from_predictions([0] * 10, ours, reference=theirs)).split()
        )
        assert re.search(
            f"fixes {fixed} rows? that the reference gets wrong, and breaks {broken}", opening
        )
        assert re.findall("is better than|is worse than|cannot tell whether", opening) == [words]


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
    entries = [
        *(report[key] for key in ("brier_score", "cross_entropy", "calibration_error")),
        baselines["brier_floor"],
        baselines["one_voter"]["top_1_accuracy"]["model"],
        *(baselines["best_constant_guess"][key] for key in ("brier_score", "cross_entropy")),
    ]
    assert [entry["value"] for entry in entries] == close(expected, 1e-5)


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


def test_with_clusters_100_percent_is_as_certain_as_the_accuracy_beside_it():
    row = np.arange(1000)
    ours, theirs = as_scores(row >= 0), as_scores(row > 0)
    top_1 = analyse(0 * row, ours, reference=theirs, clusters=row // 50)["top_1_accuracy"]
    assert top_1["interval"][0] > top_1["reference"]["interval"][0] > 0.99

    # Where mistakes take a whole cluster, or none shows otherwise, there are only 20 trials.
    of_20 = stats.binomtest(20, 20).proportion_ci(method="wilson").low
    for options in ({"reference": as_scores(row >= 100)}, {}):
        top_1 = analyse(0 * row, ours, clusters=row // 50, **options)["top_1_accuracy"]
        assert of_20 - 0.03 < top_1["interval"][0] < of_20


@pytest.mark.parametrize("correlation", [0.001, 0.05, 0.3])
def test_intervals_near_100_percent_cover_with_clusters(rng, correlation):
    size = 1 / correlation - 1
    is_right = rng.random((1000, 20, 25)) < rng.beta(0.995 * size, 0.005 * size, (1000, 20, 1))
    row = np.arange(is_right.size)
    table = kt.compare(
        0 * row,
        {"model": as_scores(is_right)},
        metrics=[kt.TopKCategoricalAccuracy(1)],
        groups={"trial": row // 500},
        clusters=row // 25,
    ).to_frame()[1:]
    covered = np.mean((table.low <= 0.995) & (table.high >= 0.995))
    lowest = table.low[table.value == 1].min()
    print(f"correlation {correlation}: {covered:.1%} covered; 100% reaches down to {lowest:.1%}")
    assert covered >= 0.93
    assert lowest > 0.9
