"""Which panels a report has, by name. One that would say nothing is left out."""

from collections.abc import Iterable

from keras_topk.report.draw import group_panels, history_panels, metric_panels, mistake_panels
from keras_topk.report.draw.marks import Panel
from keras_topk.report.text.formats import Data


def panels(data: Data, names: Iterable[str] | None = None) -> list[Panel]:
    modules = metric_panels, group_panels, mistake_panels, history_panels
    found = {name: panel for module in modules for name, panel in module.panels(data)}
    if names is None:
        return list(found.values())
    wanted = [names] if isinstance(names, str) else list(names)
    if not wanted or any(name not in found for name in wanted):
        raise ValueError(f"This report's panels are {list(found)}. Received: panels={wanted}")
    return [found[name] for name in wanted]
