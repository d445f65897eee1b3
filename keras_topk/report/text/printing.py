"""Lays out sentences and tables as the plain text that `print(report)` shows."""

import textwrap
from collections.abc import Iterable
from typing import Any

from keras_topk.report.compute.metric_table import MetricInfo
from keras_topk.report.text import decisions, overview, sentences, tables
from keras_topk.report.text.formats import Data, clipped, printable
from keras_topk.report.text.tables import Examples, Table

_WIDTH = 100
_LONGEST_EXAMPLE = 60


def _wrapped(text: str, first_indent: str = "", indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first_indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _cell_as_text(cell: Any) -> str:
    """A metric is printed as its key, so that the reader can look it up in `to_dict()`."""
    return printable(cell.key) if isinstance(cell, MetricInfo) else cell


def _table_lines(table: Table) -> list[str]:
    rows = [table.header, *([_cell_as_text(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [table.title, *lines, *_wrapped(table.note, "  ", "  ")]


def as_text(opening: Iterable[str], tables: Iterable[Table], closing: str) -> str:
    """Joins the opening lines, the tables in aligned columns, and a closing paragraph."""
    lines = list(opening)
    for table in tables:
        if table.rows:
            lines += ["", *_table_lines(table)]
    return "\n".join([*lines, "", *_wrapped(closing)])


def _as_short_text(example: Any) -> str:
    """An image cannot be printed, so it gives an empty cell."""
    return clipped(example, _LONGEST_EXAMPLE) if isinstance(example, str) else ""


def report_as_text(data: Data, examples: Examples, title: str | None) -> str:
    """Writes what was analysed, the answer to each question, and then the tables."""
    opening = [printable(title)] if title else []
    opening += _wrapped(overview.of_report(data))
    opening += _wrapped(overview.advice(data))
    answers = sentences.answers(data)
    answers[sentences.ACTION] += decisions.advice(data)
    for question, answer in answers.items():
        if answer:
            opening += ["", question]
        for finding in answer:
            opening += _wrapped(finding, "- ", "  ")

    texts = {key: list(map(_as_short_text, listed)) for key, listed in examples.items()}
    all_tables = [table for found in tables.by_question(data, texts).values() for table in found]
    all_tables.insert(-1, tables.confused_pairs(data))  # the worst rows stay last
    return as_text(opening, all_tables, data["interval_method"])
