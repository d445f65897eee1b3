"""A plain torch training loop. The metric detaches its inputs, so it keeps no graph alive."""

import os

os.environ["KERAS_BACKEND"] = "torch"

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import keras_topk

images, digits = load_digits(return_X_y=True)
loader = DataLoader(TensorDataset(torch.tensor(images / 16).float(), torch.tensor(digits)), 64)
model = torch.nn.Linear(64, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
metric = keras_topk.TopKCategoricalAccuracy(k=2)

for epoch in range(1, 4):
    metric.reset_state()
    for x, y in loader:
        optimizer.zero_grad()
        logits = model(x)
        torch.nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
        metric.update_state(y, logits)
    print(f"epoch {epoch}: {metric.name} {float(metric.result()):.4f}")
