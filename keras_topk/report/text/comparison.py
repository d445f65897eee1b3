"""A comparison of several models as verdicts and tables, in plain text or LaTeX."""

from keras_topk.report.compute.entries import figures_in
from keras_topk.report.compute.figures import FIGURES, Figure
from keras_topk.report.text import choice, formats, sentences, tables, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, count, listed, numbers, plural, printable, quoted

_MOST_GROUP_LINES = 100
_LATEX_ESCAPES = str.maketrans(
    {x: rf"\{x}" for x in "&%$#_{}"}
    | {x: f"{{{x}}}" for x in "[]*-`'"}  # which could join a line break, or each other
    | {x: rf"\texttt{{\char{ord(x)}}}" for x in '\\^~<>|"'}
)
_LATEX_ARROWS = {"up": r" $\uparrow$", "down": r" $\downarrow$", None: ""}
_CAPTION = r"""% Needs \usepackage{booktabs}. Bold: the best. $\pm$: the standard deviation of runs.
% $\dagger$: differs from the reference, in a paired test at 5% with Holm's correction."""


def _figure(data: Data, key: str) -> Figure:
    flags, ours = data["metrics"][key], FIGURES.get(key)
    if ours and ours.direction == flags["direction"]:
        return ours._replace(many_votes=flags["many_votes"])
    return choice.users_figure(key, flags["direction"], flags)


def overall_results(data: Data) -> dict[str, dict[str, Result]]:
    """By metric, then by model."""
    return {
        key: {model: Result(_figure(data, key), x[key]) for model, x in data["figures"].items()}
        for key in data["metrics"]
    }


def _about_seeds(data: Data) -> str:
    single = [quoted(model) for model, runs in data["models"].items() if runs == 1]
    who = "each model" if len(single) == len(data["models"]) > 1 else single and listed(single)
    return f"This rests on one training run of {who}: another seed may differ." if who else ""


def answer(data: Data) -> list[str]:
    """A verdict on each model, then what qualifies them all."""
    results, reference = overall_results(data).values(), data["reference"]
    of_reference = [by_model[reference] for by_model in results]
    if len(data["models"]) == 1:
        found = [f"{x.figure.title} is {sentences.with_interval(x)}." for x in of_reference]
        return list(filter(None, [*found, _about_seeds(data)]))
    judged = [x for x in results if verdicts.can_judge(x[reference], data["votes"])]
    others = [model for model in data["models"] if model != reference] if judged else []
    found = [
        verdicts.verdict(quoted(model), quoted(reference), [x[model] for x in judged])
        for model in others
    ]
    if not all(verdicts.gain(x[model]) for x in judged for model in others):
        found.append(verdicts.NOT_EQUAL)
    found.append(verdicts.about_votes(of_reference, data["votes"]))
    return list(filter(None, [*found, _about_seeds(data)]))


def overview(data: Data) -> str:
    models = [f"{quoted(name)} ({plural(runs, 'run')})" for name, runs in data["models"].items()]
    reference = f" The reference is {quoted(data['reference'])}." if len(models) > 1 else ""
    return f"{sentences.rows_counted(data)}, predicted by {listed(models)}.{reference}"


def _cells(model: str, result: Result) -> Data:
    value = tables.value_cells(result.estimate, result.is_percent)
    return {"Model": model} | value | tables.difference_cells(result.estimate, result.is_percent)


def _overall_table(data: Data) -> tables.Table:
    is_adjusted = len(data["models"]) > 2
    rows = []
    for by_model in overall_results(data).values():
        for model, result in by_model.items():
            rows.append({"Figure": result.figure, **_cells(model, result)})
            if difference := result.estimate.get("difference"):
                column = "Adjusted p" if is_adjusted else "p"
                rows[-1][column] = formats.p_value(verdicts.deciding_p_value(difference))
    note = (
        "Verdicts go by the p-value, which Holm's method adjusts for the number of models. The "
        "intervals are not adjusted, so one may exclude 0 where there is no verdict."
    )
    return tables.table("All figures", rows, note if is_adjusted else "")


def _group_table(data: Data, grouping: str) -> tables.Table:
    lines = [
        (model, group, Result(_figure(data, key), figure))
        for key in data["metrics"]
        for model, entries in data["figures"].items()
        for (_, _, group), figure in figures_in(entries, [key], [grouping])
    ]
    rows = [
        {"Group": group, "Figure": x.figure.title, "Rows": count(x.estimate["rows"])}
        | _cells(model, x)
        for model, group, x in lines[:_MOST_GROUP_LINES]
    ]
    note = "These are no findings: among many groups, some differ by chance."
    if len(lines) > len(rows):
        note += f" Of {len(lines):,} lines, the first {len(rows)} are shown."
    return tables.table(f"By {grouping}", rows, note)


def all_tables(data: Data) -> list[tables.Table]:
    found = [_overall_table(data), *(_group_table(data, by) for by in data["groupings"])]
    return [table for table in found if table.rows]


def as_text(data: Data, title: str | None) -> str:
    opening = [printable(title)] if title else []
    opening += [*answer(data), "", overview(data)]
    return tables.printed(opening, all_tables(data), data["interval_method"])


def _escaped(name: str) -> str:
    return printable(name).translate(_LATEX_ESCAPES)


def _latex_column(results: list[Result]) -> list[str]:
    """A heading, and a cell for each model."""
    figure, is_percent = results[0].figure, results[0].is_percent
    values = [x.estimate["value"] for x in results]
    known = [value for value in values if value is not None]
    best = {"up": max, "down": min}[figure.direction](known) if figure.direction and known else None
    written = numbers([*values, *(x.estimate.get("std") for x in results)], is_percent)
    written = [text.removesuffix("%").replace("-", "$-$") for text in written]
    cells = [_escaped(figure.title) + r" (\%)" * is_percent + _LATEX_ARROWS[figure.direction]]
    for (_, estimate), cell, std in zip(results, written, written[len(results) :], strict=False):
        if len(known) > 1 and best is not None and estimate["value"] == best:
            cell = rf"\textbf{{{cell}}}"
        cell += rf" $\pm$ {std}" if "std" in estimate else ""
        differs = "difference" in estimate and verdicts.side(estimate["difference"])
        cells.append(cell + (r"\rlap{$^\dagger$}" if differs else ""))
    return cells


def as_latex(data: Data) -> str:
    columns = [_latex_column([*x.values()]) for x in overall_results(data).values()]
    names = ["Model", *map(_escaped, data["models"])]
    header, *rows = (" & ".join(cells) + r" \\" for cells in zip(names, *columns, strict=True))
    legend = f"{_CAPTION}\n% The reference is {printable(data['reference'])}."
    opening = [legend, rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    return "\n".join([*opening, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
