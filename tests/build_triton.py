"""Compiles the Triton programs ahead of time, which needs no GPU, and prints what it built."""

import re
import warnings

import torch
import triton
from kernel_cases import SCORERS, using
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

from keras_topk._inputs import Batch
from keras_topk._kernels import triton as programs
from keras_topk._kernels.cuda import Cuda

warnings.filterwarnings("error", "keras_topk cannot use Triton")
built = set()


def build(name, out, flag, *inputs):
    program, signature, constants = getattr(programs, name), {}, {}
    values = [out.zero_(), flag.zero_(), *programs.arguments(*inputs)]
    for parameter, value in zip(program.params, values, strict=True):
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = mangle_type(value)
            if isinstance(value, tuple):  # Triton builds in a column stride of 1
                constants[parameter.num, 2] = value[2]
    source = triton.compiler.ASTSource(program, signature, constants)
    for arch in (75, 90):
        binary = triton.compile(source, GPUTarget("cuda", arch, 32), {"num_warps": programs.WARPS})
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
