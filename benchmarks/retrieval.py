"""The benchmark's tables for a whole catalogue or vocabulary, and for search results."""

from unittest import mock

import numpy as np
import pytrec_eval
import timing
from keras import ops
from timing import BACKEND, FASTEST_MODE, NAME, ON_GPU, rounded

import keras_topk as kt
from keras_topk._backend import ops as backend_ops

K = 100
DIMENSIONS = 64
RELEVANT = 20  # ids for each query
EXCLUDED = 100
SIZES = (1024, 100_000), (512, 1_000_000)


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


def evaluation_of_size(queries, candidates):
    return evaluation(*make_problem(queries, candidates))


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
            "`evaluate`": rounded(ms["ours"]),
        }
        for name, title in [("whole", "Whole product and `top_k`"), ("faiss", "faiss")]:
            if name in ms:
                row[title] = f"{rounded(ms[name])} ({ms[name] / ms['ours']:.1f}x)"
        yield row


def catalogue_growth(seconds):
    shapes = {"base": (512, 100_000), "queries": (5120, 100_000), "candidates": (512, 1_000_000)}
    calls = {name: evaluation(*make_problem(*shape)) for name, shape in shapes.items()}
    ms = timing.medians(calls, seconds, 3)
    row = {"Backend": NAME}
    row |= {f"10 x the {name}": f"{ms[name] / ms['base']:.1f}x" for name in list(shapes)[1:]}
    for shape in [(20_480, 100_000), (512, 1_000_000)]:
        extra = timing.extra_megabytes(evaluation_of_size, (32, 1000), shape)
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
        name: rounded(ms) for name, ms in timing.medians(calls, seconds).items()
    }
    if not ON_GPU:
        import keras_rs

        theirs = keras_rs.metrics.NDCG(10)
        row["keras-rs"] = rounded(timing.once(lambda: float(theirs(dense, scores))))
    yield row


def average_precision(seconds):
    """With no cut-off, every relevant item's place in the whole catalogue counts."""
    queries, candidates, relevant, _ = make_problem(500, 100_000)

    def update(k):
        metric = kt.MeanAveragePrecision(k)
        return lambda: float(metric(kt.Relevant(relevant), kt.DotProduct(queries, candidates)))

    ms = timing.medians({k: update(k) for k in (K, None)}, seconds)
    yield {"Backend": NAME, f"k={K}": rounded(ms[K]), "k=None": timing.against(ms[None], ms[K])}


def _loop_over_widths(relevant_widths, excluded_widths):
    """Returns the milliseconds of an eager loop, and how often it traced the product."""
    rng = np.random.default_rng(0)
    queries, candidates, _, _ = make_problem(32, 10_000)
    batches = [
        [rng.integers(1, len(candidates), (len(queries), width), "int32") for width in widths]
        for widths in zip(relevant_widths, excluded_widths, strict=True)
    ]
    metric = kt.NDCG(10)

    def loop():
        for relevant, excluded in batches:
            scores = kt.DotProduct(queries, candidates, exclude=excluded)
            metric.update_state(kt.Relevant(relevant), scores)
        return float(metric.result())

    with mock.patch.object(backend_ops, "product", wraps=backend_ops.product) as product:
        return timing.once(loop), product.call_count


def changing_widths(seconds):
    """Compiled steps are kept, so each loop has a process of its own. torch compiles nothing."""
    if BACKEND == "torch":
        return
    rng = np.random.default_rng(0)
    cases = {
        "One width": ([100] * 200, [100] * 200),
        "200 widths of each list": (rng.permutation(200) + 1, rng.permutation(200) + 1),
    }
    row = {"Backend": NAME}
    for case, widths in cases.items():
        ms, programs = timing.in_new_process(_loop_over_widths, *widths)
        row[case] = f"{rounded(ms)} ({programs} compiled)"
    yield row


def with_heavy_user(way, users, most_relevant):
    """Each user has 10 relevant items among 60,000, but for one who has `most_relevant`."""
    rng = np.random.default_rng(0)
    scores = kt.DotProduct(*(rng.standard_normal((n, 16), "float32") for n in (users, 60_000)))
    liked = list(rng.integers(0, 60_000, (users, 10)))
    liked[users // 2] = rng.permutation(60_000)[:most_relevant]
    metrics = [kt.RecallAtK(20), kt.NDCG(20)]
    return {
        "`evaluate`": lambda: kt.evaluate(metrics, kt.Relevant(liked), scores, verbose=False),
        "`compare`": lambda: kt.compare(kt.Relevant(liked), {"a": scores}, metrics=metrics),
        "update": lambda: float(metrics[1](kt.Relevant(liked), scores)),
    }[way]


def long_lists(rows):
    rng = np.random.default_rng(0)
    ids, scores = rng.integers(0, 20_000, (rows, 1024)), rng.random((rows, 20_000), "float32")
    return lambda: kt.evaluate([kt.RecallAtK(1000), kt.NDCG(1000)], kt.Relevant(ids), scores)


def skew(seconds):
    row = {"Backend": NAME}
    for way in ("`evaluate`", "`compare`", "update"):
        calls = {most: with_heavy_user(way, 4096, most) for most in (10, 50_000)}
        ms = timing.medians(calls, seconds, 2)
        extra = timing.extra_megabytes(with_heavy_user, (way, 32, 10), (way, 30_000, 50_000))
        row[way] = f"{ms[50_000] / ms[10]:.1f}x, {extra:.0f} MB"
    yield row | {"Long lists": f"{timing.extra_megabytes(long_lists, [1], [128]):.0f} MB"}


def search_problem(queries, dtype):
    """1,000 scored results a query, and 20 judged documents of which half were found."""
    rng, judgements, run = np.random.default_rng(0), {}, {}
    for query in range(queries):
        ids = [f"d{i}" for i in rng.choice(10**6, 1010, replace=False).tolist()]
        run[f"q{query}"] = dict(zip(ids[:1000], rng.random(1000, dtype).tolist(), strict=True))
        judgements[f"q{query}"] = dict(zip(ids[990:], rng.integers(1, 4, 20).tolist(), strict=True))
    return judgements, run


def _search_times(dtype, seconds):
    metrics = [kt.NDCG(10), kt.RecallAtK(100), kt.MeanReciprocalRank(None)]
    whole, tenth = search_problem(5000, dtype), search_problem(500, dtype)

    def ours(judgements, run):
        return kt.evaluate(metrics, kt.Relevant(judgements), kt.Retrieved(run))

    def theirs(judgements, run):
        measures = {"ndcg_cut.10", "recall.100", "recip_rank"}
        return pytrec_eval.RelevanceEvaluator(judgements, measures).evaluate(run)

    calls = {"ours": lambda: ours(*whole), "theirs": lambda: theirs(*whole)}
    return timing.medians(calls | {"tenth": lambda: ours(*tenth)}, seconds, 2)


def search(seconds):
    times = {dtype: _search_times(dtype, seconds) for dtype in ("float32", "float64")}
    row = {"Backend": NAME}
    for dtype, ms in times.items():
        row[f"Scores from {dtype}"] = f"{rounded(ms['ours'])} ({ms['theirs'] / ms['ours']:.1f}x)"
    yield row | {
        "Against 500 queries": f"{max(x['ours'] / x['tenth'] for x in times.values()):.1f}x"
    }


def language_models(tokens, vocabulary=50_257, with_teacher=True):
    rng = np.random.default_rng(0)
    hidden, embeddings = (rng.standard_normal((n, 768), "float32") for n in (tokens, vocabulary))
    pair = [
        [ops.convert_to_tensor(x * scale) for x in (hidden, embeddings)] for scale in (0.3, 0.31)
    ]
    timing.wait(pair)
    teacher, student = (kt.DotProduct(*model) for model in pair)
    if not with_teacher:
        ids = rng.integers(0, vocabulary, tokens)
        return lambda: kt.evaluate([kt.Perplexity(from_logits=True)], ids, student, verbose=False)
    metrics = [
        kt.KLDivergence(from_logits=True),
        kt.TopKCategoricalAccuracy(1),
        kt.SoftTopKAccuracy(),
    ]
    return lambda: kt.evaluate(metrics, teacher, student, verbose=False)


def teacher(seconds):
    calls = {
        "ours": language_models(4096),
        "perplexity": language_models(4096, with_teacher=False),
        "tenth": language_models(410),
    }
    ms = timing.medians(calls, seconds, 1)
    yield {
        "Backend": NAME,
        "`evaluate`": rounded(ms["ours"]),
        "Against perplexity": f"{ms['ours'] / ms['perplexity']:.1f}x",
        "Against 410 tokens": f"{ms['ours'] / ms['tenth']:.1f}x",
        "Memory": f"{timing.extra_megabytes(language_models, (32, 1000), [4096]):.0f} MB",
    }
