"""What the picture opens with, which panels it has, and drawing into the user's axes."""

import itertools

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import keras_topk as kt

pytestmark = pytest.mark.slow
matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def report_on_votes(voters, **options):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(4, 0.2), 500)
    sharpened = truth**2 / (truth**2).sum(1, keepdims=True)
    return kt.Report.from_predictions(rng.multinomial(voters, truth), sharpened, **options)


def texts_in(holder):
    return [text.get_text() for text in holder.texts]


def test_the_picture_opens_with_large_numbers_and_the_verdict():
    right, wrong = [[0.8, 0.2]], [[0.2, 0.8]]
    ours, theirs = right * 90 + wrong * 10, right * 70 + wrong * 30
    figure = kt.Report.from_predictions([0] * 100, ours, reference=theirs).plot()
    assert max(figure.texts, key=lambda text: text.get_fontsize()).get_text() == "90.0%"
    assert "+20.0 points vs. reference" in texts_in(figure)
    assert "The model is better than the reference on" in " ".join(texts_in(figure))
    assert "one training run" in " ".join(texts_in(figure))

    figure.canvas.draw()
    boxes = [text.get_window_extent() for text in figure.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert max(box.x1 for box in boxes) < figure.bbox.x1
    assert min(box.y0 for box in boxes) > max(axes.get_tightbbox().y1 for axes in figure.axes)


def test_the_default_picture_keeps_the_histograms_and_has_no_single_dot():
    assert [axes.get_title() for axes in report_on_votes(5).plot().axes] == [
        "Metrics and baselines",
        "Errors and baselines",
        "Top-1 accuracy by class",
        "Confusion matrix",
        "Accuracy by agreement",
        "Rows by agreement",
        "Rows by margin",
        "Reliability",
        "Accuracy of the confident rows",
    ]


def test_metrics_that_need_many_votes_are_drawn_with_few_only_by_name():
    titles = {
        "distribution_overlap": "Overlap",
        "jensen_shannon_distance": "Jensen-Shannon distance",
        "agreement_error": "Agreement error",
    }
    for voters, expected in [(5, set()), (50, set(titles.values()))]:
        report = report_on_votes(voters)
        drawn = {
            text for axes in report.plot(["metrics", "errors"]).axes for text in texts_in(axes)
        }
        assert drawn & set(titles.values()) == expected
        assert [texts_in(axes)[0] for axes in report.plot(titles).axes] == list(titles.values())


def test_coverage_draws_the_accuracy_of_the_rows_kept():
    scores = [[0.99, 0.01]] * 500 + [[0.7, 0.3]] * 200 + [[0.3, 0.7]] * 300
    (axes,) = kt.Report.from_predictions([0] * 1000, scores).plot(["coverage"]).axes
    assert {(x, round(y, 6)) for x, y in axes.lines[0].get_xydata()} == {(1, 0.7), (0.5, 1)}
    assert {tuple(point) for point in axes.collections[-1].get_offsets().tolist()} == {(0.5, 1)}


def test_mean_agreement_and_each_class_get_a_curve_of_their_own():
    history = {"mean_agreement": [0.2, 0.7], "val_mean_agreement": [0.1, 0.6]}
    history |= {"top_1_accuracy_by_class": [0.2, 0.5]}
    history |= {f"top_1_accuracy_by_class_{label}": [0.2, label / 5] for label in range(4)}
    report = report_on_votes(5, history=history)
    agreement, classes = report.plot(["agreement_in_epochs", "classes_in_epochs"]).axes
    assert [list(line.get_ydata()) for line in agreement.lines] == [[0.2, 0.7], [0.1, 0.6]]
    assert len({line.get_color() for line in classes.lines}) == 4


def test_a_panel_is_drawn_into_the_users_axes_and_changes_nothing_else():
    report = report_on_votes(5, class_names=[r"$\frac$", "$5 or $6", "c", "d"])
    settings = dict(matplotlib.rcParams)
    figure, (left, right) = pyplot.subplots(1, 2)
    assert report.plot(panels=["confusion_matrix"], ax=left) is figure
    figure.canvas.draw()  # which would raise if the names were read as formulas
    assert left.get_title() == "Confusion matrix"
    assert figure.axes == [left, right]
    assert not right.has_data()
    assert pyplot.get_fignums() == [figure.number]
    assert dict(matplotlib.rcParams) == settings


def test_axes_take_exactly_one_panel():
    report = report_on_votes(5)
    _, axes = pyplot.subplots(1, 2)
    for panels in (None, ["metrics", "errors"]):
        with pytest.raises(ValueError, match="exactly one"):
            report.plot(panels, ax=axes[0])
    with pytest.raises(ValueError, match="one Matplotlib Axes"):
        report.plot(["metrics"], ax=axes)
    assert not axes[0].has_data()
