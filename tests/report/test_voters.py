"""What a report says about the voters, and when it declines to."""

import itertools

import numpy as np
import pandas as pd
import pytest
from report_helpers import analyse

import keras_topk as kt
from keras_topk.report.compute import voters
from keras_topk.report.compute.vote_entries import VoteEntries

pytestmark = pytest.mark.any_backend
ESTIMATES = ["one_voter", "brier_floor", "krippendorff_alpha", "voters_match_by_class"]


def baselines_of(votes, **options):
    scores = np.full(np.shape(votes), 1 / np.shape(votes)[-1])
    return analyse(votes, scores, **options)["baselines"]


def alpha_of(votes, **options):
    return baselines_of(votes, **options)["krippendorff_alpha"]["value"]


def alpha_of_package(votes):
    krippendorff = pytest.importorskip("krippendorff")
    return krippendorff.alpha(value_counts=votes, level_of_measurement="nominal")


def crowd(rng, rows, totals, classes=4, spread=0.5):
    return rng.multinomial(totals, rng.dirichlet([spread] * classes, rows))


@pytest.mark.parametrize("rows", [6, 200, 40_000])
def test_alpha_equals_the_krippendorff_package(rng, rows):
    votes = crowd(rng, rows, np.arange(rows) % 7)[::-1]  # some rows have no vote, and some one
    assert alpha_of(votes) == pytest.approx(alpha_of_package(votes), abs=1e-9)


def test_alpha_on_real_votes(data_folder):
    crema_d = pd.read_csv(data_folder / "cremad/tabulatedVotes.csv")[[*"ADFHNS"]].to_numpy()
    for votes in (crema_d, np.load(data_folder / "cifar10h/cifar10h-counts.npy")):
        assert alpha_of(votes) == pytest.approx(alpha_of_package(votes), abs=1e-9)


def test_alpha_at_its_ends():
    assert alpha_of([[3, 0], [0, 2]]) == 1
    assert alpha_of([[1, 1], [1, 1]], voters=2) == pytest.approx(-0.5)
    assert alpha_of([[3, 0], [2, 0]]) is None


def test_a_weight_counts_a_row_that_many_times(rng):
    votes, weights = crowd(rng, 2000, 5), rng.integers(0, 4, 2000)
    weights[votes.max(1) == 5] *= 3
    alpha = alpha_of(votes, sample_weight=weights)
    assert alpha == pytest.approx(alpha_of_package(votes.repeat(weights, 0)), abs=1e-4)
    assert alpha == pytest.approx(alpha_of(votes, sample_weight=weights / 1000), abs=1e-12)
    assert alpha > alpha_of(votes) + 0.1


def test_how_often_two_voters_match_by_class_equals_brute_force(rng):
    votes = np.pad(crowd(rng, 120, rng.integers(1, 6, 120)), [(0, 0), (0, 1)])
    weights = rng.random(120)
    sums = np.zeros((2, 5))
    for row, weight in zip(votes, weights, strict=True):
        if pairs := list(itertools.combinations(np.repeat(range(5), row), 2)):
            part = weight * (row == row.max()) / np.sum(row == row.max())
            sums += [part * np.mean([a == b for a, b in pairs]), part]
    groups = baselines_of(votes, sample_weight=weights)["voters_match_by_class"]["groups"]
    assert [group["value"] for group in groups[:4]] == pytest.approx(sums[0, :4] / sums[1, :4])
    assert (groups[4]["label"], groups[4]["value"]) == ("4", None)


def test_labels_that_are_no_votes_say_nothing_about_voters():
    for labels in (np.eye(2), [[0.7, 0.3], [0.2, 0.8]], [[1, 1], [1, 0]]):
        baselines = baselines_of(labels)
        assert [baselines[key] for key in ESTIMATES] == [None] * 4
        assert not baselines["has_extra_votes_on_disputes"]


def collected(rng, rows, is_settled, most, spread=0.5):
    """Votes that are drawn one at a time, until a row is settled or has the most allowed."""
    shares = rng.dirichlet([spread] * 4, rows)
    votes = rng.multinomial(2, shares)
    for _ in range(most - 2):
        votes += rng.multinomial(np.where(is_settled(np.sort(votes)), 0, 1), shares)
    return votes


STOPPING_RULES = {
    "a third vote breaks a tie": (lambda x: x[:, -1] == 2, 3),
    "three more on a dispute": (lambda x: x[:, -2] == 0, 5),
    "until two match": (lambda x: x[:, -1] == 2, 5),
    "until three match": (lambda x: x[:, -1] == 3, 9),
    "until one leads by two": (lambda x: x[:, -1] - x[:, -2] == 2, 9),
}
BLIND_TOTALS = {
    "always three": lambda rng, rows: 3,
    "two or three": lambda rng, rows: rng.integers(2, 4, rows),
    "two, and rarely ten": lambda rng, rows: np.where(rng.random(rows) < 0.05, 10, 2),
    "skewed": lambda rng, rows: 1 + rng.geometric(0.3, rows),
}


@pytest.mark.parametrize("rule", STOPPING_RULES)
def test_extra_votes_on_disputes_withhold_the_estimates(rng, rule):
    for rows in (30, 1000):
        baselines = baselines_of(collected(rng, rows, *STOPPING_RULES[rule]))
        assert baselines["has_extra_votes_on_disputes"]
        assert [baselines[key] for key in ESTIMATES] == [None] * 4
        assert baselines["best_constant_guess"]["top_1_accuracy"]["value"] > 0


@pytest.mark.parametrize("totals", BLIND_TOTALS)
def test_totals_that_do_not_depend_on_the_votes_keep_the_estimates(rng, totals):
    for rows in (30, 1000):
        baselines = baselines_of(crowd(rng, rows, BLIND_TOTALS[totals](rng, rows)))
        assert not baselines["has_extra_votes_on_disputes"]
        assert None not in [baselines[key] for key in ESTIMATES]


def is_withheld_and_matching(votes):
    """The rule alone, as thousands of whole reports would take minutes."""
    entries, check = VoteEntries(votes), voters._DisputeCheck()
    matching = voters._share_of_matching_pairs(entries)
    check.add(entries.total, matching)
    return check.has_extra_votes_on_disputes(), matching.mean()


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "runs"), [(30, 500), (100, 100), (1000, 20)])
def test_how_often_the_estimates_are_withheld(rng, rows, runs):
    def rate(draw, *arguments):
        return np.mean([is_withheld_and_matching(draw(*arguments))[0] for _ in range(runs)])

    def blind(totals, spread):
        return crowd(rng, rows, totals(rng, rows), spread=spread)

    spreads = (0.05, 0.5, 3)  # two voters then match 88%, 50% and 31% of the time
    rules = itertools.product(STOPPING_RULES.values(), spreads)
    found = min(rate(collected, rng, rows, *rule, spread) for rule, spread in rules)
    false = max(rate(blind, *x) for x in itertools.product(BLIND_TOTALS.values(), spreads))
    print(f"\n{rows} rows: withheld at least {found:.1%} with a rule, at most {false:.1%} without")
    assert found >= 0.95 and false <= 0.03


@pytest.mark.parametrize(("share", "is_noticed", "seeming"), [(1, True, 0.625), (0.5, False, 0.56)])
def test_how_much_a_tie_breaker_flatters_voters_who_match_half_the_time(
    rng, share, is_noticed, seeming
):
    votes = collected(rng, 20_000, lambda x: (x[:, -1] == 2) | (rng.random(len(x)) > share), 3)
    assert is_withheld_and_matching(votes) == (is_noticed, pytest.approx(seeming, abs=0.01))


def test_too_few_rows_or_unanimous_ones_show_no_disputes():
    few = [[2, 0]] * 20 + [[2, 1]] * 9
    unanimous = [[2, 0], [0, 7]] * 50
    for votes in (few, unanimous):
        assert baselines_of(votes)["brier_floor"]
    assert not baselines_of([*few, [2, 1]])["brier_floor"]


@pytest.mark.parametrize("rounded", [np.round, np.floor])
def test_rounded_percentages_are_not_taken_for_a_hundred_voters(rng, rounded):
    percentages = rounded(crowd(rng, 200, 7) / 7 * 100)
    with pytest.raises(ValueError, match=r"rounded percentages.*voters=False"):
        baselines_of(percentages)
    assert baselines_of(percentages, voters=False)["brier_floor"] is None
    assert baselines_of(percentages, voters=percentages.sum(1))["brier_floor"]
    scores = np.full((200, 4), 0.25)
    assert len(kt.compare(percentages, {"a": scores}).to_frame())


@pytest.mark.parametrize(
    ("totals", "classes"), [([100], 4), ([90, 100, 110], 4), ([49, 50, 51], 4), ([3, 5], 1000)]
)
def test_other_totals_are_votes(rng, totals, classes):
    assert baselines_of(crowd(rng, 60, rng.choice(totals, 60), classes))["brier_floor"]
