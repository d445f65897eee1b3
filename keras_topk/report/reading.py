"""Sets up the reading of the input, in the same way for a report and a comparison."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from keras_topk import _options
from keras_topk._options import IgnoreClass
from keras_topk.report.compute import chosen as chosen_metrics
from keras_topk.report.compute.chosen import ChosenMetric
from keras_topk.report.read.batches import Predictions, Reader
from keras_topk.report.read.chunks import Chunk
from keras_topk.report.read.samples import Samples
from keras_topk.report.read.sources import compiled_from_logits


def logits_stated_by(from_logits: Any) -> str | None:
    """Checks the argument `from_logits`, and words it for `start_reading`."""
    return "from_logits=True was passed" if _options.checked("from_logits", from_logits) else None


def logits_stated_by_loss(model: Any, reference_model: Any) -> str | None:
    """As `logits_stated_by`, from the loss that a model was compiled with."""
    of_model = compiled_from_logits(model)
    of_reference = None if reference_model is None else compiled_from_logits(reference_model)
    if {of_model, of_reference} == {True, False}:
        logits, probabilities = ("model", "reference") if of_model else ("reference", "model")
        raise ValueError(
            f"`{logits}` outputs logits, according to its loss, but `{probabilities}` outputs "
            "probabilities, and a report reads both in the same way. Add a `Softmax` layer to "
            f"`{logits}`, or a sigmoid if it has one output, as in "
            f"`keras.Sequential([{logits}, keras.layers.Softmax()])`."
        )
    return "the loss that `model` was compiled with has from_logits=True" if of_model else None


def start_reading(
    batches: Callable[[], Iterable[Predictions]],
    samples: Samples,
    metrics: Sequence[ChosenMetric],
    *,
    logits_because: str | None,
    class_names: Iterable[Any] | None,
    ignore_class: IgnoreClass,
    axis: int,
    is_for_report: bool,
) -> tuple[Reader, Iterator[Chunk]]:
    """Checks the options, reads the first batch, and returns the reader with all the chunks.

    Args:
        batches: Returns the batches. It is called last, so that a bad option costs no prediction.
        samples: What the user knows of each sample.
        metrics: The user's metrics, which may say that the predictions are logits or ids.
        logits_because: What else says that they are logits, in the words of an error, or None.
        class_names: The user's argument.
        ignore_class: The user's argument.
        axis: The user's argument.
        is_for_report: Whether every score of every row is needed on the host.
    """
    ignored = _options.checked("ignore_class", ignore_class)
    from_logits = chosen_metrics.are_logits(metrics, logits_because)
    layout = chosen_metrics.layout_for(metrics, _options.checked("axis", axis))
    if is_for_report and layout.list_length:
        raise ValueError(
            "A report needs a score for every class, but `metrics` has from_sorted_ids=True, so "
            "the predictions are ids. Use keras_topk.compare, which also takes a single model."
        )
    if not is_for_report:
        # What none of the metrics reads may hold anything. A report's own metrics read it all.
        layout = replace(layout, columns=chosen_metrics.columns_read(metrics))
        unread = chosen_metrics.ignored_by_all(metrics)
        ignored = _options.checked("ignore_class", [*ignored, *unread])
    if class_names is None:  # A `ByClass` by itself would read the labels by its own names.
        of_metrics = (getattr(chosen.metric, "_class_names", None) for chosen in metrics)
        class_names = next(filter(None, of_metrics), None)

    of_each = [chosen.scorer.ignore_class if chosen.scorer else () for chosen in metrics]
    reader = Reader(samples, layout, from_logits, ignored, class_names, is_for_report, of_each)
    chunks = reader.start(batches())
    if not reader.is_binary:
        chosen_metrics.refuse_binary(metrics)
    return reader, chunks
