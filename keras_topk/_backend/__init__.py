"""Everything that knows about TensorFlow, JAX or torch. The rest of the package knows none.

* `ops` has array functions that mean the same on every backend.
* `kernels` reads whole matrices, in the way that is fastest on each device.
* `run` runs one update of a metric, compiled where that pays.
"""
