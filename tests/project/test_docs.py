"""The examples and links in the README and the manual."""

import re

import numpy as np
import pytest
from pages import CHOSEN_BACKEND, EXAMPLE, PAGES, ROOT, made_pictures, run_examples

TUTORIAL = ROOT / "docs" / "tutorial.md"
CUSTOM_LOOPS = ROOT / "docs" / "guides" / "custom-loops.md"


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs a page in an empty folder, with no names but those that its examples define."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {}
        for example, output in run_examples(page, names):
            if example["part"]:
                # The numbers of a training run differ between backends, but the log keys do not.
                assert output.strip()
                assert log_keys(example["output"]) == log_keys(output)
        for picture in made_pictures(page):
            assert (tmp_path / picture.name).exists()
        return names

    return run


def log_keys(output):
    return set(re.findall(r" - (\w+): ", output))


PAGES_WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES_WITH_EXAMPLES if page not in (TUTORIAL, CUSTOM_LOOPS)],
    ids=page_id,
)
def test_page(page, run_page):
    run_page(page)


@pytest.mark.any_backend
def test_the_tutorial_goes_as_its_text_says(run_page):
    names = run_page(TUTORIAL)
    logs = names["history"].history
    assert len(logs["loss"]) == np.argmin(logs["val_brier_score"]) + 4 < 50
    assert logs["val_soft_top_2_accuracy"][-1] > logs["val_top_1_accuracy"][-1] + 0.03
    assert names["by_agreement"].breakdown().values[-1] > 0.97
    assert '"3,000 images" is better than "300 images"' in str(names["comparison"])
    assert 0.5 < names["threshold"].coverage < 1
    assert float(names["top_1"].result()) >= 0.99


def test_custom_loop_of_this_backend(run_page):
    backends = CHOSEN_BACKEND.findall(CUSTOM_LOOPS.read_text("utf-8"))
    assert sorted(backends) == ["jax", "tensorflow", "torch"]
    metric = run_page(CUSTOM_LOOPS)["metric"]
    assert metric.counts().total == 1797  # the last epoch alone
    assert 0.9 < float(metric.result()) < 1


def anchors(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose.lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.any_backend
@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_links_lead_to_files_and_headings(page):
    broken = []
    links = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
