"""The report as text, picture and page."""

import itertools
import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import keras_topk as kt
from keras_topk.report.compute.metric_table import REPORT_METRICS, MetricInfo
from keras_topk.report.draw import content, picture
from keras_topk.report.text import printing

pytestmark = pytest.mark.slow
matplotlib.use("agg")

NAMES = ["<script>alert(1)</script>", r"$\frac$ or $5", 'it\'s "so"', "café & crème", "_hidden"]
TITLE = "<b>$5 and $6</b>"


def with_noise(rng, truth, spread):
    scores = truth * rng.lognormal(0, spread, truth.shape)
    return scores / scores.sum(1, keepdims=True)


def make_report(classes):
    """A report on that many classes, or a comparison of several models."""
    rng = np.random.default_rng(0)
    if classes == "comparison":
        runs = {(name, run): rng.dirichlet([1, 1, 1], 300) for name in NAMES for run in range(2)}
        groups = {"<b>site</b>": rng.choice(NAMES, 300)}
        return kt.compare(rng.integers(3, size=300), runs, groups=groups, title=TITLE)
    names = [*NAMES, *(f"class {i}" for i in range(len(NAMES), classes))][:classes]
    truth = rng.dirichlet(np.full(classes, 1 / classes), 3000)
    history = {"val_top_1_accuracy": [0.4, 0.5, 0.6], "top_1_accuracy_by_class": [0.1, 0.2, 0.3]}
    history |= {"loss": [90, 50, 30], "brier_score": [0.6, 0.5, 0.4]}
    history |= {f"top_1_accuracy_by_class_{name}": rng.random(3) for name in names}
    scores = with_noise(rng, truth, 1.5)
    options = {"class_names": names, "history": history, "title": TITLE}
    if classes == 10:
        options |= {
            "reference": with_noise(rng, truth, 2),
            "groups": {"<b>site</b>\x00": rng.choice([*NAMES, "bell\x07"], 3000)},
            "ids": [f"<i>{i}</i>" for i in range(3000)],
            "examples": ["<img src=x> $1\n"] * 3000,
        }
    elif classes == 2:
        options["examples"] = rng.normal(size=(3000, 3, 9, 5))
    return kt.Report.from_predictions(rng.multinomial(9, truth), scores, **options)


@pytest.fixture(scope="module")
def reports():
    return {classes: make_report(classes) for classes in (2, 10, 1000, "comparison")}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None and not os.environ.get("CI"):
        pytest.skip("needs chromium or google-chrome on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


TEXT_BOXES = """svg => [...svg.querySelectorAll('text')].map(text => {
    const box = text.getBoundingClientRect(), frame = svg.getBoundingClientRect();
    return [box.left - frame.left, box.top - frame.top, box.right - frame.left,
            box.bottom - frame.top, frame.width, text.textContent];
})"""


def overlap(a, b):
    return min(a[2], b[2]) - max(a[0], b[0]) > 1 and min(a[3], b[3]) - max(a[1], b[1]) > 1


@pytest.fixture(scope="module", params=[2, 10, 1000, "comparison"])
def saved_page(request, reports, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    reports[request.param].save(path)
    return request.param, path


@pytest.mark.parametrize("width", [375, 1280])
def test_page_in_a_browser(browser, saved_page, width):
    (classes, path), events = saved_page, []
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert page.locator("script").count() == 0
    assert page.title() == page.locator("h1").text_content() == TITLE
    assert page.locator(".summary p").first.bounding_box()["y"] < 600  # on the first screen
    if classes != "comparison":
        assert page.locator(".tiles strong").count() == 4
        for section in page.locator("section").all():
            assert section.locator("h2 + p").count() == 1
            assert section.locator("svg:visible").count() in (1, 2)
        assert page.locator("section").count() == 5 + (classes == 10)
    page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("details").evaluate_all(
        "all => all.every(x => x.scrollWidth <= x.clientWidth)"
    )
    assert page.locator("svg:visible").count() >= (3 if classes == "comparison" else 11)
    for boxes in page.locator("svg").evaluate_all(f"all => all.map({TEXT_BOXES})"):
        assert not [(a, b) for a, b in itertools.combinations(boxes, 2) if overlap(a, b)]
        assert all(box[0] >= -1 and box[2] <= box[4] + 1 for box in boxes)
    cells, drawn = (set(page.locator(x).all_text_contents()) for x in ("td", "svg text"))
    if classes == "comparison":
        assert set(NAMES[1:]) <= cells & drawn
    elif classes <= 10:
        assert set(NAMES[:classes]) <= cells & drawn
    if classes == 10:
        assert {r"bell\x07", r"<img src=x> $1\n"} <= cells
    assert page.locator("b, i").count() == 0
    sizes = page.locator("img").evaluate_all(
        "all => all.map(x => [x.naturalWidth, x.naturalHeight])"
    )
    assert sizes == [[5, 9]] * (10 if classes == 2 else 0)


@pytest.mark.parametrize("classes", [10, "comparison"])
def test_figure_has_labelled_axes_and_separate_panels(reports, classes):
    figure = reports[classes].plot()
    figure.canvas.draw()
    assert all(axes.get_title() and axes.get_xlabel() for axes in figure.axes)
    assert figure.get_suptitle().startswith(TITLE)
    boxes = [axes.get_tightbbox().extents for axes in figure.axes]
    assert not any(overlap(a, b) for a, b in itertools.combinations(boxes, 2))


def test_a_dark_style_hides_nothing(reports):
    with pyplot.style.context("dark_background"):
        axes = reports[2].plot(["metrics"]).axes[0]
    assert (axes.get_facecolor(), axes.title.get_color()) == ((1, 1, 1, 1), "black")


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_page_needs_no_font_for_the_names():
    report = kt.Report.from_predictions([0, 1], [[0.2, 0.8]] * 2, class_names=["猫", "犬"])
    assert "猫</text>" in report._repr_html_()


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_panels_that_say_nothing_are_left_out(smoothing):
    labels = np.eye(3)[[0, 1, 1]] * (1 - smoothing) + smoothing / 3
    report = kt.Report.from_predictions(labels, [[0.3, 0.6, 0.1]] * 3)
    assert [axes.get_title() for axes in report.plot().axes] == [
        "Metrics and baselines",
        "Errors and baselines",
        "Top-1 accuracy by class",
        "Confusion matrix",
    ]
    assert ("top_1_label_share" in str(report)) == bool(smoothing)


@pytest.mark.parametrize("classes", [6, 10])
def test_top_5_is_shown_only_among_many_classes(rng, classes):
    report = kt.Report.from_predictions(np.arange(classes), rng.dirichlet([1] * classes, classes))
    assert ("top_5_accuracy" in str(report)) == (classes == 10)


def test_a_new_metric_shows_up_by_itself(reports, monkeypatch):
    metric = MetricInfo("new", "Novelty", "Is new.", None, "down", (0, 1))
    monkeypatch.setitem(REPORT_METRICS, "new", metric)
    data = reports[2].to_dict() | {"new": {"value": 0.5, "interval": None}}
    assert "new " in printing.report_as_text(data, {}, None)
    figure = picture.in_pyplot(content.of_report(data, {}, None), "errors")
    assert "Novelty" in [x.get_text() for x in figure.axes[0].texts]


def test_a_bin_of_two_rows_is_faint_and_off_the_curve():
    scores = [[0.55, 0.45]] * 2 + [[0.75, 0.25]] * 20 + [[0.95, 0.05]] * 20
    (axes,) = kt.Report.from_predictions([0] * 42, scores).plot(["reliability"]).axes
    curve, faint = (line for line in axes.lines if line.get_marker() == "D")
    assert list(curve.get_xdata()) == pytest.approx([0.75, 0.95])
    assert list(faint.get_xdata()) == pytest.approx([0.55])
    assert faint.get_alpha() < 0.5


def test_a_sigmoid_models_reliability_spans_its_probability():
    report = kt.Report.from_predictions([0] * 20 + [1] * 20, [0.15] * 20 + [0.85] * 20)
    (curve,) = (x for x in report.plot(["reliability"]).axes[0].lines if x.get_marker() == "D")
    assert np.array(curve.get_xydata(), float) == pytest.approx(np.array([[0.15, 0], [0.85, 1]]))


def test_the_confusion_matrix_shows_its_diagonal():
    report = kt.Report.from_predictions([0] * 5 + [1] * 3, [[0.8, 0.2]] * 8)
    texts = report.plot(["confusion_matrix"]).axes[0].texts
    assert [(x.get_position(), x.get_text()) for x in texts[:-1]] == [((0, 0), "5"), ((0, 1), "3")]


def test_a_history_of_brier_alone_is_drawn():
    report = kt.Report.from_predictions([0, 1], [[0.8, 0.2]] * 2, history={"brier_score": [3, 2]})
    assert list(report.plot(["errors_in_epochs"]).axes[0].lines[0].get_ydata()) == [3, 2]


def test_a_comparison_draws_its_differences_and_one_model_its_values():
    models = {"old": [[0.2, 0.8]] * 20, "new": [[0.8, 0.2]] * 5 + [[0.2, 0.8]] * 15}
    comparison = kt.compare([0] * 20, models)
    line = next(x for x in comparison.to_dict()["results"] if x["model"] == "new")
    (bar,) = comparison.plot().axes[0].collections[0].get_segments()
    assert list(bar[:, 0]) == pytest.approx([line["difference_low"], line["difference_high"]])
    alone = kt.compare([0] * 20, {"new": models["new"]}).plot().axes[0]
    assert list(alone.lines[0].get_xdata()) == [0.25]


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning:keras_topk")
def test_one_row_with_an_infinite_cross_entropy_is_drawn():
    lost, fine = [[0, -np.inf]], [[0, 1]]
    report = kt.Report.from_predictions([1], lost, reference=fine, from_logits=True)
    assert "cannot tell whether" in report._repr_html_()


def test_a_choice_of_panels(reports):
    figure = reports[10].plot(panels=["reliability", "metrics"])
    assert [axes.get_title() for axes in figure.axes] == ["Reliability", "Metrics and baselines"]
    with pytest.raises(
        ValueError, match=r"panels that these results have: .*'confused_pairs'.*Received"
    ):
        reports[1000].plot(panels=["confusion_matrix"])


def test_a_metric_keeps_its_colour_and_marker(reports):
    names = ["metrics", "difference_in_metrics", "by_class", "by_margin", "top_k"]
    for axes in reports[10].plot(panels=names).axes:
        styles = {(line.get_color(), line.get_marker()) for line in axes.lines}
        assert {marker for color, marker in styles if color == "#0072B2"} == {"o"}


def test_groups_are_shown_worst_first():
    sites = {"site": ["good", "bad", "middling", "middling"]}
    report = kt.Report.from_predictions([0, 1, 0, 1], [[0.8, 0.2]] * 4, groups=sites)
    table = str(report).partition("Top-1 accuracy by site")[2].splitlines()
    assert [line.split()[0] for line in table[2:5]] == ["bad", "middling", "good"]


def test_a_token_is_shown_in_its_context():
    texts = [["the", "cat", "sat"], ["a", "dog", "ran"]]
    report = kt.Report.from_predictions(
        [[0, 0, 0], [0, 1, 0]], [[[0.8, 0.2]] * 3] * 2, examples=texts
    )
    assert "a [dog] ran" in str(report).partition("Worst rows")[2].splitlines()[2]


def test_the_text_needs_no_more_of_a_terminal_than_the_users_names_do():
    options = {"class_names": ["a" * 99, "b"], "examples": ["c" * 999] * 60}
    labels = [0] * 40 + [1] * 20
    text = str(kt.Report.from_predictions(labels, [[0.8, 0.2]] * 60, **options))
    assert all(part in " ".join(text.split()) for part in ('aaa..." would', '"b" stands', "ccc..."))
    assert text.isascii()


def test_control_characters_break_no_file(tmp_path):
    names = ["nul\x00", "\x1b[31m\ud800"]
    history = {"\x01accuracy": [0.5, 0.6]}
    options = {"class_names": names, "groups": {"\x02": names}, "history": history}
    report = kt.Report.from_predictions([0, 1], [[0.8, 0.2]] * 2, **options)
    for suffix in ("svg", "html", "json"):
        report.save(tmp_path / f"report.{suffix}")
    assert r"nul\x00" in set(ElementTree.parse(tmp_path / "report.svg").getroot().itertext())
    assert str(report).replace("\n", "").isprintable()
    assert json.loads((tmp_path / "report.json").read_text())["class_names"] == names


def test_many_classes_show_the_worst_and_keep_the_rest(reports):
    assert "worst 10 of" in str(reports[1000])
    assert len(str(reports[1000]).splitlines()) < 125
    assert len(reports[1000].to_dict()["top_1_accuracy_by_class"]["groups"]) == 1000


@pytest.mark.parametrize("is_comparison", [False, True])
def test_every_format_and_the_names_in_them(reports, tmp_path, is_comparison):
    report = kt.Report.from_predictions([0, 1], [[0.8, 0.2]] * 2, class_names=NAMES[:2])
    if is_comparison:
        report = kt.compare([0, 1], {x: [[0.8, 0.2]] * 2 for x in ["old", *NAMES[:2]]})
    for suffix, start in [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml"), ("json", b"{")]:
        report.save(str(tmp_path / f"report.{suffix}"))
        assert (tmp_path / f"report.{suffix}").read_bytes().startswith(start)
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert set(NAMES[:2]) <= set(ElementTree.parse(tmp_path / "report.svg").getroot().itertext())
    assert all(name in str(reports[10]) for name in NAMES)
    assert "<svg" in report._repr_html_()
    assert "<html" not in report._repr_html_()
    with pytest.raises(ValueError, match="must end in"):
        report.save(tmp_path / "report.docx")


def test_saving_over_a_private_file_keeps_it_private(reports, tmp_path):
    (path := tmp_path / "report.json").touch(0o600)
    reports[2].save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_save_leaves_the_old_file(reports, tmp_path, monkeypatch):
    path = tmp_path / "report.json"
    path.write_text("old")

    def fill_the_disk(self, content):
        self.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        reports[2].save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("missing", ["matplotlib", "jinja2"])
def test_a_missing_extra_is_named(reports, tmp_path, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, "keras_topk.report.draw.page", raising=False)
    with pytest.raises(ImportError, match=rf"(?s){missing}.*keras-topk\[report\]"):
        reports[2].save(tmp_path / "report.html")
    assert reports[2]._repr_html_() is None
    reports[2].save(tmp_path / "report.json")
    assert [file.name for file in tmp_path.iterdir()] == ["report.json"]
