"""The examples in the docstrings, the README and the docs."""

import doctest
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT

import keras_topk

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def check(example):
    results = doctest.DocTestRunner().run(example, clear_globs=False)
    assert results.attempted
    assert not results.failed


@pytest.mark.any_backend
@pytest.mark.parametrize("name", keras_topk.__all__)
def test_every_public_name_has_a_docstring_example_that_holds(name):
    thing, names = getattr(keras_topk, name), {"keras": keras, "keras_topk": keras_topk}
    check(doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0))


def what_a_reader_has(rng):
    """The names that the pages take for granted."""
    x, y = rng.random((32, 4), dtype="float32"), rng.dirichlet(np.ones(3), 32)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="softmax")])
    vectors = rng.normal(size=(30, 4))
    image_model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    for name in ("cat", "dog"):
        (folder := Path("test_images", name)).mkdir(parents=True)
        keras.utils.save_img(folder / "0.png", rng.random((8, 8, 3)))
    return {
        "model": model, "image_model": image_model, "x": x, "y": y, "x_test": x, "y_test": y,
        "user_vectors": x[:2], "item_vectors": vectors,
        "seen_ids": [[0], [1, 2]], "liked_ids": [[3, 4], [5]],
        "hidden_states": x.reshape(2, 16, 4), "token_vectors": vectors,
        "next_ids": rng.integers(0, 30, (2, 16)),
    }  # fmt: skip


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_page(page, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = what_a_reader_has(rng)
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            check(example := doctest.DocTestParser().get_doctest(code, names, page.name, None, 0))
            names = example.globs


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.any_backend
@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
