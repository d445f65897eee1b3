"""A comparison of several models as a figure and a page: a panel for each metric."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_topk.report.draw import layout, marks, page
from keras_topk.report.draw.marks import Panel
from keras_topk.report.draw.metric_panels import differences
from keras_topk.report.text import comparison, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, clipped, number


def _value(model: str, result: Result, axes: Axes) -> None:
    marks.dot(axes, result.estimate, 0, marks.style_of(result.figure.key))
    marks.name_lines(axes, [clipped(model)], [number(result.estimate["value"], result.is_percent)])
    marks.few_ticks(axes.xaxis, result.is_percent)
    axes.set_xlabel("Value, with its 95% interval")


def _panels(data: Data) -> list[Panel]:
    panels, reference = [], data["reference"]
    for by_model in comparison.overall_results(data).values():
        theirs = by_model.pop(reference)
        draw, definition = partial(_value, reference, theirs), theirs.figure.definition
        if by_model:
            draw = partial(differences, list(by_model.values()), list(map(clipped, by_model)))
            value = number(theirs.estimate["value"], theirs.is_percent)
            definition = f'Minus "{clipped(reference, 24)}", at {value}; '
            is_judged = verdicts.can_judge(theirs, data["votes"])
            definition += "grey if the test cannot tell." if is_judged else "this gives no verdict."
        height = marks.height_for(max(len(by_model), 1))
        panels.append(Panel("", theirs.figure.title, definition, draw, height=height))
    return panels


def _heading(data: Data, title: str | None) -> list[str | None]:
    return [title, *comparison.answer(data), comparison.overview(data)]


def in_pyplot(data: Data, title: str | None) -> Figure:
    return layout.grid(_panels(data), _heading(data, title), layout.pyplot_figure)


def as_bytes(data: Data, file_format: str, title: str | None) -> bytes:
    return layout.encoded(layout.grid(_panels(data), _heading(data, title)), file_format)


def render(data: Data, title: str | None, standalone: bool) -> str:
    by_group = [comparison.group_table(data, grouping) for grouping in data["groupings"]]
    tables = [comparison.overall_table(data), *by_group]
    question, overview = comparison.question(data), comparison.overview(data)
    section = page.Section(question, comparison.answer(data), _panels(data), folded_tables=tables)
    return page.html(data, title or "Model comparison", overview, [section], standalone)
