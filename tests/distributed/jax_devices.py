import jax

jax.config.update("jax_num_cpu_devices", 4)

import keras  # noqa: E402
from common import announce, as_logs, last_epoch, make_data, make_metrics, make_model  # noqa: E402
from jax.sharding import AxisType, NamedSharding, PartitionSpec  # noqa: E402

import keras_topk as kt  # noqa: E402

scores, votes, weights = make_data()

for axis_type in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2, 2), ("rows", "classes"), (axis_type,) * 2)
    sharding = NamedSharding(mesh, PartitionSpec("rows", "classes"))
    batch = jax.device_put(votes, sharding), jax.device_put(scores, sharding), weights
    metrics = make_metrics()
    for metric in metrics:
        metric.update_state(*batch)
    announce(f"{axis_type.name} class axis, eager", as_logs(metrics))

    def results(*batch, metrics=metrics):
        states = [m.stateless_update_state(m.stateless_reset_state(), *batch) for m in metrics]
        return [m.stateless_result(state) for m, state in zip(metrics, states, strict=True)]

    with jax.set_mesh(mesh):
        announce(f"{axis_type.name} class axis, jit", as_logs(metrics, jax.jit(results)(*batch)))
        metric = kt.ByClass(kt.TopKCategoricalAccuracy(2), scores.shape[1])
        metric.update_state(jax.device_put(votes.argmax(1)), *batch[1:])
        with_ids = metric.breakdown()
    metric = kt.ByClass(kt.TopKCategoricalAccuracy(2), scores.shape[1])
    metric.update_state(votes.argmax(1), scores, weights)
    assert abs(with_ids.support - metric.breakdown().support).max() < 1e-6
    assert jax.numpy.allclose(with_ids.values, metric.breakdown().values, equal_nan=True)

# JAX cuts a batch evenly, so the shards are made uneven by padding of weight 0.
keras.distribution.set_distribution(keras.distribution.DataParallel())
padded = [jax.numpy.pad(x, [(0, 8)] + [(0, 0)] * (x.ndim - 1)) for x in (scores, votes, weights)]
history = make_model().fit(*padded[:2], 24, sample_weight=padded[2], shuffle=False, verbose=0)
announce("DataParallel", last_epoch(history))
