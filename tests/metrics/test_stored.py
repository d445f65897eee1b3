"""What users stored with any release still opens, on any backend."""

import json
import pickle

import keras
import numpy as np
import pytest
from answers import answer
from helpers import ITEM_METRICS, METRICS, ROOT, measure, near, run_python

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/expected.json"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)

EVALUATE = """
import json, sys
import keras, numpy as np
import keras_topk, own_functions

for folder in sys.argv[1:]:
    record = json.load(open(folder + "/expected.json"))
    model = keras.saving.load_model(folder + "/model.keras")
    batch = np.array(record["scores"]), np.array(record["ids"])
    print(json.dumps(model.evaluate(*batch, return_dict=True, verbose=0)))
"""


def read_record(folder):
    return json.loads((folder / "expected.json").read_text())


def read_pickle(folder):
    return pickle.loads((folder / "metrics.pickle").read_bytes())


@pytest.mark.any_backend
def test_every_metric_has_been_stored():
    assert {name for folder in RELEASES for name in read_record(folder)["metrics"]} == set(METRICS)


@pytest.mark.any_backend
def test_models_give_their_logs_in_a_fresh_process():
    lines = run_python("-c", EVALUATE, *RELEASES, cwd=ROOT / "tests").splitlines()
    for folder, line in zip(RELEASES, lines[-len(RELEASES) :], strict=True):
        logs = json.loads(line)
        del logs["loss"]
        assert logs == near(read_record(folder)["logs"])


@pytest.mark.floor
@each_release
def test_models_and_pickles_open(folder):
    record, pickled = read_record(folder), read_pickle(folder)
    in_model = keras.saving.load_model(folder / "model.keras").get_compile_config()["metrics"]
    for (name, stored), config in zip(record["metrics"].items(), in_model, strict=True):
        expected = METRICS[name](ignore_class=5).get_config()
        assert keras.metrics.get(config).get_config() == pickled[name].get_config() == expected
        assert float(pickled[name].result()) == near(stored["result"])


@pytest.mark.any_backend
@each_release
def test_configs_load_and_pickles_resume(folder):
    record, pickled = read_record(folder), read_pickle(folder)
    for name, stored in record["metrics"].items():
        resumed, fresh = pickled[name], keras.metrics.get(stored["config"])
        batch, result = (stored["labels"], record["scores"]), stored["result"]
        if name in ITEM_METRICS and folder.name == "0.3.0":
            # Its counts are kept. But it left a class relevant that `ignore_class` names.
            labels, scores = np.multiply(batch[0], np.arange(6) != 5), np.array(batch[1])
            assert float(resumed.result()) == near(result)
            result = answer(name, labels[labels.any(1)], scores[labels.any(1)])
            resumed.reset_state()
            resumed.update_state(*batch)
        assert measure(fresh, *batch) == near(result)
        more = record["ids"], record["scores"]
        assert measure(resumed, *more) == near(measure(fresh, *more))


WRAPPERS = [x for folder in RELEASES for x in sorted(folder.glob("*.keras")) if x.stem != "model"]


@pytest.mark.parametrize("path", WRAPPERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_wrapped_metrics_open(path):
    pickled, results, labels, outputs = pickle.loads(path.with_suffix(".pickle").read_bytes())
    assert {name: float(metric.result()) for name, metric in pickled.items()} == near(results)
    model = keras.saving.load_model(path)
    logs = model.evaluate(np.array(outputs), np.array(labels), return_dict=True, verbose=0)
    assert {name: logs[metric.name] for name, metric in pickled.items()} == near(results)
