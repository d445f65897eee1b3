"""What users stored with any release still opens, on any backend."""

import json
import pickle

import keras
import pytest
from helpers import METRICS, ROOT, close, measure, run_python

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/expected.json"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)

EVALUATE = """
import json, sys
import keras, numpy as np
import keras_topk

record = json.load(open(sys.argv[1] + "/expected.json"))
model = keras.saving.load_model(sys.argv[1] + "/model.keras")
batch = np.array(record["scores"]), np.array(record["ids"])
print(json.dumps(model.evaluate(*batch, return_dict=True, verbose=0)))
"""


def read_record(folder):
    return json.loads((folder / "expected.json").read_text())


def test_every_metric_has_been_stored():
    assert {name for folder in RELEASES for name in read_record(folder)["metrics"]} == set(METRICS)


@each_release
def test_a_model_loads_in_a_fresh_process(folder):
    logs = json.loads(run_python("-c", EVALUATE, folder).splitlines()[-1])
    del logs["loss"]
    assert logs == close(read_record(folder)["logs"])


@each_release
def test_configs_load_and_pickles_resume(folder):
    record, pickled = read_record(folder), pickle.loads((folder / "metrics.pickle").read_bytes())
    for name, stored in record["metrics"].items():
        resumed, fresh = pickled[name], keras.metrics.get(stored["config"])
        assert float(resumed.result()) == close(stored["result"])
        assert resumed.get_config() == fresh.get_config()
        assert measure(fresh, stored["labels"], record["scores"]) == close(stored["result"])
        more = record["ids"], record["scores"]
        assert measure(resumed, *more) == close(measure(fresh, *more))
