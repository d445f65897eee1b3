"""A comparison as a LaTeX table for a paper, with a line for each model."""

import math
import re
from collections.abc import Mapping, Sequence

from keras_topk.report.text import verdicts
from keras_topk.report.text.choice import Result
from keras_topk.report.text.comparison import overall_results
from keras_topk.report.text.formats import Data, digits_to_tell_apart, printable

_LEGEND = r"""% Needs \usepackage{booktabs}. Bold: the best. $\pm$: the standard deviation of runs.
% $\dagger$: differs from the reference, in a paired test at 5% with Holm's correction."""

_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    # These could join the line break before them, or form a dash or a quotation mark.
    | {character: f"{{{character}}}" for character in "[]*-`'"}
    | {character: rf"\texttt{{\char{ord(character)}}}" for character in '\\^~<>|"'}
)
_ARROWS = {"up": r" $\uparrow$", "down": r" $\downarrow$"}
_SMALLEST_SHOWN = 1e-7  # Below this, a value of a float32 metric is probably rounding.

# Patterns for the default names of metrics, and how a paper writes each. Keras numbers some of its
# own, as in "auc_3", if the program has made several.
_HEADINGS = {
    r"top_(\d+)_accuracy": r"Top-\1 accuracy",
    r"soft_top_(\d+)_accuracy": r"Soft top-\1 accuracy",
    r"top_(\d+)_accuracy_by_class": r"Balanced top-\1 accuracy",
    r"top_1_label_share": "Label share",
    r"top_(\d+)_label_share": r"Top-\1 label share",
    r"ndcg_at_(\d+)": r"NDCG@\1",
    r"map_at_(\d+)": r"MAP@\1",
    r"mrr_at_(\d+)": r"MRR@\1",
    r"recall_at_(\d+)": r"Recall@\1",
    r"precision_at_(\d+)": r"Precision@\1",
    r"ndcg": "NDCG",
    r"map": "MAP",
    r"mrr": "MRR",
    r"recall(_\d+)?": "Recall",
    r"precision(_\d+)?": "Precision",
    r"auc(_\d+)?": "AUC",
    r"f1(_score)?": "F1",
    r"fbeta_score": r"$F_\\beta$",
    r"(one_hot_)?mean_io_u(_\d+)?": "mIoU",
    r"iou|(one_hot_|binary_)?io_u(_\d+)?": "IoU",
    r"(sparse_categorical_|categorical_|binary_)?accuracy": "Accuracy",
    r"balanced_accuracy": "Balanced accuracy",
    r"(sparse_categorical|categorical|binary)_crossentropy": "Cross-entropy",
    r"calibrated_cross_entropy": "Calibrated cross-entropy",
    r"calibration_error": "ECE",
    r"kl_divergence": "KL divergence",
    r"perplexity": "Perplexity",
    r"mean_squared_error": "MSE",
    r"root_mean_squared_error": "RMSE",
    r"mean_absolute_error": "MAE",
    r"r2_score": "$R^2$",
}


def as_latex(data: Data) -> str:
    """A `tabular` for the booktabs package, below a comment that explains its marks."""
    by_metric = list(overall_results(data).values())
    headings = _headings([by_model[data["reference"]] for by_model in by_metric])
    columns = [_cells(by_model, data["reference"]) for by_model in by_metric]
    names = [_escaped(model) for model in data["models"]]
    lines = [
        _LEGEND,
        f"% The reference is {printable(data['reference'])}.",
        rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
        r"\toprule",
        _line(["Model", *headings]),
        r"\midrule",
        *(_line(cells) for cells in zip(names, *columns, strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    """The user's text, in a form that LaTeX prints and cannot run."""
    return printable(text).translate(_ESCAPES)


def _headings(results: Sequence[Result]) -> list[str]:
    names = [_name_in_papers(result) for result in results]
    headings = []
    for name, result in zip(names, results, strict=True):
        is_ambiguous = names.count(name) > 1
        heading = _escaped(result.metric.key) if is_ambiguous else name
        if result.is_percent:
            heading += r" (\%)"
        headings.append(heading + _ARROWS.get(result.metric.direction or "", ""))
    return headings


def _name_in_papers(result: Result) -> str:
    for pattern, heading in _HEADINGS.items():
        if match := re.fullmatch(pattern, result.metric.key, re.ASCII):
            return match.expand(heading)
    return _escaped(result.metric.title)


def _is_marked(result: Result) -> bool:
    return "difference" in result.estimate and verdicts.side(result.estimate["difference"]) != 0


def _cells(by_model: Mapping[str, Result], reference: str) -> list[str]:
    """One metric's cell for each model."""
    direction = by_model[reference].metric.direction
    scale = 100 if by_model[reference].is_percent else 1
    digits = _decimals(by_model, reference, scale)

    def written(value: float) -> str:
        rounded = round(scale * value, digits) + 0.0  # Adding 0 turns -0.0 into 0.0.
        return f"{rounded:.{digits}f}".replace("-", "$-$")

    values = [x.estimate["value"] for x in by_model.values() if x.estimate["value"] is not None]
    best = None
    if direction is not None and len(values) > 1:
        best = written(max(values) if direction == "up" else min(values))

    cells = []
    for result in by_model.values():
        value = result.estimate["value"]
        cell = "--" if value is None else written(value)
        if cell == best:
            cell = rf"\textbf{{{cell}}}"
        if result.estimate.get("std") is not None:
            cell += rf" $\pm$ {written(result.estimate['std'])}"
        if _is_marked(result):
            cell += r"\rlap{$^\dagger$}"
        cells.append(cell)
    return cells


def _decimals(by_model: Mapping[str, Result], reference: str, scale: int) -> int:
    """Enough decimals to show each marked difference, and two digits of each small value."""
    fewest = 1 if scale == 100 else 3
    of_reference = by_model[reference].estimate["value"]
    must_differ = []
    for result in by_model.values():
        value = result.estimate["value"]
        if value is None:
            continue
        if abs(value) >= _SMALLEST_SHOWN:
            fewest = max(fewest, 1 - math.floor(math.log10(abs(scale * value))))
        if scale == 100:
            must_differ.append((scale * value, 100.0))  # Only a perfect model reads as 100.
        if _is_marked(result):
            must_differ.append((scale * value, scale * of_reference))
        if (result.estimate.get("std") or 0) >= _SMALLEST_SHOWN * max(abs(value), 1):
            must_differ.append((scale * result.estimate["std"], 0.0))
    return digits_to_tell_apart(must_differ, fewest)
