"""TensorFlow. Large batches on a CPU go through XLA, whatever mode the caller is in.

On a GPU they do not, as XLA needs CUDA tools that someone who turned `jit_compile` off may lack.
"""

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from keras_topk._backend.kernels.tensorflow import has_gpu, in_xla
from keras_topk._backend.run import step_cache
from keras_topk._backend.run.product import piece_rows, scored_piece

# Below this many scores, compiling for a new shape would never pay for itself.
_XLA_MIN_SIZE = 2**14
# With fewer scores a sample, even 512 samples are too few, so XLA's branch is not worth tracing.
_XLA_MIN_SAMPLE_SIZE = 32
# XLA never frees a program, so an eager loop compiles a step for this many shapes at most.
_XLA_MAX_SHAPES = 8
_COLUMNS = "ids", "weights", "groups", "own_scores"
Step = Callable[..., Any]


@step_cache
def _function(step: Step, with_xla: bool) -> Any:
    """Keeps a step's traces, as `fit` traces its own step up to three times."""

    def traced(batch: Any, state: Tensor | None) -> Any:
        return _over_product(step, batch, state) if batch.has_product else step(batch, state)

    return tf.function(traced, jit_compile=with_xla, autograph=False)


def _with_xla(step: Step, batch: Any, state: Tensor | None) -> Any:
    # A direct call would log a warning about retracing, once a few shapes have come up.
    return _function(step, True).get_concrete_function(batch, state)(batch, state)


def _without_xla(step: Step, batch: Any, state: Tensor | None) -> Any:
    if state is None:  # then the result has rows, whose number must stay known
        return step(batch, state)
    any_rows = [None if x is None else tf.TensorSpec((None, x.shape[1]), x.dtype) for x in batch]
    return _function(step, False).get_concrete_function(batch._make(any_rows), state)(batch, state)


def _slice_rows(x: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    # Sliced as a vector, the rows are shared rather than copied even at an odd width.
    columns = x.shape[1]
    return tf.reshape(tf.reshape(x, [-1])[start * columns : stop * columns], [-1, columns])


def _in_pieces(step: Step, batch: Any, state: Tensor) -> Tensor:
    """Runs XLA on pieces of 2**n rows, so that any number of rows needs few programs."""
    rows = tf.shape(batch.scores, tf.int64)[0]
    sizes = tf.constant([2**n for n in range(31)], tf.int64)

    def add_next_piece(start: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        stop = start + tf.reduce_max(tf.where(sizes <= rows - start, sizes, 0))
        piece = batch._make(None if x is None else _slice_rows(x, start, stop) for x in batch)
        return stop, tf.ensure_shape(_with_xla(step, piece, state), state.shape)

    first = tf.constant(0, tf.int64)
    return tf.while_loop(lambda start, _: start < rows, add_next_piece, (first, state))[1]


def _over_product(step: Step, batch: Any, state: Tensor | None) -> Any:
    size = piece_rows(batch.scores.shape[0], batch)
    if batch.scores.shape[0] in (0, size):
        return step(scored_piece(batch, lambda x: x), state)
    rows = tf.shape(batch.scores)[0]

    def add_piece(state: Tensor | None, index: Tensor) -> Any:
        inside = tf.minimum(index, rows - 1)
        piece = scored_piece(batch, lambda x: tf.gather(x, inside), index[:, None] < rows)
        return step(piece, state)

    pieces = tf.reshape(tf.range((rows + size - 1) // size * size), [-1, size])
    if state is not None:
        add = lambda old, index: tf.ensure_shape(add_piece(old, index), state.shape)  # noqa: E731
        return tf.foldl(add, pieces, state, parallel_iterations=1)
    traced = tf.function(lambda index: add_piece(None, index), autograph=False)
    score = traced.get_concrete_function(tf.TensorSpec([size], tf.int32))
    types = tf.nest.map_structure(lambda x: x.dtype, score.structured_outputs)
    results = tf.map_fn(score, pieces, parallel_iterations=1, fn_output_signature=types)
    return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, x.shape[2]])[:rows], results)


def _is_small(y_pred: Tensor, batch: Any) -> bool:
    """Whether the shapes that are known while tracing promise too few scores for XLA."""
    rows, width = batch.scores.shape
    if rows is not None:
        return rows * width < _XLA_MIN_SIZE
    scores_per_sample = y_pred.shape[1:].num_elements()
    return scores_per_sample is not None and scores_per_sample < _XLA_MIN_SAMPLE_SIZE


def _in_graph(step: Step, y_pred: Tensor, batch: Any, state: Tensor | None) -> Any:
    rows = batch.scores.shape[0]
    if in_xla():
        return _with_xla(step, batch, state)
    is_open = any(x is not None and x.shape[1] is None for x in batch)
    if is_open or has_gpu() or (rows is None and state is None):
        return step(batch, state)
    if _is_small(y_pred, batch):
        return _without_xla(step, batch, state)
    if rows is not None:
        return _with_xla(step, batch, state)
    return tf.cond(
        tf.size(batch.scores, tf.int64) < _XLA_MIN_SIZE,
        lambda: _without_xla(step, batch, state),
        lambda: _in_pieces(step, batch, state),
    )


class _Graphs:
    """The graphs of one step in an eager loop: one for any shape, and XLA's for a few."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._graphs: dict[Any, Any] = {}
        self._recent: collections.deque[Any] = collections.deque(maxlen=64)
        self._compiled: set[Any] = set()

    def _xla_shape(self, given: dict[str, Tensor], state: Tensor | None) -> Any:
        """The rows and each matrix's columns to compile for, once they have come up twice."""
        rows, width = given["scores"].shape
        if rows * width < _XLA_MIN_SIZE:
            return None
        shape = (rows if state is None else None), tuple(x.shape[1] for x in given.values())
        if shape not in self._compiled:
            if shape in self._recent and len(self._compiled) < _XLA_MAX_SHAPES and not has_gpu():
                self._compiled.add(shape)
            self._recent.append(shape)
        return shape if shape in self._compiled else None

    def __call__(self, batch: Any, state: Tensor | None) -> Any:
        given = {name: x for name, x in zip(batch._fields, batch, strict=True) if x is not None}
        shape = self._xla_shape(given, state)
        states = [] if state is None else [state]
        key = shape, *((name, x.dtype) for name, x in given.items())
        if key not in self._graphs:
            self._graphs[key] = self._trace(type(batch), given, states, shape)
        return self._graphs[key](*given.values(), *states)

    def _trace(self, make: Any, given: dict[str, Tensor], states: list[Tensor], shape: Any) -> Any:
        def traced(*tensors: Tensor) -> Any:
            batch = make(**dict(zip(given, tensors, strict=False)))
            state = tensors[-1] if states else None
            if shape and states:
                return _in_pieces(self._step, batch, state)
            return _with_xla(self._step, batch, state) if shape else self._step(batch, state)

        rows, widths = shape or (None, [1 if name in _COLUMNS else None for name in given])
        columns = zip(widths, given.values(), strict=True)
        specs = [tf.TensorSpec((rows, width), x.dtype) for width, x in columns]
        specs += map(tf.TensorSpec.from_tensor, states)
        return tf.function(traced, autograph=False).get_concrete_function(*specs)


_graphs = step_cache(_Graphs)


def _as_constant(x: Any) -> Any:
    if x is None or isinstance(x, bool | str):
        return x
    if isinstance(x, tuple):
        return type(x)(*map(_as_constant, x))
    return tf.stop_gradient(x) if tf.is_tensor(x) and x.dtype.is_floating else tf.identity(x)


def run_step(flatten: Step, step: Step, inputs: Any, state: Any) -> Any:
    inputs = _as_constant(inputs)
    batch = flatten(inputs)
    state = None if state is None else tf.convert_to_tensor(state)
    if batch.has_product:
        return _function(step, in_xla() or not has_gpu())(batch, state)
    if not tf.executing_eagerly():
        return _in_graph(step, inputs.y_pred, batch, state)
    return (step if tf.config.functions_run_eagerly() else _graphs(step))(batch, state)
