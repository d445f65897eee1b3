"""Runs a step on TensorFlow.

A large batch on a CPU goes through XLA, whatever mode the caller is in, because XLA's kernels are
several times as fast. A small batch does not, as compiling would never pay for itself. Nor does a
batch on a GPU, as XLA needs CUDA tools that someone who turned `jit_compile` off may lack.
"""

import collections
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from keras_topk._backend import ops
from keras_topk._backend.kernels.tensorflow import in_xla
from keras_topk._backend.run.product import at_full_precision, piece_rows, scored_piece
from keras_topk._backend.run.steps import Flatten, Step, step_cache
from keras_topk._backend.run.widths import with_common_widths

# A batch with fewer scores than this is small.
_XLA_MIN_SIZE = 2**14
# With fewer scores in a sample, even 512 samples are small, so XLA's branch is not worth tracing.
_XLA_MIN_SAMPLE_SIZE = 32
# XLA never frees a program, so an eager loop compiles a step for this many shapes at most.
_XLA_MAX_SHAPES = 8
# The fields of a batch that are always one column wide.
_COLUMNS = ("ids", "weights", "groups", "own_scores")


def run_step(flatten: Flatten, step: Step, inputs: Any, state: Any) -> Any:
    inputs = with_common_widths(_as_constant(inputs), _take_columns)
    batch = flatten(inputs)
    state = None if state is None else tf.convert_to_tensor(state)
    if batch.has_product:
        return _call(step, at_full_precision(batch), state, with_xla=in_xla() or not ops.has_gpu())
    if not tf.executing_eagerly():
        return _in_graph(step, inputs.y_pred, batch, state)
    if tf.config.functions_run_eagerly():
        return step(batch, state)
    return _eager_graphs(step)(batch, state)


def _as_constant(x: Any) -> Any:
    """Returns an array, or a named tuple of arrays, as tensors through which no gradient flows."""
    if x is None or isinstance(x, bool | str):
        return x
    if isinstance(x, tuple):
        return type(x)(*map(_as_constant, x))
    return tf.stop_gradient(x) if tf.is_tensor(x) and x.dtype.is_floating else tf.identity(x)


def _take_columns(x: Tensor, columns: np.ndarray) -> Tensor:
    return tf.gather(x, columns, axis=-1)


@step_cache
def _function(step: Step, with_xla: bool) -> Any:
    """Returns the step as a `tf.function`. It is kept, as `fit` traces up to three times."""

    def traced(batch: Any, state: Tensor | None) -> Any:
        return _over_product(step, batch, state) if batch.has_product else step(batch, state)

    return tf.function(traced, jit_compile=with_xla, autograph=False)


def _call(step: Step, batch: Any, state: Tensor | None, with_xla: bool) -> Any:
    """Runs the graph that is traced for the shapes of this batch."""
    function = _function(step, with_xla)
    if tf.config.functions_run_eagerly():
        return function(batch, state)
    # A direct call would log a warning about retracing, once a few shapes have come up.
    return function.get_concrete_function(batch, state)(batch, state)


def _in_graph(step: Step, y_pred: Tensor, batch: Any, state: Tensor | None) -> Any:
    """Adds the step to the graph that the caller is tracing, as `fit` does."""
    rows = batch.scores.shape[0]
    if in_xla():
        return _call(step, batch, state, with_xla=True)
    has_unknown_width = any(x is not None and x.shape[1] is None for x in batch)
    if has_unknown_width or ops.has_gpu() or (rows is None and state is None):
        return step(batch, state)
    if _is_small(y_pred, batch):
        return _without_xla(step, batch, state)
    if rows is not None:
        return _call(step, batch, state, with_xla=True)
    return tf.cond(
        tf.size(batch.scores, tf.int64) < _XLA_MIN_SIZE,
        lambda: _without_xla(step, batch, state),
        lambda: _with_xla_in_pieces(step, batch, state),
    )


def _is_small(y_pred: Tensor, batch: Any) -> bool:
    """Whether the sizes that are known while tracing promise too few scores for XLA."""
    rows, width = batch.scores.shape
    if rows is not None:
        return rows * width < _XLA_MIN_SIZE
    scores_per_sample = y_pred.shape[1:].num_elements()
    return scores_per_sample is not None and scores_per_sample < _XLA_MIN_SAMPLE_SIZE


def _without_xla(step: Step, batch: Any, state: Tensor | None) -> Any:
    """Runs a graph that is traced once for any number of rows."""
    if state is None:  # then the result has rows, whose number must stay known
        return step(batch, state)
    any_rows = [None if x is None else tf.TensorSpec((None, x.shape[1]), x.dtype) for x in batch]
    return _function(step, False).get_concrete_function(batch._make(any_rows), state)(batch, state)


def _with_xla_in_pieces(step: Step, batch: Any, state: Tensor) -> Tensor:
    """Runs XLA on pieces of 2**n rows, so that any number of rows needs only a few programs."""
    rows = tf.shape(batch.scores, tf.int64)[0]
    sizes = tf.constant([2**n for n in range(31)], tf.int64)

    def add_next_piece(start: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        stop = start + tf.reduce_max(tf.where(sizes <= rows - start, sizes, 0))
        piece = batch._make(None if x is None else _slice_rows(x, start, stop) for x in batch)
        return stop, tf.ensure_shape(_call(step, piece, state, with_xla=True), state.shape)

    first = tf.constant(0, tf.int64)
    _, state = tf.while_loop(lambda start, _: start < rows, add_next_piece, (first, state))
    return state


def _slice_rows(x: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    # Sliced as a vector, the rows are shared rather than copied even at an odd width.
    columns = x.shape[1]
    return tf.reshape(tf.reshape(x, [-1])[start * columns : stop * columns], [-1, columns])


def _over_product(step: Step, batch: Any, state: Tensor | None) -> Any:
    """Runs the step on each piece of a product's rows in turn."""
    size = piece_rows(batch.scores.shape[0], batch)
    if batch.scores.shape[0] in (0, size):
        return step(scored_piece(batch, lambda x: x), state)
    rows = tf.shape(batch.scores)[0]

    def piece_at(index: Tensor) -> Any:
        inside = tf.minimum(index, rows - 1)
        return scored_piece(batch, lambda x: tf.gather(x, inside), is_real=index[:, None] < rows)

    def add_piece(state: Tensor, index: Tensor) -> Tensor:
        return tf.ensure_shape(step(piece_at(index), state), state.shape)

    pieces = tf.reshape(tf.range((rows + size - 1) // size * size), [-1, size])
    if state is not None:
        return tf.foldl(add_piece, pieces, state, parallel_iterations=1)
    # `map_fn` must be told the types of the results, which a trace finds.
    traced = tf.function(lambda index: step(piece_at(index), None), autograph=False)
    score_piece = traced.get_concrete_function(tf.TensorSpec([size], tf.int32))
    types = tf.nest.map_structure(lambda x: x.dtype, score_piece.structured_outputs)
    results = tf.map_fn(score_piece, pieces, parallel_iterations=1, fn_output_signature=types)
    return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, x.shape[2]])[:rows], results)


class _XlaShape(NamedTuple):
    """The sizes that a graph is compiled for."""

    rows: int | None  # None for a step with a state, which runs in pieces
    widths: tuple[int, ...]  # of each matrix in the batch


class _EagerGraphs:
    """Runs one step in an eager loop, where a graph is much faster than single operations.

    One plain graph serves every shape. A large shape that has come up twice gets one with XLA.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._graphs: dict[Any, Any] = {}
        self._recent_shapes: collections.deque[_XlaShape] = collections.deque(maxlen=64)
        self._compiled_shapes: set[_XlaShape] = set()

    def __call__(self, batch: Any, state: Tensor | None) -> Any:
        matrices = {name: x for name, x in zip(batch._fields, batch, strict=True) if x is not None}
        shape = self._xla_shape(matrices, state)
        key = (shape, *((name, x.dtype) for name, x in matrices.items()))
        if key not in self._graphs:
            self._graphs[key] = self._trace(type(batch), matrices, state, shape)
        # A flat list of tensors is the fastest way to call a graph.
        states = [] if state is None else [state]
        return self._graphs[key](*matrices.values(), *states)

    def _xla_shape(self, matrices: dict[str, Tensor], state: Tensor | None) -> _XlaShape | None:
        """Returns the shape to compile for, or None to use the plain graph."""
        rows, width = matrices["scores"].shape
        if rows * width < _XLA_MIN_SIZE:
            return None
        widths = tuple(x.shape[1] for x in matrices.values())
        shape = _XlaShape(rows if state is None else None, widths)
        if shape not in self._compiled_shapes:
            has_room = len(self._compiled_shapes) < _XLA_MAX_SHAPES
            if shape in self._recent_shapes and has_room and not ops.has_gpu():
                self._compiled_shapes.add(shape)
            self._recent_shapes.append(shape)
        return shape if shape in self._compiled_shapes else None

    def _trace(
        self, batch_type: Any, matrices: dict[str, Tensor], state: Any, shape: _XlaShape | None
    ) -> Any:
        """Traces a graph that takes the matrices, and then the state if there is one."""
        names = list(matrices)
        has_state = state is not None

        def traced(*tensors: Tensor) -> Any:
            batch = batch_type(**dict(zip(names, tensors, strict=False)))
            state = tensors[-1] if has_state else None
            if shape is None:
                return self._step(batch, state)
            if has_state:
                return _with_xla_in_pieces(self._step, batch, state)
            return _call(self._step, batch, None, with_xla=True)

        rows, widths = shape or (None, [1 if name in _COLUMNS else None for name in names])
        specs = [
            tf.TensorSpec((rows, width), x.dtype)
            for width, x in zip(widths, matrices.values(), strict=True)
        ]
        if has_state:
            specs.append(tf.TensorSpec.from_tensor(state))
        return tf.function(traced, autograph=False).get_concrete_function(*specs)


_eager_graphs = step_cache(_EagerGraphs)
