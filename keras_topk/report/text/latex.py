"""A comparison as a table for a paper."""

from keras_topk.report.text import comparison, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, numbers, printable

_AS_TEXT = str.maketrans(
    {x: rf"\{x}" for x in "&%$#_{}"}
    | {x: f"{{{x}}}" for x in "[]*-`'"}  # which could join a line break, or each other
    | {x: rf"\texttt{{\char{ord(x)}}}" for x in '\\^~<>|"'}
)
_ARROWS = {"up": r" $\uparrow$", "down": r" $\downarrow$", None: ""}
_LEGEND = r"""% Needs \usepackage{booktabs}. Bold: the best. $\pm$: the standard deviation of runs.
% $\dagger$: differs from the reference, in a paired test at 5% with Holm's correction."""


def _text(name: str) -> str:
    return printable(name).translate(_AS_TEXT)


def _column(results: list[Result]) -> list[str]:
    """A heading, and a cell for each model."""
    figure, is_percent = results[0].figure, results[0].is_percent
    values = [x.estimate["value"] for x in results]
    known = [value for value in values if value is not None]
    best = {"up": max, "down": min}[figure.direction](known) if figure.direction and known else None
    written = numbers([*values, *(x.estimate.get("std") for x in results)], is_percent)
    written = [text.removesuffix("%").replace("-", "$-$") for text in written]
    cells = [_text(figure.title) + r" (\%)" * is_percent + _ARROWS[figure.direction]]
    for (_, estimate), cell, std in zip(results, written, written[len(results) :], strict=False):
        if len(known) > 1 and best is not None and estimate["value"] == best:
            cell = rf"\textbf{{{cell}}}"
        cell += rf" $\pm$ {std}" if "std" in estimate else ""
        differs = "difference" in estimate and verdicts.side(estimate["difference"])
        cells.append(cell + (r"\rlap{$^\dagger$}" if differs else ""))
    return cells


def table(data: Data) -> str:
    columns = [_column([*x.values()]) for x in comparison.overall_results(data).values()]
    names = ["Model", *map(_text, data["models"])]
    header, *rows = (" & ".join(cells) + r" \\" for cells in zip(names, *columns, strict=True))
    legend = f"{_LEGEND}\n% The reference is {printable(data['reference'])}."
    opening = [legend, rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    return "\n".join([*opening, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
