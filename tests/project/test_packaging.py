"""The package as a user gets it."""

import json
import subprocess
import sys
import zipfile

import pytest
from helpers import BACKEND, ROOT, run_python

import keras_topk

NEW_MODULES = """
import json, sys
import keras

before = set(sys.modules)
import keras_topk as kt

kt.ByClass(kt.TopKCategoricalAccuracy(), 10)
new = {name.partition(".")[0] for name in set(sys.modules) - before}
print(json.dumps(sorted(new - before - sys.stdlib_module_names)))
"""

NO_BACKEND = f"""
import sys

class Uninstalled:
    def find_spec(name, *_):
        if name == "{BACKEND}":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Uninstalled)
import keras_topk
"""


def test_importing_and_building_a_breakdown_load_no_library_that_keras_does_not():
    assert json.loads(run_python("-c", NEW_MODULES)) == ["keras_topk"]


def test_a_missing_backend_names_the_extra():
    done = subprocess.run([sys.executable, "-c", NO_BACKEND], capture_output=True, text=True)
    message = done.stderr.splitlines()[-1]
    assert f"[{BACKEND}]" in message
    assert "KERAS_BACKEND" in message


@pytest.mark.any_backend
def test_the_quickstart_runs_from_a_wheel(tmp_path):
    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert (site / "keras_topk" / "py.typed").exists()
    assert f"-{keras_topk.__version__}-" in wheel.name

    printed = run_python(ROOT / "examples" / "quickstart.py", cwd=tmp_path, PYTHONPATH=str(site))
    for key in ("top_1_accuracy", "soft_top_2_accuracy", "mean_agreement"):
        assert printed.count(f" - {key}: ") == printed.count(f" - val_{key}: ") == 8
    assert float(printed.rpartition("val_top_1_accuracy: ")[2].split()[0]) > 0.8
    assert "Accuracy by epoch" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")
