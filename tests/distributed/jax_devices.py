# ruff: noqa: E402
import jax

jax.config.update("jax_num_cpu_devices", 4)

import functools

import keras
import numpy as np
from common import (
    ROWS,
    announce,
    as_logs,
    last_epoch,
    make_data,
    make_metrics,
    make_model,
    report_logs,
    retrieval_logs,
)
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import keras_topk as kt

# JAX cuts a batch evenly, so the shards are made uneven by padding of weight 0.
scores, votes, weights = (
    np.pad(x, [(0, 48 - ROWS)] + [(0, 0)] * (x.ndim - 1)) for x in make_data()
)


def split_by_rows_and_classes(axis_type):
    mesh = jax.make_mesh((2, 2), ("rows", "classes"), (axis_type,) * 2)
    sharding = NamedSharding(mesh, PartitionSpec("rows", "classes"))
    return mesh, (jax.device_put(votes, sharding), jax.device_put(scores, sharding), weights)


for axis_type in (AxisType.Auto, AxisType.Explicit):
    mesh, batch = split_by_rows_and_classes(axis_type)
    metrics = make_metrics()
    for metric in metrics:
        metric.update_state(*batch)
    announce(f"{axis_type.name} class axis", as_logs(metrics))
    announce(f"{axis_type.name} evaluate", kt.evaluate(metrics, *batch))
    by_rows = functools.partial(jax.device_put, device=NamedSharding(mesh, PartitionSpec("rows")))
    announce(f"{axis_type.name} retrieval", retrieval_logs(by_rows))


def results(*batch):
    states = [m.stateless_update_state(m.stateless_reset_state(), *batch) for m in metrics]
    return [m.stateless_result(state) for m, state in zip(metrics, states, strict=True)]


with jax.set_mesh(mesh):
    announce("Explicit class axis, in the caller's jit", as_logs(metrics, jax.jit(results)(*batch)))
    announce("evaluate within the mesh", kt.evaluate(metrics, *batch))
    announce("retrieval within the mesh", retrieval_logs(by_rows))
    # A class id is gathered from whichever device holds its column.
    by_class = kt.ByClass(kt.CrossEntropy(), scores.shape[1])
    by_class.update_state(jax.device_put(ids := votes.argmax(1)), *batch[1:])
    _, values, support = by_class.breakdown()
losses = -np.log(scores[range(ROWS), ids[:ROWS]] / scores[:ROWS].sum(1))
np.testing.assert_allclose(support, np.bincount(ids, weights, len(support)), 1e-6)
np.testing.assert_allclose(np.nansum(values * support), losses @ weights[:ROWS], 1e-6)

keras.distribution.set_distribution(keras.distribution.DataParallel())
model = make_model()
history = model.fit(scores, votes, 24, sample_weight=weights, shuffle=False, verbose=0)
announce("fit", last_epoch(history))
announce("report", report_logs(model))
