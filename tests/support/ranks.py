"""Two ranks, as forks."""

import os
from functools import partial

from tests.support.evaluations import free_port


def as_rank(rank, port, then=None):
    """What `accelerate launch` would set up, without its two fresh interpreters."""
    from tests.support import cpu_ranks

    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in place.items()}, ACCELERATE_USE_CPU="true")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", LOCAL_WORLD_SIZE="2")
    cpu_ranks.backend.DistributedType = cpu_ranks._CpuCountsAsGpu
    if then:
        then(rank)


def on_two_ranks(lmms_eval, *arguments, then=None, **options):
    options.setdefault("output", lmms_eval.new_output())
    join = partial(as_rank, port=free_port(), then=then)
    first, second = (lmms_eval.start(*arguments, before=partial(join, rank), **options) for rank in (0, 1))
    second.wait()
    return first.wait()
