"""A `DotProduct`'s scores as a matrix, for code that runs outside a step."""

import math
from collections.abc import Iterator

from keras_topk._backend import ops, run
from keras_topk._backend.ops import Tensor
from keras_topk._inputs import Batch, Inputs, Layout


def _only_scores(batch: Batch, _: None) -> Tensor:
    return 1 * batch.scores  # a copy, as the next piece may be written over this one


def scores_of_product(inputs: Inputs) -> Tensor:
    """The whole matrix, for a few rows."""
    only = Inputs(None, inputs.y_pred, candidates=inputs.candidates, bias=inputs.bias)
    layout = Layout(needs_label=False, ranks=True)
    scores = run.run_step(layout.flatten, _only_scores, only._replace(exclude=inputs.exclude), None)
    return ops.reshape(scores, (*ops.shape(inputs.y_pred)[:-1], scores.shape[1]))


def with_scores(inputs: Inputs) -> Iterator[Inputs]:
    """For a user's function: the labels and a product's scores, a few samples at a time."""
    Layout(needs_label=False, ranks=True, takes_relevant=True).check(inputs)
    samples, *others = inputs.shape_of_scores()
    parts = [slice(None)]
    if others and samples and all(others):
        size = max(2**24 // math.prod(others), 1)
        parts = [slice(start, start + size) for start in range(0, samples, size)]
    for part in parts:
        rows = {name: getattr(inputs, name) for name in ("y_true", "y_pred", "relevant", "exclude")}
        piece = inputs._replace(**{name: x[part] for name, x in rows.items() if x is not None})
        yield Inputs(piece.y_true, scores_of_product(piece), relevant=piece.relevant)
