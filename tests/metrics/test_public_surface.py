"""What `help()` shows: whole signatures, and docstrings that stand alone."""

import doctest
import inspect
import re

import keras
import numpy as np
import pytest

import keras_topk as kt
from keras_topk.report.comparison import Comparison

pytestmark = pytest.mark.any_backend

NAMES = [getattr(kt, name) for name in kt.__all__ if name != "functional"]
NAMES += [getattr(kt.functional, name) for name in kt.functional.__all__]
METRICS = [x for x in NAMES if isinstance(x, type) and issubclass(x, keras.metrics.Metric)]
METHODS = {
    method.__qualname__: method
    for cls in [*NAMES, Comparison]
    if isinstance(cls, type)
    for name, method in inspect.getmembers(cls, inspect.isroutine)
    if not name.startswith("_") and getattr(method, "__module__", "").startswith("keras_topk")
}
PUBLIC = {x.__name__: x for x in NAMES} | METHODS
each_public = pytest.mark.parametrize("thing", PUBLIC.values(), ids=PUBLIC)
each_metric = pytest.mark.parametrize("cls", METRICS, ids=lambda cls: cls.__name__)


def parameters(thing):
    if thing is kt.Report:  # whose three constructors are class methods
        return []
    signature = inspect.signature(thing.__init__ if isinstance(thing, type) else thing)
    return [x for x in signature.parameters.values() if x.name != "self"]


@each_public
def test_the_signature_lists_every_argument(thing):
    assert not [x for x in parameters(thing) if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]


@each_public
def test_each_argument_is_documented(thing):
    section = re.search(r"^Args:\n((?: .*\n?)*)", inspect.cleandoc(thing.__doc__), re.MULTILINE)
    documented = re.findall(r"^    (\w+):", section[1], re.MULTILINE) if section else []
    assert sorted(documented) == sorted(x.name for x in parameters(thing))


@pytest.mark.parametrize("thing", [*PUBLIC.values(), kt.functional], ids=[*PUBLIC, "functional"])
def test_the_docstring_has_an_example_that_holds(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"keras": keras, "keras_topk": kt, "np": np}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


@each_metric
def test_a_metric_shows_compile_and_its_log_key(cls):
    assert "model.compile(" in cls.__doc__
    assert "key in the logs" in cls.__doc__ or "log key" in cls.__doc__


@each_metric
def test_a_misspelt_keyword_names_the_class(cls):
    with pytest.raises(TypeError, match=rf"^{cls.__name__}\b.*ignore_index"):
        cls(ignore_index=0)


def test_the_attributes_that_help_lists_can_be_read():
    assert (kt.TopKCategoricalAccuracy(3).k, kt.TopKCategoricalAccuracy().from_sorted_ids) == (
        3,
        False,
    )
    assert kt.NDCG(from_sorted_ids=True).from_sorted_ids


def test_stored_files_name_only_public_modules():
    modules = {keras.saving.serialize_keras_object(x())["module"] for x in (kt.NDCG, kt.BrierScore)}
    assert modules == {"keras_topk.metrics"}
    assert {cls.__module__.count(".") for cls in METRICS} == {1}
