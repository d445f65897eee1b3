"""From a dataset to a page, and what the page leaves out."""

import re
import tracemalloc

import keras
import matplotlib
import numpy as np
import pytest
from helpers import close
from matplotlib import pyplot
from report_helpers import identity_model, tied_data

import keras_topk as kt
from keras_topk.report.text.formats import percent

pytestmark = pytest.mark.slow
matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def words_of(report):
    return re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", report._repr_html_())


def colour_model():
    """Predicts an image's strongest channel."""
    return keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Softmax()])


def test_a_shuffled_image_dataset_is_enough(tmp_path):
    pytest.importorskip("tensorflow")
    for label, name in enumerate(["1", "10", "2"]):
        (tmp_path / name).mkdir()
        for i in range(5):
            colour = (0, 200, 0) if (label, i) == (0, 3) else 200 * np.eye(3)[label]
            image = np.full((8, 8, 3), colour, "uint8")
            keras.utils.save_img(tmp_path / name / f"{i}.png", image, scale=False)
    dataset = keras.utils.image_dataset_from_directory(tmp_path, image_size=(8, 8), batch_size=4)
    report = kt.Report.from_model(colour_model(), dataset, examples=True)
    worst = report.to_dict()["mistakes"]["worst_rows"][0]
    assert (worst["label"], next(iter(worst["prediction"]))) == ({"1": 1}, "10")
    assert (report._examples["worst_rows"][0] == [0, 255, 0]).all()
    assert "<img" in report._repr_html_()
    for unasked in ({}, {"examples": False}):
        assert "<img" not in kt.Report.from_model(colour_model(), dataset, **unasked)._repr_html_()


def test_streamed_examples_take_no_more_memory_as_they_go_on(rng):
    images, model = rng.random((64, 64, 64, 3), "float32"), colour_model()

    def peak(batches):
        tracemalloc.start()
        source = ((images, rng.integers(0, 3, 64)) for _ in range(batches))
        kt.Report.from_model(model, source, examples=True, verbose=False)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(4)
    assert peak(40) < 1.3 * peak(10)


def test_streamed_tokens_are_shown_around_the_worst():
    tokens = np.arange(24).reshape(4, 6) % 6
    model = keras.Sequential([keras.layers.Embedding(6, 6, "identity"), keras.layers.Softmax()])
    labels = tokens.copy()
    labels[2, 3] = 0
    assert "0 1 2 [3] 4 5" in repr(kt.Report.from_model(model, tokens, labels, examples=True))
    with pytest.raises(ValueError, match="from_model"):
        kt.Report.from_predictions([0], [[0.6, 0.4]], examples=True)


def test_progress_writes_no_control_codes_to_a_log(capsys):
    votes, scores = tied_data()
    kt.Report.from_model(identity_model(), scores, votes)
    by_site = kt.ByGroup(kt.TopKCategoricalAccuracy(1), 2, name="x", log_groups=True)
    metrics, labels, scores = [by_site, kt.BrierScore()], [0, 1, 0], [[0.9, 0.1]] * 3
    logs = kt.evaluate(metrics, labels, scores, groups=[0, 0, 1], verbose=True)
    assert [logs["x_0"], logs["x_1"]] == [0.5, 1]
    assert re.fullmatch(r"7/7 [ -~]*\n(1/1 [ -~]*\n)+", capsys.readouterr().out)
    kt.evaluate(metrics[1:], labels, scores)
    assert not capsys.readouterr().out
    with pytest.raises(ValueError, match="ByGroup"):
        kt.evaluate(metrics[1:], labels, scores, groups=[0, 0, 1])


def test_hard_labels_leave_out_what_is_about_soft_ones():
    votes, ours, theirs = tied_data(3)
    report = kt.Report.from_predictions(votes.argmax(1), ours, reference=theirs)
    for text in (words_of(report), repr(report)):
        assert not re.search("(?i)overlap|jensen|room for|lead|vote", text)
    assert {"distribution_overlap", "jensen_shannon_distance"} <= report.to_dict().keys()
    assert report.plot(["room"]).axes


def test_tokens_lead_with_perplexity(rng):
    labels, logits = rng.integers(0, 50, (20, 8)), rng.normal(size=(20, 8, 50))
    better = logits + 2 * np.eye(50)[labels]
    report = kt.Report.from_predictions(labels, better, reference=logits, from_logits=True)
    value = float(re.search(r"How good is it\?\n- Perplexity is ([\d.]+) \(95%", repr(report))[1])
    assert value == close(float(kt.Perplexity(from_logits=True)(labels, better)), 1e-3)
    assert "better than the reference on perplexity" in repr(report)
    for text in (words_of(report), repr(report)):
        assert not re.search("(?i)vote", text)


@pytest.mark.parametrize(("classes", "is_shown"), [(20, True), (21, True), (1001, False)])
def test_a_tagger_keeps_its_macro_f1_and_a_vocabulary_has_none(rng, classes, is_shown):
    labels, logits = rng.integers(0, classes, (4, 8)), rng.normal(size=(4, 8, classes))
    report = kt.Report.from_predictions(labels, logits, from_logits=True)
    assert ("macro_f1" in repr(report)) == is_shown
    assert "macro_f1" in report.to_dict()


def test_advice_is_printed_and_stays_off_the_page():
    votes, scores = tied_data()
    report, comparison = kt.Report.from_predictions(votes, scores), kt.compare(votes, {"a": scores})
    assert "voters=False" in repr(report)
    for output in (report, comparison):
        assert "`clusters`" in repr(output)
        assert not re.search(r"voters=|`|\bpass\b", words_of(output))


def test_the_panels_show_what_they_should():
    votes, scores = tied_data()
    history = {"loss": [3, 1, 2], "val_loss": [4, 2, 3]}
    report = kt.Report.from_predictions(votes, scores, history=history)
    names = ["confusion_matrix", "errors", "cross_entropy", "errors_in_epochs"]
    confusion, errors, entropy, epochs = report.plot(names).axes
    matrix = np.array(report.to_dict()["mistakes"]["confusion_matrix"])
    assert np.diag(matrix).all()
    shades = confusion.collections[0].get_array()
    np.testing.assert_allclose(shades, matrix / matrix.sum(1, keepdims=True))
    assert all(
        y % 1 == 0 for line in errors.lines if line.get_marker() in "^v" for y in line.get_ydata()
    )
    assert errors.get_xlim()[1] < 2 < entropy.get_xlim()[1]
    assert {line.get_marker() for line in epochs.lines} == {""}


def test_one_quantity_has_one_rounding():
    assert percent(np.nextafter(0.9255, 0)) == percent(np.nextafter(0.9255, 1))
