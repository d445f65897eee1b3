"""`kernel`: the hot row reductions, in the form that is fastest on the active backend."""

from keras_topk._backends import BACKEND
from keras_topk._kernels.portable import Portable

kernel: Portable
if BACKEND == "torch":
    from keras_topk._kernels.torch_eager import TorchEager

    kernel = TorchEager()
else:
    from keras_topk._kernels.xla import Xla

    kernel = Xla()
