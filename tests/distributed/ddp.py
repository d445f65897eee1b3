import os
import sys

import torch
from common import announce, as_logs, last_epoch, make_data, make_model, make_more_metrics

rank = int(sys.argv[1])
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group(
    "gloo", f"tcp://127.0.0.1:{sys.argv[2]}", world_size=2, rank=rank
)
scores, votes, weights = (torch.tensor(x[:8] if rank == 0 else x[8:]) for x in make_data())

model, metrics = torch.nn.parallel.DistributedDataParallel(torch.nn.PReLU()), make_more_metrics()
outputs = model(scores)
outputs.sum().backward()
for metric in metrics:
    metric.update_state(votes, outputs, weights)

totals = make_more_metrics()
for total, metric in zip(totals, metrics, strict=True):
    shards = [None, None]
    torch.distributed.all_gather_object(shards, metric)
    total.merge_state(shards)
announce("loop", as_logs(totals))

if "--fit" in sys.argv:
    history = make_model().fit(scores, votes, 32, sample_weight=weights, verbose=0)
    announce("fit", last_epoch(history))
torch.distributed.destroy_process_group()
