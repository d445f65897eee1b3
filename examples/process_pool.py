"""Evaluates a test set in several processes, and gets the same value as one process does.

Each worker scores one shard and returns its metric, with the counts in it. Merging the metrics is
right even though the shards differ in size, where averaging their results would be wrong.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

import keras_topk


def new_metric():
    return keras_topk.ByClass(keras_topk.TopKCategoricalAccuracy(k=2), num_classes=10)


def evaluate(model, images, digits):
    metric = new_metric()
    metric.update_state(digits, model.predict_proba(images))
    return metric


if __name__ == "__main__":
    images, digits = load_digits(return_X_y=True)
    model = GaussianNB().fit(images[:800], digits[:800])
    shards = [slice(800, 850), slice(850, 1200), slice(1200, None)]

    # Backends run threads, which do not survive a fork.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(evaluate, model, images[rows], digits[rows]) for rows in shards]
        merged = new_metric()
        merged.merge_state(job.result() for job in jobs)

    print(f"merged shards: {float(merged.result()):.6f}")
    print(f"one process:   {float(evaluate(model, images[800:], digits[800:]).result()):.6f}")
