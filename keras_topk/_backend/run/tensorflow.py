"""TensorFlow. Large batches on a CPU go through XLA, whatever mode the caller is in."""

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from keras_topk._backend.kernels.tensorflow import in_xla
from keras_topk._backend.run.cache import step_cache

# Below this many scores, compiling for a new shape would never pay for itself.
_XLA_MIN_SIZE = 2**14
# XLA never frees a program, so an eager loop compiles a step for this many shapes at most.
_XLA_MAX_SHAPES = 8
Step = Callable[..., Any]


def may_have_mask(x: Tensor) -> bool:
    return any("mask" in attribute for attribute in vars(x))


def _can_start_xla() -> bool:
    # On a GPU, XLA needs CUDA tools that someone who turned `jit_compile` off may lack.
    return not tf.config.get_visible_devices("GPU")


def _with_xla(step: Step) -> Step:
    return tf.function(lambda *args: step(*args), jit_compile=True, autograph=False)


def _slice_rows(x: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    # Sliced as a vector, the rows are shared rather than copied even at an odd width.
    columns = x.shape[1]
    return tf.reshape(tf.reshape(x, [-1])[start * columns : stop * columns], [-1, columns])


def _in_pieces(step: Step, batch: Any, state: Tensor) -> Tensor:
    """Runs XLA on pieces of 2**n rows, so that any number of rows needs few programs."""
    rows, compiled = tf.shape(batch.scores, tf.int64)[0], _with_xla(step)
    sizes = tf.constant([2**n for n in range(31)], tf.int64)

    def add_next_piece(start: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        stop = start + tf.reduce_max(tf.where(sizes <= rows - start, sizes, 0))
        piece = batch._make(None if x is None else _slice_rows(x, start, stop) for x in batch)
        return stop, tf.ensure_shape(compiled(piece, state), state.shape)

    first = tf.constant(0, tf.int64)
    return tf.while_loop(lambda start, _: start < rows, add_next_piece, (first, state))[1]


def _in_graph(step: Step, batch: Any, state: Tensor | None) -> Any:
    rows, width = batch.scores.shape
    if in_xla():
        return _with_xla(step)(batch, state)
    if width is None or not _can_start_xla() or (rows is None and state is None):
        return step(batch, state)
    if rows is not None:
        return _with_xla(step)(batch, state)
    is_small = tf.size(batch.scores, tf.int64) < _XLA_MIN_SIZE
    return tf.cond(is_small, lambda: step(batch, state), lambda: _in_pieces(step, batch, state))


class _Graphs:
    """The graphs of one step in an eager loop: one for any shape, and XLA's for a few."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._graphs: dict[Any, Any] = {}
        self._recent: collections.deque[Any] = collections.deque(maxlen=64)
        self._compiled: set[Any] = set()

    def _xla_shape(self, scores: Tensor, state: Tensor | None) -> tuple[int | None, int] | None:
        """The shape to compile for, once it has come up twice."""
        rows, width = scores.shape
        if rows * width < _XLA_MIN_SIZE:
            return None
        shape = (rows if state is None else None), width
        if shape not in self._compiled:
            if shape in self._recent and len(self._compiled) < _XLA_MAX_SHAPES and _can_start_xla():
                self._compiled.add(shape)
            self._recent.append(shape)
        return shape if shape in self._compiled else None

    def __call__(self, batch: Any, state: Tensor | None) -> Any:
        shape = self._xla_shape(batch.scores, state)
        given = {name: x for name, x in zip(batch._fields, batch, strict=True) if x is not None}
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
            return (_with_xla(self._step) if shape else self._step)(batch, state)

        rows, width = shape or (None, None)
        specs = [
            tf.TensorSpec(
                (rows, width if name in ("scores", "votes", "class_mask") else 1), x.dtype
            )
            for name, x in given.items()
        ]
        specs += map(tf.TensorSpec.from_tensor, states)
        return tf.function(traced, autograph=False).get_concrete_function(*specs)


_graphs = step_cache(_Graphs)


def _as_constant(x: Any) -> Tensor | None:
    if x is None:
        return None
    return tf.stop_gradient(x) if tf.is_tensor(x) and x.dtype.is_floating else tf.identity(x)


@tf.autograph.experimental.do_not_convert
def run_step(flatten: Step, step: Step, inputs: Any, state: Any) -> Any:
    batch = flatten(inputs._make(map(_as_constant, inputs)))
    state = None if state is None else tf.convert_to_tensor(state)
    if not tf.executing_eagerly():
        return _in_graph(step, batch, state)
    return (step if tf.config.functions_run_eagerly() else _graphs(step))(batch, state)
