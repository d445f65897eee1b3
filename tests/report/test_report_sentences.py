"""What a report and a comparison conclude, in the words that people read."""

import re

import numpy as np
import pytest

import keras_topk as kt
from keras_topk.report.text import formats

pytestmark = pytest.mark.any_backend
RIGHT, WRONG = [0.8, 0.2], [0.2, 0.8]
SEED = "so another seed may give another result"
NOT_EQUAL = "may still differ"


def in_one_line(text):
    return " ".join(str(text).split())


def printed(*args, **options):
    return str(kt.Report.from_predictions(*args, **options))


def conclusions(*args, **options):
    """What is printed above the tables, as one line."""
    return in_one_line(printed(*args, **options).partition("\nAll metrics\n")[0])


def table(text, title):
    """Its lines below the header, as words."""
    lines = text.partition(f"\n{title}\n")[2].partition("\n\n")[0].splitlines()
    return [line.split() for line in lines[1:]]


def right_in(right, rows):
    """Predictions for rows of class 0."""
    return [RIGHT] * right + [WRONG] * (rows - right)


def test_two_fixed_rows_give_no_verdict_and_claim_no_equality():
    text = conclusions([0, 0], right_in(2, 2), reference=right_in(0, 2))
    assert "cannot tell whether the model is better or worse than the reference" in text
    assert NOT_EQUAL in text
    assert "is better than" not in text
    assert "fell" not in text


@pytest.mark.parametrize(("ours", "theirs", "word"), [(90, 70, "better"), (70, 90, "worse")])
def test_many_rows_give_a_verdict_that_names_its_single_run(ours, theirs, word):
    text = conclusions([0] * 100, right_in(ours, 100), reference=right_in(theirs, 100))
    assert f"The model is {word} than the reference on top-1 accuracy and Brier score." in text
    assert f"{ours}.0% against the reference's {theirs}.0% ({ours - theirs:+}.0 points" in text
    assert SEED in text
    assert NOT_EQUAL not in text


def test_brier_gets_a_verdict_where_the_accuracy_has_none():
    text = conclusions([[7, 3]] * 200, [[0.99, 0.01]] * 200, reference=[[0.7, 0.3]] * 200)
    assert "worse than the reference on Brier score; on label share the data cannot tell" in text
    assert "Brier score is 0.588 against the reference's 0.420" in text


def test_a_gain_beside_a_loss_is_called_mixed():
    timid, bold = [[0.51, 0.49]] * 200, [[0.99, 0.01]] * 180 + [[0.4, 0.6]] * 20
    assert (
        "The result is mixed: the model is better than the reference on top-1 accuracy, but worse "
        "on Brier score."
    ) in conclusions([0] * 200, timid, reference=bold)


@pytest.mark.parametrize(("direction", "word"), [("up", "better"), ("down", "worse")])
def test_each_own_metric_is_judged_in_its_direction(direction, word):
    own = [kt.RowMean(lambda _, q: q[:, 0], name=x, direction=direction) for x in ("Mine", "next")]
    text = conclusions([0] * 100, right_in(90, 100), reference=right_in(70, 100), metrics=own)
    assert re.search(f"{word} on Mine(,| and) next", text.replace(" than the reference", ""))


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ([2, 1], "no verdict by mine: with only 3 votes per row"),
        ([40, 20], "better than the reference on mine"),
        ([0.7, 0.3], "Trust mine only if the labels are exact"),
    ],
)
@pytest.mark.parametrize("kind", [kt.DistributionOverlap, kt.JensenShannonDistance])
def test_few_votes_give_no_verdict_by_a_metric_that_needs_many(kind, label, expected):
    labels, ours, theirs = [label] * 50, [RIGHT] * 50, [WRONG] * 50
    options = {"metrics": [kind(name="mine")]}
    text = conclusions(labels, ours, reference=theirs, **options)
    assert expected in text
    assert ("on mine" in text) != ("no verdict" in expected)
    text = in_one_line(kt.compare(labels, {"old": theirs, "new": ours}, **options))
    assert expected.replace("the reference", '"old"') in text
    assert ("on mine" in text) != ("no verdict" in expected)


def test_a_metric_that_every_report_has_is_judged_once():
    options = {"reference": right_in(70, 100), "metrics": [kt.TopKCategoricalAccuracy(1)]}
    text = printed([0] * 100, right_in(90, 100), **options)
    assert "better than the reference on top-1 accuracy and Brier score." in text
    assert [line[0] for line in table(text, "All metrics")].count("top_1_accuracy") == 1


def test_a_hard_label_is_too_few_votes():
    own = [kt.DistributionOverlap(name="mine")]
    text = conclusions([0] * 50, [RIGHT] * 50, reference=[WRONG] * 50, metrics=own)
    assert "no verdict by mine: with only 1 vote per row" in text


@pytest.mark.parametrize("rows", [2, 200])
def test_votes_lead_with_how_often_the_model_matches_a_voter(rows):
    assert (
        "How good is it? - The model picks the same class as a voter 75.0% of the time. Two voters "
        "pick the same class 50.0% of the time."
    ) in conclusions([[3, 1]] * rows, [RIGHT] * rows)


def test_two_voters_are_set_beside_the_model_on_the_same_rows():
    text = conclusions([[3, 1], [0, 1]], [RIGHT] * 2)
    assert "a voter 37.5% of the time" in text
    assert "or more it does so 75.0% of the time, and two voters pick the same class 50.0%" in text


@pytest.mark.parametrize(
    ("guess", "rows", "expected"),
    [
        (RIGHT, 99, "is ahead of"),
        (WRONG, 99, "is behind a"),
        (RIGHT, 2, "cannot tell which is ahead"),
    ],
)
def test_the_verdict_against_one_voter(guess, rows, expected):
    assert expected in conclusions([[4, 1]] * rows, [guess] * rows)


def test_ties_are_named_only_where_they_lift_top_1():
    text = conclusions([[2, 2, 0], [0, 3, 0]], [[0.6, 0.3, 0.1]] * 2)
    assert "In 1 of the 2 rows, the label has several classes tied" in text
    assert "at random, top-1 accuracy would be 25.0%" in text
    assert "tied" not in conclusions([[2, 2, 0], [0, 3, 0]], [[0.1, 0.3, 0.6]] * 2)


@pytest.mark.parametrize("rows", [2, 200])
def test_multi_hot_labels_get_no_sentence_about_probabilities(rows):
    labels, ours, theirs = ([x] * rows for x in ([1, 1, 0], [0.6, 0.3, 0.1], [0.1, 0.3, 0.6]))
    text = conclusions(labels, ours, reference=theirs)
    assert not any(word in text for word in ("Brier", "calibration", "tied"))


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ([0, 1], {}, "one true class per row."),
        ([[3, 1], [5, 2]], {}, "votes, 4 to 7 per row. If they are percentages or grades, pass"),
        ([RIGHT] * 2, {"voters": 5}, "votes, 5 per row."),
        ([RIGHT] * 2, {}, "shares of each class. If they are shares of votes, pass the number"),
        ([[80, 20]] * 2, {"voters": False}, "a weight for each class, and not as votes"),
        ([[1, 1], [0, 1]], {}, "multi-hot"),
    ],
)
def test_one_line_says_how_the_labels_were_read(labels, options, expected):
    text = conclusions(labels, [RIGHT] * 2, **options)
    assert f"Labels were read as {expected}" in text
    assert ("same class as a voter" in text) == expected.startswith("votes")


def test_a_sigmoid_model_is_calibrated_on_its_probability():
    text = conclusions([1, 0, 0, 0], [0.9, 0.3, 0.2, 0.2], class_names=["no", "yes"])
    assert 'mean probability for "yes" is 40.0%, and that class makes up 25.0%' in text


def test_rounding_makes_no_sentence_false():
    labels = [0] * 20_000
    text = conclusions(labels, right_in(19_992, 20_000), reference=right_in(20_000, 20_000))
    assert "Top-1 accuracy is 99.96% against the reference's 100.00% (-0.04 points" in text
    text = conclusions(labels, right_in(10_008, 20_000), reference=right_in(10_000, 20_000))
    assert "50.04% against the reference's 50.00%" in text
    assert "Top-1 accuracy is 99.96%" in conclusions(labels[:10_000], right_in(9_996, 10_000))


@pytest.mark.parametrize("as_percent", [False, True])
@pytest.mark.parametrize("pair", [(0.99949, 0.99951), (4.99e-4, 5.01e-4), (2.01e6, 2.04e6)])
def test_numbers_that_are_said_to_differ_look_different(pair, as_percent):
    low, high = formats.numbers(pair, as_percent, apart=True)
    assert float(low.rstrip("%")) < float(high.rstrip("%"))


@pytest.mark.parametrize(
    ("p", "expected"), [(0.04996, "0.04996"), (0.05004, "0.05004"), (0.3, "0.30"), (1, "1.00")]
)
def test_a_p_value_stays_on_its_side_of_the_level(p, expected):
    assert formats.p_value(p) == expected


def test_equal_groups_are_not_blamed_and_a_weak_one_is(rng):
    sites, is_right = np.arange(4000) % 200, rng.random(4000) < 0.8

    def about(is_right):
        scores = np.where(is_right[:, None], RIGHT, WRONG)
        return conclusions([0] * 4000, scores, groups={"site": sites})

    assert "No class or group is below" in about(is_right)
    assert '"7" stands out: its top-1 accuracy is 0.0% on 20 rows' in about(is_right & (sites != 7))
    assert "stands out" not in conclusions([0, 1], [RIGHT] * 2)


def test_tiny_groups_do_not_hide_the_one_that_stands_out():
    sites = [f"tiny {i}" for i in range(15)] + ["weak"] * 100 + ["large"] * 500
    scores = right_in(0, 15) + right_in(40, 100) + right_in(490, 500)
    text = printed([0] * 615, scores, groups={"site": sites})
    assert '"weak" stands out' in text
    assert table(text, "Top-1 accuracy by site: worst 10 of 17 and one more")[-1][0] == "weak"


def test_a_confusion_is_the_most_common_only_if_it_is_alone():
    assert 'is to predict "1" when the true class is "0"' in conclusions(
        [0, 0, 1], [WRONG, WRONG, RIGHT]
    )
    assert "most common" not in conclusions([0, 1], [WRONG, RIGHT])
    assert "no top-1 mistake" in conclusions([0, 1], [RIGHT, WRONG])


def test_the_worst_rows_show_their_votes_most_first():
    text = printed([[1, 0]] * 5 + [[40, 0]] * 5, [[0.1, 0.9]] * 5 + [WRONG] * 5)
    assert [row[1] for row in table(text, "Worst rows")[:10]] == ["40"] * 5 + ["1"] * 5


def test_what_got_worse_is_listed():
    ours, theirs = right_in(70, 100), [WRONG] * 50 + [RIGHT] * 50
    options = {"groups": {"site": ["a"] * 50 + ["b"] * 50}, "examples": ["x"] * 70 + ["y"] * 30}
    text = printed([0] * 100, ours, reference=theirs, **options)
    assert 'By site, top-1 accuracy is below the reference\'s for "b".' in text
    assert "fixes 50 rows that the reference gets wrong, and breaks 30" in text
    assert [row[:3] for row in table(text, "Where top-1 accuracy fell, by site")] == [
        ["b", "40.0%", "100.0%"]
    ]
    assert [row[1] for row in table(text, "Rows that got worse")[:10]] == ["y"] * 10


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ({"brier_score": [0.5, 0.3]}, "from 0.500 at epoch 1 to 0.300 at epoch 2, its best."),
        ({"loss": [3, 2, 1], "val_acc": [0.5, 0.7, 0.6]}, "its best was 0.700, at epoch 2."),
        ({"val_loss": [0.5, 0.3001, 0.3002]}, "to 0.3002 at epoch 3; its best was 0.3001"),
        ({"loss": [0.5]}, "Training loss was 0.500 at epoch 1."),
    ],
)
def test_training_is_told_by_one_curve(history, expected):
    assert expected in conclusions([0, 1], [RIGHT] * 2, history=history)


def test_each_model_gets_a_verdict_against_the_reference():
    models = {name: right_in(n, 100) for name, n in [("a", 70), ("b", 90), ("c", 50), ("d", 71)]}
    lines = str(kt.compare([0] * 100, models)).splitlines()
    assert lines[:3] == [
        '"b" is better than "a" on top-1 accuracy, Brier score and cross-entropy.',
        '"c" is worse than "a" on top-1 accuracy, Brier score and cross-entropy.',
        'The data cannot tell whether "d" is better or worse than "a" on top-1 accuracy, Brier '
        "score or cross-entropy.",
    ]
    assert NOT_EQUAL in lines[3]
    assert f"one training run of each model, {SEED}" in lines[4]


def test_a_comparison_is_decided_by_the_adjusted_p_value():
    models = {"a": right_in(70, 100), "b": right_in(76, 100)}
    options = {"metrics": [kt.TopKCategoricalAccuracy(1)]}
    assert '"b" is better' in str(kt.compare([0] * 100, models, **options))
    models |= dict.fromkeys("cde", models["a"])
    assert 'cannot tell whether "b"' in str(kt.compare([0] * 100, models, **options))


def test_only_a_model_with_a_single_run_is_warned_of():
    runs = {(name, run): right_in(70 + run, 100) for name in "ab" for run in range(2)}
    assert SEED not in str(kt.compare([0] * 100, runs))
    text = str(kt.compare([0] * 100, runs | {"c": right_in(9, 100)}))
    assert f'one training run of "c", {SEED}' in text


def test_a_comparison_of_two_rows_or_of_one_model_gives_no_verdict():
    text = str(kt.compare([0, 0], {"a": right_in(0, 2), "b": right_in(2, 2)}))
    assert text.startswith('The data cannot tell whether "b"')
    text = str(kt.compare([0, 0], {"a": right_in(1, 2)}))
    assert text.startswith("Top-1 accuracy is 50.0% (95% interval 9.5% to 90.5%).")
    assert text.isascii()


def test_a_metric_without_a_direction_is_not_called_better():
    models = {"a": [RIGHT] * 50, "b": [[0.6, 0.4]] * 50}
    text = str(kt.compare([0] * 50, models, metrics=[kt.MeanAgreement()]))
    assert text.startswith('"b" is lower than "a" on agreement')


def test_perplexity_gets_the_verdict_of_its_cross_entropy():
    models = {"a": right_in(70, 100), "b": right_in(90, 100)}
    text = str(kt.compare([0] * 100, models, metrics=[kt.Perplexity()]))
    assert text.startswith('"b" is better than "a" on perplexity.')
