"""Takes the Triton programs through all of a launch but the GPU, and prints what was built."""

import re
import warnings
from unittest import mock

import torch
import triton
from kernel_cases import SCORERS, using
from triton.backends.compiler import GPUTarget

from keras_topk._backend.kernels import triton as programs
from keras_topk._backend.kernels.cuda import Cuda
from keras_topk._inputs import Batch

warnings.filterwarnings("error", "keras_topk cannot use Triton")
triton.runtime.driver.set_active(driver := mock.Mock())
built = set()


def build(name, out, flag, *inputs):
    arguments = out.zero_(), flag.zero_(), *programs.arguments(*inputs)
    for device, arch in enumerate((75, 90)):
        driver.get_current_device.return_value = device
        driver.get_current_target.return_value = GPUTarget("cuda", arch, 32)
        program = getattr(programs, name)
        binary = program.run(*arguments, grid=(1,), warmup=True, num_warps=programs.WARPS)
        built.add((name, re.search(r"\.target (sm_\d+)", binary.asm["ptx"])[1]))
        assert binary.asm["cubin"]


programs.launch = build
scores = torch.zeros((4, 300), dtype=torch.bfloat16)
dense, ids = Batch(scores, votes=scores.half()), Batch(scores, torch.zeros((4, 1), dtype=int))
with using(Cuda()):
    for name, batch in [
        ("top_5_first", ids),
        ("top_5", dense),
        ("soft_top_2", dense),
        ("share_3", dense),
        ("agreement_error_of_logits", dense),
        ("cross_entropy", dense),
        ("jensen_shannon", dense),
    ]:
        SCORERS[name](batch, None)
for name, arch in built:
    print(name, arch)
