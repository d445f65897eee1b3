"""One metric that is updated from several threads."""

import threading

from entry_points import IDS, ONE_HOT

import keras_topk as kt


def test_threads_lose_no_counts():
    metric = kt.TopKCategoricalAccuracy(1)
    metric.update_state(IDS, ONE_HOT)

    def work():
        for _ in range(50):
            metric.update_state(IDS, ONE_HOT)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert metric.counts().total == 201 * 48
