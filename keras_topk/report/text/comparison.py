"""A comparison of several models as sentences and tables, for printing and for the page."""

from keras_topk.report.compute.metric_table import MetricInfo
from keras_topk.report.compute.table import entries_in
from keras_topk.report.text import choice, formats, printing, tables, verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.formats import Data, count, listed, plural, printable, quoted
from keras_topk.report.text.overview import rows_counted

_MOST_GROUP_LINES = 100


def _metric_info(data: Data, key: str) -> MetricInfo:
    traits = data["metrics"][key]
    return choice.describe_users_metric(key, traits["direction"], traits)


def overall_results(data: Data) -> dict[str, dict[str, Result]]:
    """The results on the whole test set, by metric and then by model."""
    return {
        key: {
            model: Result(_metric_info(data, key), entries[key])
            for model, entries in data["by_model"].items()
        }
        for key in data["metrics"]
    }


def answer(data: Data) -> list[str]:
    """A verdict on each model, or a lone model's values, and then what qualifies them."""
    by_metric = overall_results(data).values()
    reference = data["reference"]
    if len(data["models"]) == 1:
        results = [by_model[reference] for by_model in by_metric]
        sentences = [f"{result.metric.title} is {result.with_interval()}." for result in results]
    else:
        compared = {
            model: [by_model[model] for by_model in by_metric]
            for model in data["models"]
            if model != reference
        }
        sentences = verdicts.conclusions(
            {quoted(model): results for model, results in compared.items()},
            reference=quoted(reference),
            votes=data["votes"],
        )
    return [*sentences, *_about_unmatched_ids(data), *_about_single_runs(data)]


def _about_single_runs(data: Data) -> list[str]:
    single = [quoted(model) for model, runs in data["models"].items() if runs == 1]
    if not single:
        return []
    is_every_model = len(single) == len(data["models"]) > 1
    return [verdicts.about_single_runs("each model" if is_every_model else listed(single))]


def _about_unmatched_ids(data: Data) -> list[str]:
    """Says where joining by id found nothing, as that lowers a model's values for another cause."""
    sentences = []
    for model, unmatched in data["unmatched"].items():
        if unmatched is None:
            continue
        # With several runs, each count is the largest of any run.
        name = quoted(model) if data["models"][model] == 1 else f"a run of {quoted(model)}"
        if missing := unmatched["queries_without_results"]:
            sentences.append(
                f"There are no results from {name} for {count(missing)} of the "
                f"{count(unmatched['queries'])} queries. Such a query scores 0."
            )
        if missing := unmatched["relevant_ids_not_in_candidates"]:
            sentences.append(
                f"The candidates of {name} lack {count(missing)} of the "
                f"{count(unmatched['relevant_ids'])} relevant ids. Such an id counts as missed."
            )
    return sentences


def overview(data: Data) -> str:
    """Says what was compared, and on how many rows."""
    models = [f"{quoted(name)} ({plural(runs, 'run')})" for name, runs in data["models"].items()]
    sentence = f"{rows_counted(data)}, predicted by {listed(models)}."
    if len(models) == 1:
        return sentence
    return f"{sentence} The reference is {quoted(data['reference'])}."


def _cells(model: str, result: Result) -> Data:
    return {
        "Model": model,
        **tables.value_cells(result.estimate, result.is_percent),
        **tables.difference_cells(result.estimate, result.is_percent),
    }


def _overall_table(data: Data) -> tables.Table:
    is_adjusted = len(data["models"]) > 2
    p_column = "Adjusted p" if is_adjusted else "p"
    rows = []
    for by_model in overall_results(data).values():
        for model, result in by_model.items():
            row = {"Metric": result.metric, **_cells(model, result)}
            if "difference" in result.estimate:
                p_value = verdicts.deciding_p_value(result.estimate["difference"])
                row[p_column] = formats.p_value(p_value)
            rows.append(row)
    note = (
        "The verdicts use the p-values, which Holm's method adjusts for the number of models. The "
        "intervals are not adjusted, so one may exclude 0 where there is no verdict."
    )
    return tables.table("All metrics", rows, note if is_adjusted else "")


def _group_table(data: Data, grouping: str) -> tables.Table:
    lines = [
        (model, place.group, Result(_metric_info(data, key), entry))
        for key in data["metrics"]
        for model, entries in data["by_model"].items()
        for place, entry in entries_in(entries, [key], [grouping])
    ]
    rows = [
        {
            "Group": group,
            "Metric": result.metric.title,
            "Rows": formats.row_count(result.estimate["rows"]),
            **_cells(model, result),
        }
        for model, group, result in lines[:_MOST_GROUP_LINES]
    ]
    note = "Among many groups, some differ by chance, so this table gives no verdicts."
    if len(lines) > len(rows):
        note += f" It shows the first {len(rows)} of {len(lines):,} lines; to_frame() has them all."
    return tables.table(f"By {grouping}", rows, note)


def all_tables(data: Data) -> list[tables.Table]:
    """The table of all metrics, and then one for each grouping."""
    found = [_overall_table(data), *(_group_table(data, by) for by in data["groupings"])]
    return [table for table in found if table.rows]


def as_text(data: Data, title: str | None) -> str:
    """What printing a comparison shows."""
    opening = [printable(title)] if title else []
    opening += [*answer(data), "", overview(data)]
    return printing.as_text(opening, all_tables(data), data["interval_method"])
