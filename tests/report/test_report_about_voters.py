"""What the report prints about the voters, and which words it uses."""

import re

import numpy as np
import pytest

import keras_topk as kt

pytestmark = pytest.mark.any_backend
NAMES = ["happy", "sad"]
HAPPY, SAD = [0.8, 0.2], [0.2, 0.8]


def printed(votes, scores, **options):
    report = kt.Report.from_predictions(votes, scores, class_names=NAMES, **options)
    return " ".join(str(report).split())


def with_sad_missed(happy_votes, sad_votes):
    """The report on a model that misses half of the sad rows, and no others."""
    return printed(happy_votes + sad_votes, [HAPPY] * 300 + [SAD] * 100)


def test_a_class_that_people_find_hard_points_to_the_labels():
    text = with_sad_missed([[5, 0]] * 200, [[2, 3]] * 200)
    assert 'The class "sad" stands out' in text
    assert "two voters pick the same class 40.0% of the time, against 70.0% overall" in text
    assert "check its labels" in text
    assert re.search(r"Voters match Rows sad 50.0% .*? 40.0% 200 happy .*? 100.0% 200", text)


@pytest.mark.parametrize("happy", [[3, 2], [5, 0]])
def test_a_class_that_people_find_easy_points_to_the_model(happy):
    text = with_sad_missed([happy] * 200, [[0, 5]] * 200)
    assert "look at the model first" in text


def test_one_dissenting_vote_does_not_blame_the_labels():
    text = with_sad_missed([[5, 0]] * 200, [[0, 5]] * 199 + [[1, 4]])
    assert "People find this class little or no harder" in text


def test_a_few_rows_blame_neither():
    text = printed([[4, 1]] * 200 + [[0, 5], [2, 3]] * 5, [HAPPY] * 210)
    assert "cannot tell whether people find this class harder" in text


def test_alpha_is_printed_unless_all_votes_are_for_one_class():
    # Of 8 votes, 4 for each class, each row has 6 ordered pairs that differ: 1 - 7 * 4 / 32.
    assert "Krippendorff's alpha is 0.125" in printed([[3, 1], [1, 3]], [HAPPY] * 2)
    assert "Krippendorff" not in printed([[3, 0], [4, 0]], [HAPPY] * 2)
    assert "Krippendorff" not in printed([0, 1], [HAPPY] * 2)


def test_one_sentence_says_why_a_tie_breaker_hides_the_voters():
    text = printed([[2, 0]] * 30 + [[0, 2]] * 30 + [[2, 1]] * 30, [HAPPY] * 90)
    assert text.count("Disputed rows appear to have been given extra votes") == 1
    assert not re.search("(?i)two voters|one voter picks|alpha is|voters match", text)


def test_agreement_only_names_the_metric_and_no_number_is_a_figure(rng):
    votes = rng.multinomial(5, rng.dirichlet([1, 1], 300))
    ours, theirs = rng.dirichlet([1, 1], (2, 300))
    text = printed(votes, ours, reference=theirs)
    assert not re.search(r"(?i)figure|guess|leader|disagree|\bagrees?\b", text)
    assert set(re.findall(r"\w*agreement[_ ]?(?:error)?", text)) == {
        "agreement_error",
        "agreement error",
        "mean_agreement ",
        "mean_label_agreement ",
    }


def test_a_number_of_rows_reads_the_same_in_the_text_and_in_the_panel():
    from matplotlib import pyplot

    votes = [[3, 0, 0]] * 300 + [[0, 3, 0]] * 134 + [[1, 1, 1]]
    report = kt.Report.from_predictions(np.array(votes), [[0.6, 0.3, 0.1]] * 435)
    assert "on 134 rows" in " ".join(str(report).split())
    figure = report.plot(["by_class"])
    assert "0.2% of 134" in [text.get_text() for text in figure.axes[0].texts]
    pyplot.close(figure)
