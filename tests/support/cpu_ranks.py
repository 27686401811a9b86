"""`python -m lmms_eval`, with stock back ends allowed on several CPU ranks, which they otherwise refuse."""

import lmms_eval.models.simple.openai as backend
from accelerate import DistributedType
from lmms_eval.__main__ import cli_evaluate


class _CpuCountsAsGpu:
    MULTI_GPU = FSDP = DEEPSPEED = DistributedType.MULTI_CPU


if __name__ == "__main__":
    backend.DistributedType = _CpuCountsAsGpu
    cli_evaluate()
