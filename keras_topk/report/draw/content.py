"""What a report or a comparison shows, in one shape for the page and for the figure."""

from collections.abc import Sequence
from typing import NamedTuple

from keras_topk.report.compute.sums import CLUSTER_ADVICE
from keras_topk.report.draw import history_panels, metric_panels, mistake_panels
from keras_topk.report.draw.marks import Panel
from keras_topk.report.text import choice, comparison, sentences, tables
from keras_topk.report.text.formats import Data

_PICTURES_UNFOLDED = 2


class Section(NamedTuple):
    question: str
    sentences: Sequence[str]
    pictures: Sequence[Panel]
    folded_pictures: Sequence[Panel] = ()
    folded_tables: Sequence[tables.Table] = ()
    tiles: Sequence[choice.Result] = ()  # figures in large type, with their definitions


class Content(NamedTuple):
    title: str | None
    default_title: str
    overview: str
    sections: list[Section]
    method: str
    panels: dict[str, Panel]  # by name; one that would say nothing is left out


def of_report(data: Data, examples: tables.Examples, title: str | None) -> Content:
    modules = metric_panels, mistake_panels, history_panels
    panels = {name: panel for module in modules for name, panel in module.panels(data)}
    all_tables, sections = tables.by_question(data, examples), []
    for question, answer in sentences.answers(data).items():
        found = [panel for panel in panels.values() if panel.question == question]
        shown = [panel for panel in found if not panel.is_minor][:_PICTURES_UNFOLDED]
        folded = [panel for panel in found if panel not in shown]
        tiles = choice.main_results(data) if question == sentences.GOOD else []
        section = Section(question, answer, shown, folded, all_tables.get(question, []), tiles)
        sections += [section] if answer or found else []
    overview, method = sentences.overview(data), data["interval_method"].replace(CLUSTER_ADVICE, "")
    return Content(title, "Classifier report", overview, sections, method, panels)


def of_comparison(data: Data, title: str | None) -> Content:
    panels = dict(metric_panels.of_comparison(data))
    question = "Which model is better?" if len(data["models"]) > 1 else sentences.GOOD
    found = comparison.all_tables(data)
    section = Section(question, comparison.answer(data), [*panels.values()], [], found)
    method = data["interval_method"].replace(CLUSTER_ADVICE, "")
    return Content(title, "Model comparison", comparison.overview(data), [section], method, panels)
