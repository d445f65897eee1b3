"""Former names."""

from keras_topk.report.draw.content import of_comparison, of_report

__all__ = ["of_comparison", "of_report"]
