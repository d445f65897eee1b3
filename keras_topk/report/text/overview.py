"""Says what a report analysed, and how it read the labels."""

from keras_topk.report.text import formats
from keras_topk.report.text.formats import Data, plural, quoted

_KINDS_OF_LABEL = {
    "hard": "one true class per row",
    "shares": "shares of each class",
    "multi_hot": "multi-hot, so predicting any marked class counts as right",
    "weights": "a weight for each class, and not as votes",
}
_IF_READ_WRONGLY = {
    "votes": "If they are percentages or grades, pass voters=False.",
    "shares": "If they are shares of votes, pass the number of votes, as in voters=5.",
    "multi_hot": "If they are votes, pass the number of votes in each row as voters=.",
}


def _how_labels_were_read(labels: Data) -> str:
    if labels["kind"] != "votes":
        return _KINDS_OF_LABEL[labels["kind"]]
    fewest = formats.count(labels["votes"]["min"])
    most = formats.count(labels["votes"]["max"])
    return f"votes, {most} per row" if fewest == most else f"votes, {fewest} to {most} per row"


def rows_counted(data: Data) -> str:
    """Writes how many rows a report or a comparison counted, and how many it skipped."""
    counted = plural(data["rows"], "row")
    if data["skipped_rows"]:
        return f"{counted} ({data['skipped_rows']:,} more skipped)"
    return counted


def of_report(data: Data) -> str:
    names = data["class_names"]
    if data["labels"]["is_binary"]:
        predictions = f"each with a predicted probability of {quoted(names[1])}"
    else:
        predictions = f"{len(names):,} classes"
    reading = _how_labels_were_read(data["labels"])
    return f"{rows_counted(data)}, {predictions}. Labels were read as {reading}."


def advice(data: Data) -> str:
    """Says what to pass if the report inferred the wrong kind of label, or returns "".

    This is for the programmer, so it is printed, but left off the page that others will read.
    """
    labels = data["labels"]
    return _IF_READ_WRONGLY.get(labels["kind"], "") if labels["is_guessed"] else ""
