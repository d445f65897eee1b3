"""Old names."""

from keras_topk.report.compute.differences import jackknife, of_runs  # noqa: F401
from keras_topk.report.compute.intervals import LEVEL, Variance, without_interval  # noqa: F401
