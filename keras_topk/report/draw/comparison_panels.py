"""The panels of a comparison: one for each metric, with a line for each model."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from keras_topk.report.draw import marks
from keras_topk.report.draw.metric_panels import draw_differences
from keras_topk.report.draw.panel import Panel, height_for
from keras_topk.report.draw.style import style_of
from keras_topk.report.text import comparison, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, clipped, number


def panels(data: Data, question: str) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name, which is its metric's."""
    reference = data["reference"]
    for key, by_model in comparison.overall_results(data).items():
        theirs = by_model[reference]
        others = {model: result for model, result in by_model.items() if model != reference}
        if others:
            draw = partial(draw_differences, list(others.values()), list(map(clipped, others)))
            caption = _caption(reference, theirs, data["votes"])
        else:
            draw = partial(_draw_value, reference, theirs)
            caption = theirs.metric.definition
        height = height_for(max(len(others), 1))
        yield key, Panel(question, theirs.metric.title, caption, draw, height=height)


def _caption(reference: str, result: Result, votes: float | None) -> str:
    value = number(result.estimate["value"], result.is_percent)
    caption = f'Each model minus "{clipped(reference, 24)}", which scores {value}.'
    if verdicts.can_judge(result, votes):
        return f"{caption} Grey where the data cannot tell."
    return f"{caption} There are too few votes for a verdict."


def _draw_value(model: str, result: Result, axes: Axes) -> None:
    marks.dot(axes, result.estimate, 0, style_of(result.metric.key))
    marks.name_lines(axes, [clipped(model)], [number(result.estimate["value"], result.is_percent)])
    marks.few_ticks(axes.xaxis, result.is_percent)
    axes.set_xlabel("Value, with its 95% interval")
