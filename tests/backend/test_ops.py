"""The active backend's array functions, against their interface."""

import importlib
import inspect
import math

import numpy as np
import pytest
from helpers import BACKEND, tensor, to_numpy

from keras_topk._backend import ops
from keras_topk._backend.kernels import LOG_OF_ZERO, kernel_for
from keras_topk._backend.ops import interface


def test_the_backend_defines_every_name_of_the_interface():
    functions = {
        name
        for name, x in vars(interface).items()
        if inspect.isfunction(x) and x.__module__ == interface.__name__
    }
    constants = {name for name in interface.__annotations__ if name.islower()}
    module = importlib.import_module(f"keras_topk._backend.ops.{BACKEND}")
    assert {"row_sum", "float32"} <= functions | constants <= set(vars(module))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_where_spreads_a_column_and_keeps_its_type(dtype):
    flags = tensor(np.array([[True, False], [False, False]]))
    result = to_numpy(ops.where(flags, 0.5, tensor([[1.0], [2.0]], dtype)))
    assert result.tolist() == [[0.5, 1], [2, 2]]
    assert result.dtype == dtype


def test_take_rows():
    rows = ops.take_rows(tensor([[1, 2], [3, 4], [5, 6]]), ops.as_integer(tensor([2, 0, 2])))
    assert to_numpy(rows).tolist() == [[5, 6], [1, 2], [5, 6]]


def test_the_log_of_a_share_survives_where_the_share_would_round_to_0():
    x = tensor([[1e30, 1e-30, 0]], "float32")
    logs = to_numpy(kernel_for(x).prediction_shares(x, False).log_of(x))
    assert logs[0] == pytest.approx([0, math.log(1e-60), LOG_OF_ZERO])
