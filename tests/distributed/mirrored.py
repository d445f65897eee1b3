# ruff: noqa: E402
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

from common import (
    announce,
    as_logs,
    last_epoch,
    make_data,
    make_metrics,
    make_model,
    report_logs,
    retrieval_logs,
)

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
# Keras needs the first batch to split evenly. The last has 1 row, which leaves a replica none.
# A replica's 4 rows are one piece, so XLA compiles each metric once.
dataset = tf.data.Dataset.from_tensor_slices(make_data()).batch(8)
with strategy.scope():
    model, metrics = make_model(), make_metrics()
announce("fit", last_epoch(model.fit(dataset, epochs=2, shuffle=False, verbose=0)))
announce("report", report_logs(model))
with strategy.scope():
    announce("retrieval", retrieval_logs())


def step(scores, votes, weights):
    for metric in metrics:
        metric.update_state(votes, scores, weights)


@tf.function
def epoch():
    for batch in strategy.experimental_distribute_dataset(dataset):
        strategy.run(step, batch)


epoch()
announce("loop", as_logs(metrics))
merged = make_metrics()
for total, metric in zip(merged, metrics, strict=True):
    total.merge_state([metric])
announce("merged", as_logs(merged))
