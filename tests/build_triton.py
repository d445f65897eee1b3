"""Takes the Triton programs through all of a launch but the GPU, and prints the builds as JSON."""

import importlib
import json
import re
import subprocess
import tempfile
import warnings
from unittest import mock

import torch
import triton
from kernel_cases import scores_from, using
from triton.backends.compiler import GPUTarget

from keras_topk import Relevant
from keras_topk import functional as F
from keras_topk._backend.kernels import cuda
from keras_topk._backend.kernels import triton as programs

T4, H100 = GPUTarget("cuda", 75, 32), GPUTarget("cuda", 90, 32)
MI300 = GPUTarget("hip", "gfx942", 64)

warnings.filterwarnings("error", "keras_topk cannot use Triton")
triton.runtime.driver.set_active(driver := mock.Mock())
checked, launched = {}, {}
binaries = launched


def compile_only(program, out, flag, *arguments, run=triton.JITFunction.run, **options):
    binary = run(program, out.zero_(), flag.zero_(), *arguments, **options | {"warmup": True})
    binaries[binary.hash] = binary


def pass_check(call, run, check=cuda.agrees_on_a_sample):
    with mock.patch(f"{__name__}.binaries", checked):
        check(call, run)
    return True


def stack_bytes(cubin):
    """Registers spill to the stack, and the programs have no other use for one."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


def new_builds(target, scores):
    """Runs every program with votes, which need more registers than ids. Lists what compiled."""
    driver.get_current_device.return_value = driver.get_current_target.return_value = target
    known = set(launched)
    with using(cuda.Cuda()):
        F.top_k_categorical_accuracy(scores, scores)
        F.soft_top_k_accuracy(scores, scores)
        F.jensen_shannon_distance(scores, scores)
        if target == H100:
            F.top_k_label_share(scores, scores, k=3)
            for label in (scores, Relevant([[0, 1]] * len(scores))):
                F.ndcg(label, scores, k=5)
                F.recall_at_k(label, scores, k=5)
                F.reciprocal_rank(label, scores, k=None)
    return [
        {"program": x.name, "stack_bytes": stack_bytes(x.asm["cubin"]) if target == H100 else None}
        for key, x in launched.items()
        if key not in known
    ]


triton.JITFunction.run, cuda.agrees_on_a_sample = compile_only, pass_check
builds = {}
for classes in (10, 100, 1000, 50_257, 128_256):
    row = torch.zeros(classes, dtype=torch.bfloat16 if classes > 1000 else torch.float32)
    few, many = row.repeat(32, 1), row.repeat(256, 1)
    builds[f"H100, {classes} classes"] = new_builds(H100, few) + new_builds(H100, many)
for rows in (31, 30):
    builds[f"{rows} rows"] = new_builds(H100, few[:rows])

unaligned_and_transposed = torch.zeros((301, 41), dtype=torch.float16)[1:].T
builds["T4"] = new_builds(T4, unaligned_and_transposed)
ids = torch.zeros(41, dtype=torch.int64)
for name in ("top_5_first", "jensen_shannon_of_logits"):  # the branches for ids and for logits
    scores_from(cuda.Cuda(), name, ids, unaligned_and_transposed)
builds["only checked"] = [checked[key].name for key in checked.keys() - launched]
builds["never checked"] = [launched[key].name for key in launched.keys() - checked]

with mock.patch("torch.version.hip", "6.4"):
    importlib.reload(programs)
builds["MI300"] = new_builds(MI300, torch.zeros((32, 1000)))
print(json.dumps(builds))
