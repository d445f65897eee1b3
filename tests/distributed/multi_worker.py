import json
import os
import sys

import tensorflow as tf

rank, ports = int(sys.argv[1]), sys.argv[2:]
cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
os.environ["TF_CONFIG"] = json.dumps(
    {"cluster": cluster, "task": {"type": "worker", "index": rank}}
)
strategy = tf.distribute.MultiWorkerMirroredStrategy()

from common import announce, as_logs, make_data, make_metrics  # noqa: E402

with strategy.scope():
    metrics = make_metrics()


def step(scores, votes, weights):
    for metric in metrics:
        metric.update_state(votes, scores, weights)


shard = [tf.constant(x[:8] if rank == 0 else x[8:]) for x in make_data()]
tf.function(lambda *batch: strategy.run(step, batch))(*shard)
announce("loop", as_logs(metrics))
