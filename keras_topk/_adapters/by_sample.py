"""What `Relevant`, `Retrieved` and `DotProduct` share: they can be sliced, and they hold names."""

import copy
from typing import Any, Self

from keras_topk._adapters.frames import Named
from keras_topk._batch.arrays import take_samples


class BySample:
    """Several arrays with the same samples along their first axis, and any names of those."""

    _by_sample: tuple[str, ...]  # the attributes that hold those arrays
    _has_names = False  # whether anything must be matched by name before the arrays are scored

    # These are the fields of `Named`. JAX rebuilds an argument of a jitted function without them.
    _index: Any = None
    _columns: Any = None
    _keys: Any = None
    _was_constructed = False

    def _with_names(self) -> Named:
        if self._has_names and not self._was_constructed:
            raise ValueError(
                f"A {type(self).__name__} that names its queries or items was passed to a jitted "
                "function, which receives only arrays and so cannot match those names. Update the "
                "metric outside `jax.jit`, or build it from plain arrays that are in one order."
            )
        return Named(self, index=self._index, columns=self._columns, keys=self._keys)

    def _replace(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def __getitem__(self, samples: Any) -> Self:
        """Selects samples by a slice, by row numbers or by a boolean mask, as of an array."""
        parts = {}
        for name in (*self._by_sample, "_index", "_keys"):
            if getattr(self, name) is not None:
                parts[name] = take_samples(getattr(self, name), samples)
        return self._replace(**parts)
