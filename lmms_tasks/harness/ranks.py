"""Keeping the ranks of a run in step, also when one of them stops.

A collective call returns only once every rank has made it. So ours all go through `gathered`, within a block of
`together`. A rank that fails in such a block makes one last call, which tells the others wherever they are waiting.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch.distributed

from lmms_tasks.core.judge import world_size
from lmms_tasks.harness.stopping import stop

_postponed: list[BaseException] = []


@dataclass(frozen=True)
class _Stopped:
    """What a rank that has failed sends in place of its share."""

    cause: str


class _AnotherRankStopped(Exception):
    pass


def are_several() -> bool:
    """Whether lmms-eval shares the samples among ranks. It goes by the environment, whatever process group exists."""
    return world_size() > 1 and bool(torch.distributed.is_initialized())


def is_first_rank() -> bool:
    return not are_several() or bool(torch.distributed.get_rank() == 0)


def gathered(items: Iterable[Any]) -> list[Any]:
    """The items of all ranks. Every rank must call this, and none while tasks load: the first rank loads alone."""
    shares = _exchange(list(items))
    for rank, share in enumerate(shares):
        if isinstance(share, _Stopped):
            raise _AnotherRankStopped(f"Rank {rank} has stopped. {share.cause}")
    return [item for share in shares for item in share]


@contextmanager
def together() -> Iterator[None]:
    """A block in which all ranks raise if one does. It must hold no collective call of lmms-eval's."""
    try:
        yield
        gathered([])
    except _AnotherRankStopped as stopped:
        stop(str(stopped))
    except (Exception, SystemExit) as error:
        _exchange(_Stopped(str(error).removeprefix("lmms-tasks: ") or repr(error)))
        raise


def postpone(error: BaseException) -> None:
    """Keep an error of loading for `agree_on_loading`, since the other ranks wait for this one in lmms-eval's code."""
    _postponed.append(error)


def agree_on_loading() -> None:
    """Once every rank has tried to load its tasks: raise on all of them, if one has failed."""
    errors, _postponed[:] = list(_postponed), []
    with together():
        if errors:
            raise errors[0]


def _exchange(share: object) -> list[Any]:
    if not are_several():
        return [share]
    shares: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(shares, share)
    return shares
