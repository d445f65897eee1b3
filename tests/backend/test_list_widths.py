"""An eager loop over lists of ever new widths compiles seldom, and gives the same values."""

import numpy as np
import pytest
from helpers import BACKEND, compiled, near, tensor

import keras_topk as kt
from keras_topk._backend.run import product

if BACKEND == "torch":
    pytest.skip("for jax and tensorflow", allow_module_level=True)

ROWS, ITEMS, K = 4, 300, 30
FORMS = {
    "array": np.array,
    "unsigned": lambda x: np.array(x, "uint16"),
    "tensor": lambda x: tensor(np.array(x, "int32")),
    "ragged": lambda x: [row[: len(row) // (i + 1) + 1] for i, row in enumerate(x.tolist())],
}


@pytest.fixture
def vectors(rng):
    return rng.normal(size=(ROWS, 8)).astype("float32"), rng.normal(size=(ITEMS, 8)).astype("f4")


@pytest.fixture
def traces(monkeypatch):
    """Gets an entry each time that a product is traced, and so compiled."""
    calls = []
    original = product._product
    monkeypatch.setattr(product, "_product", lambda *args: calls.append(1) or original(*args))
    return calls


def recalls(scores, relevant, excluded):
    for row, liked, seen in zip(scores.copy(), relevant, excluded, strict=True):
        row[np.array(seen)] = -np.inf
        liked = set(np.array(liked).tolist())
        yield len(liked & set(np.argsort(-row)[:K].tolist())) / len(liked)


def test_200_widths_of_both_lists_compile_at_most_10_times(rng, vectors, traces):
    metric = kt.RecallAtK(K, ignore_class=-77)  # which no other test has compiled
    expected = []
    for step, widths in enumerate(zip(rng.permutation(200), rng.permutation(200), strict=True)):
        relevant, excluded = (rng.integers(1, ITEMS, (ROWS, n + 1), "int32") for n in widths)
        form = FORMS["tensor" if step % 2 else "array"]
        metric.update_state(
            kt.Relevant(form(relevant)), kt.DotProduct(*vectors, exclude=form(excluded))
        )
        expected.extend(recalls(vectors[0] @ vectors[1].T, relevant, excluded))
    assert 1 <= len(traces) <= 10
    assert float(metric.result()) == near(np.mean(expected))


@pytest.mark.parametrize("form", FORMS)
def test_neighbouring_widths_share_a_program(rng, vectors, traces, form):
    metric = kt.RecallAtK(K, ignore_class=-78 - list(FORMS).index(form))
    expected = []
    for width in range(17, 33):
        relevant, excluded = (FORMS[form](rng.integers(1, ITEMS, (ROWS, width))) for _ in range(2))
        metric.update_state(kt.Relevant(relevant), kt.DotProduct(*vectors, exclude=excluded))
        expected.extend(recalls(vectors[0] @ vectors[1].T, relevant, excluded))
    assert len(traces) == 1
    assert float(metric.result()) == near(np.mean(expected))


def test_grades_stay_with_their_ids_whether_or_not_the_ids_are_traced():
    ids = np.array([[2, 0, 1]], "int32")
    grades = np.array([[1, 0, 3]], "float32")
    scores = np.array([[0.9, 0.5, 0.7]], "float32")

    def ndcg(ids):
        return kt.functional.ndcg(kt.Relevant(ids, grades), scores, 3)[0]

    expected = (1 / np.log2(3) + 3 / 2) / (3 + 1 / np.log2(3))
    assert float(ndcg(ids)) == near(expected)
    assert float(compiled(ndcg)(tensor(ids))) == near(expected)


def test_a_list_that_ends_with_id_0_is_not_taken_for_padding():
    recall = kt.RecallAtK(1)(kt.Relevant(np.array([[2, 1, 0]])), np.array([[0.9, 0.5, 0.7, 0]]))
    assert float(recall) == near(1 / 3)
