"""TensorFlow. On a CPU the row reductions go through XLA, whatever mode the caller is in."""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow import Tensor
from tensorflow.compiler.tf2xla.python import xla

# Below this many scores, compiling for a new shape would never pay for itself.
_XLA_MIN_SIZE = 2**14

float32, float64, int32, int64, boolean = tf.float32, tf.float64, tf.int32, tf.int64, tf.bool
wide = float64
minimum, maximum = tf.minimum, tf.maximum
exp, log, log1p, sqrt, isnan = tf.exp, tf.math.log, tf.math.log1p, tf.sqrt, tf.math.is_nan
shape, moveaxis = keras.ops.shape, keras.ops.moveaxis
concat, stack, unstack, broadcast_to = tf.concat, tf.stack, tf.unstack, tf.broadcast_to
cast, bitcast, total = tf.cast, tf.bitcast, tf.reduce_sum
row_sum, row_prod, row_max, row_min = (
    functools.partial(reduction, axis=1, keepdims=True)
    for reduction in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min)
)
segment_sum = tf.math.unsorted_segment_sum
call_in_python, no_gradient = operator.call, contextlib.nullcontext


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor | tf.Variable) and x.dtype != tf.string and x.shape.rank is not None


def may_have_mask(x: Tensor) -> bool:
    # A mask is a Python attribute, and asking Keras for it is slow in an eager loop.
    return any("mask" in attribute for attribute in vars(x))


def is_float(x: Tensor) -> bool:
    return x.dtype.is_floating


def item_size(x: Tensor) -> int:
    return x.dtype.size


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    dtype = (x if tf.is_tensor(x) else y).dtype
    return tf.where(condition, tf.convert_to_tensor(x, dtype), tf.convert_to_tensor(y, dtype))


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    return tf.minimum(tf.maximum(x, low), high)


def reshape(x: Tensor, sizes: Sequence[Any]) -> Tensor:
    if x.shape.rank == 1 and len(sizes) == 2 and isinstance(sizes[1], int) and sizes[1] == 1:
        return tf.expand_dims(x, 1)  # several times faster when eager
    return tf.reshape(x, sizes)


def full_like(x: Tensor, value: float, dtype: Any) -> Tensor:
    return tf.fill(tf.shape(x), tf.constant(value, dtype))


def width(x: Tensor) -> Any:
    return x.shape[1] or tf.shape(x, int64)[1]


def log_width(x: Tensor) -> Tensor:
    return tf.math.log(tf.cast(width(x), x.dtype))


def positions(x: Tensor) -> Tensor:
    return tf.range(width(x), dtype=int64)[None]


def row_argmax(x: Tensor) -> Tensor:
    return tf.argmax(x, axis=1)[:, None]


def take(x: Tensor, index: Tensor) -> Tensor:
    return tf.gather(x, index, batch_dims=1)


def top_values(x: Tensor, k: int) -> Tensor:
    return tf.math.top_k(x, tf.minimum(k, tf.shape(x)[1])).values


def require_shape(x: Tensor, expected: Sequence[Any], name: str) -> Tensor:
    """Fail at run time where sizes that were unknown while tracing turn out to differ."""
    if x.shape.is_fully_defined() and not any(tf.is_tensor(size) for size in expected):
        return x
    # XLA drops assertions. These two calls both succeed only when the shapes are equal.
    with tf.name_scope(f"{name}_has_the_wrong_shape"):
        return tf.broadcast_to(tf.reshape(x, expected), shape(x))


def reduce_together(
    arrays: Sequence[Tensor], starts: Sequence[Any], combine: Callable[..., Any]
) -> list[Tensor]:
    count = len(arrays)
    reducer = tf.function(lambda *x: combine(x[:count], x[count:]), autograph=False)
    scalars = [tf.TensorSpec((), x.dtype) for x in arrays]
    initial = [tf.constant(start, x.dtype) for start, x in zip(starts, arrays, strict=True)]
    reduced = xla.variadic_reduce(
        list(arrays), initial, [1], reducer.get_concrete_function(*scalars, *scalars)
    )
    return [tf.reshape(x, [-1, 1]) for x in reduced]


def unshared(x: Tensor) -> Tensor:
    return x  # TensorFlow's XLA already repeats cheap work instead of storing it


def in_xla() -> bool:
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def _can_start_xla(scores: Tensor) -> bool:
    # On a GPU, XLA needs CUDA tools that someone who turned `jit_compile` off may lack.
    return not (
        scores.shape[1] is None
        or tf.config.functions_run_eagerly()
        or tf.config.get_visible_devices("GPU")
    )


def _with_xla(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return tf.function(lambda *args: function(*args), jit_compile=True, autograph=False)


def _slice_rows(x: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    # Sliced as a vector, the rows are shared rather than copied even at an odd width.
    columns = x.shape[1]
    return tf.reshape(tf.reshape(x, [-1])[start * columns : stop * columns], [-1, columns])


def map_rows(function: Callable[..., Tensor], batch: Any) -> Tensor:
    if in_xla() or not _can_start_xla(batch.scores):
        return function(batch)
    rows = tf.shape(batch.scores, int64)[0]
    compiled = _with_xla(function)

    # XLA keeps a program for every shape it meets. Pieces of 2**n rows keep those few.
    def score_next_piece(start: Tensor, done: Tensor) -> tuple[Tensor, Tensor]:
        sizes = tf.constant([2**n for n in range(31)], int64)
        stop = start + tf.reduce_max(tf.where(sizes <= rows - start, sizes, 0))
        piece = batch._make(None if x is None else _slice_rows(x, start, stop) for x in batch)
        return stop, tf.concat([done, compiled(piece)], 0)

    def in_pieces() -> Tensor:
        return tf.while_loop(
            lambda start, done: start < rows,
            score_next_piece,
            (tf.constant(0, int64), tf.zeros((0, 1))),
            shape_invariants=(tf.TensorShape(()), tf.TensorShape((None, 1))),
        )[1]

    is_small = rows * batch.scores.shape[1] < _XLA_MIN_SIZE
    return tf.cond(is_small, lambda: function(batch), in_pieces)


@functools.lru_cache(maxsize=64)
def _graph(step: Callable[..., Tensor], batch_type: Any, kinds: Any, state_shape: Any) -> Any:
    """`step` traced for any number of rows. It takes only the tensors that are present."""
    specs = [kind and tf.TensorSpec((None, kind[0]), kind[1]) for kind in kinds]
    specs.append(state_shape and tf.TensorSpec(state_shape))

    def traced(*present: Tensor) -> Tensor:
        remaining = iter(present)
        *arrays, state = (spec and next(remaining) for spec in specs)
        return step(batch_type(*arrays), state)

    return tf.function(traced, autograph=False).get_concrete_function(*filter(None, specs))


@tf.autograph.experimental.do_not_convert
def run(
    flatten: Callable[..., Any], step: Callable[..., Tensor], inputs: Any, state: Any
) -> Tensor:
    batch = flatten(*(None if x is None else tf.stop_gradient(x) for x in inputs))
    state = None if state is None else tf.convert_to_tensor(state)
    if not tf.executing_eagerly():
        if in_xla() or (_can_start_xla(batch.scores) and batch.scores.shape[0] is not None):
            return _with_xla(step)(batch, state)
        return step(batch, state)
    if tf.config.functions_run_eagerly():
        return step(batch, state)
    # Small batches share one graph whatever their width.
    is_small = batch.scores.shape.num_elements() < _XLA_MIN_SIZE
    kinds = tuple(
        None if x is None else (None if is_small and x.shape[1] > 1 else x.shape[1], x.dtype)
        for x in batch
    )
    graph = _graph(step, batch.__class__, kinds, None if state is None else tuple(state.shape))
    return graph(*(x for x in (*batch, state) if x is not None))
