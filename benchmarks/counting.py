"""Counts the operations that torch dispatches and the bytes that they move, with no GPU."""

import keras
import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Counter(TorchDispatchMode):
    """Counts what torch dispatches inside its `with` block."""

    operations = 0
    moved = 0  # bytes

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.operations += 1
        if not operation.is_view and "empty" not in operation.__name__:
            tensors = [x for x in keras.tree.flatten([args, result]) if torch.is_tensor(x)]
            # A gather reads only what it returns.
            tensors = [result] * 3 if "gather" in operation.__name__ else tensors
            self.moved += sum(x.nbytes for x in tensors)
        return result


def count(make_metric, is_dense, shape):
    """Operations, and bytes in sizes of the input, for one update on bfloat16 `meta` tensors."""
    with keras.device("meta"):
        metric, scores = make_metric(), torch.empty(shape, dtype=torch.bfloat16, device="meta")
        labels = torch.empty_like(scores) if is_dense else scores.new_empty(shape[:1], dtype=int)
        with Counter() as counter:
            metric.update_state(labels, scores)
    return counter.operations, counter.moved / (scores.nbytes + labels.nbytes)
