"""The benchmark's tables for a whole catalogue."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import timing
from keras import ops
from timing import BACKEND, MODES, NAME, ON_GPU, figure

import keras_topk as kt

K, DIMENSIONS, RELEVANT, EXCLUDED = 100, 64, 20, 100
SIZES = (1024, 100_000), (512, 1_000_000)
FASTEST_MODE = "eager" if BACKEND == "torch" else MODES[-1]


def make_problem(queries, candidates):
    rng = np.random.default_rng(0)
    # From NumPy, and finished: a backend's own generator would blur the peak memory.
    embeddings = [rng.standard_normal((n, DIMENSIONS), "float32") for n in (queries, candidates)]
    ids = [rng.integers(0, candidates, (queries, n), "int32") for n in (RELEVANT, EXCLUDED)]
    problem = [ops.convert_to_tensor(x) for x in embeddings + ids]
    timing.wait(problem)
    return problem


def evaluation(queries, candidates, relevant, excluded):
    metrics = [kt.RecallAtK(K), kt.NDCG(K), kt.MeanReciprocalRank(K)]
    scores = kt.DotProduct(queries, candidates, exclude=excluded)
    return lambda: kt.evaluate(metrics, kt.Relevant(relevant), scores)


def whole_product(queries, candidates):
    # A stable top-k would sort each whole row on torch.
    return ops.top_k(queries @ ops.transpose(candidates), K, is_stable=False)


def extra_megabytes(shape):
    """How far a fresh process's peak memory rises over its inputs and a tiny run. For Linux."""
    evaluation(*make_problem(32, 1000))()
    run = evaluation(*make_problem(*shape))
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before = _peak_kilobytes()
    run()
    return (_peak_kilobytes() - before) / 1000


def _peak_kilobytes():
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))


def catalogue(seconds):
    for shape in SIZES:
        problem = queries, candidates, *_ = make_problem(*shape)
        calls = {"ours": evaluation(*problem)}
        calls["whole"] = timing.call(whole_product, FASTEST_MODE, queries, candidates, calls=1)
        if BACKEND == "torch" and not ON_GPU:
            import faiss

            index = faiss.IndexFlatIP(DIMENSIONS)
            index.add(candidates.numpy())
            calls["faiss"] = lambda index=index, queries=queries: index.search(queries.numpy(), K)
        ms = {name: x * timing.CALLS for name, x in timing.medians(calls, seconds, 3).items()}
        row = {
            "Backend": NAME,
            "Size": f"{shape[0]} x {shape[1]}",
            "`evaluate`": figure(ms["ours"]),
        }
        for name, title in [("whole", "Whole product and `top_k`"), ("faiss", "faiss")]:
            if name in ms:
                row[title] = f"{figure(ms[name])} ({ms[name] / ms['ours']:.1f}x)"
        yield row


def catalogue_growth(seconds):
    shapes = {"base": (512, 100_000), "queries": (5120, 100_000), "candidates": (512, 1_000_000)}
    calls = {name: evaluation(*make_problem(*shape)) for name, shape in shapes.items()}
    ms = timing.medians(calls, seconds, 3)
    row = {"Backend": NAME}
    row |= {f"10 x the {name}": f"{ms[name] / ms['base']:.1f}x" for name in list(shapes)[1:]}
    for shape in [(20_480, 100_000), (512, 1_000_000)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            extra = pool.submit(extra_megabytes, shape).result()
        row[f"Memory at {shape[0]} x {shape[1]}"] = f"{extra:.0f} MB"
    yield row


def stored_rankings(seconds):
    queries, candidates, relevant, _ = make_problem(256, 100_000)
    scores, ids = queries @ ops.transpose(candidates), relevant[:, 0]
    dense = ops.multi_hot(relevant, 100_000)

    def update(metric, labels):
        return timing.update(metric, FASTEST_MODE, labels, scores)

    calls = {
        "Top-10, ids": update(kt.TopKCategoricalAccuracy(10), ids),
        "MRR, no cut-off": update(kt.MeanReciprocalRank(None), ids),
        "NDCG, `Relevant`": timing.update(kt.NDCG(), FASTEST_MODE, relevant, scores, kt.Relevant),
        "Top-10, dense": update(kt.TopKCategoricalAccuracy(10), dense),
        "NDCG, dense": update(kt.NDCG(), dense),
    }
    row = {"Backend": NAME} | {
        name: figure(ms) for name, ms in timing.medians(calls, seconds).items()
    }
    if not ON_GPU:
        import keras_rs

        theirs = keras_rs.metrics.NDCG(10)
        row["keras-rs"] = figure(timing.once(lambda: float(theirs(dense, scores))))
    yield row
