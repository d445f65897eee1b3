"""Gathers the sentences, tables and panels that the page and the picture are made of."""

from typing import NamedTuple

from keras_topk.report.compute.sampling import CLUSTER_ADVICE
from keras_topk.report.draw import (
    comparison_panels,
    confidence_panels,
    group_panels,
    history_panels,
    metric_panels,
    mistake_panels,
)
from keras_topk.report.draw.panel import Panel, Place
from keras_topk.report.text import choice, comparison, headlines, overview, sentences, tables
from keras_topk.report.text.formats import Data

_OPEN_PANELS = 2  # in each section of a report's page


class Section(NamedTuple):
    """A question, and all that answers it on the page."""

    question: str
    sentences: list[str]
    open_panels: list[Panel]
    folded_panels: list[Panel]
    tables: list[tables.Table]


class Content(NamedTuple):
    """All that is shown of a report or a comparison."""

    title: str | None  # the user's
    default_title: str
    overview: str  # what was analysed
    tiles: list[headlines.Tile]
    summary: list[str]  # the main findings
    warnings: list[str]  # what qualifies the summary, where it is shown without the sections
    sections: list[Section]
    method: str  # how the intervals were computed
    panels: dict[str, Panel]  # by name; one that would say nothing is left out


def _method(data: Data) -> str:
    """The page is read by others than the programmer, so it gives no advice about arguments."""
    return data["interval_method"].replace(CLUSTER_ADVICE, "")


def of_report(data: Data, examples: tables.Examples, title: str | None) -> Content:
    panels = dict(
        [
            *metric_panels.panels(data),
            *group_panels.panels(data),
            *mistake_panels.panels(data),
            *group_panels.label_panels(data),
            *confidence_panels.panels(data),
            *history_panels.panels(data),
        ]
    )
    all_tables = tables.by_question(data, examples)
    sections = []
    for question, answer in sentences.answers(data).items():
        shown = [
            panel
            for panel in panels.values()
            if panel.question == question and panel.place is not Place.ON_REQUEST
        ]
        shown.sort(key=lambda panel: panel.place is not Place.FRONT)
        if answer or shown:
            open_panels = shown[:_OPEN_PANELS]
            folded_panels = shown[_OPEN_PANELS:]
            of_question = all_tables.get(question, [])
            sections.append(Section(question, answer, open_panels, folded_panels, of_question))
    return Content(
        title=title,
        default_title="Classifier report",
        overview=overview.of_report(data),
        tiles=headlines.tiles_of_report(data),
        summary=headlines.summary(data),
        warnings=sentences.verdict_and_warnings(data)[1:] if choice.has_reference(data) else [],
        sections=sections,
        method=_method(data),
        panels=panels,
    )


def of_comparison(data: Data, title: str | None) -> Content:
    question = "How do the models differ?" if len(data["models"]) > 1 else sentences.GOOD
    panels = dict(comparison_panels.panels(data, question))
    return Content(
        title=title,
        default_title="Model comparison",
        overview=comparison.overview(data),
        tiles=headlines.tiles_of_comparison(data),
        summary=comparison.answer(data),
        warnings=[],
        sections=[Section(question, [], list(panels.values()), [], comparison.all_tables(data))],
        method=_method(data),
        panels=panels,
    )
