"""The program and the `<DONE>` in a reply. All in linear time."""

from typing import NamedTuple

from cad_sandbox.replies import DONE, program_block, read_program, read_program_strictly
from judges.parsing.thinking import without_thinking


class Reading(NamedTuple):
    code: str | None
    done: bool


def read_strictly(reply: str) -> Reading:
    """Read the program and the `<DONE>` in a reply exactly as the official evaluator does."""
    return Reading(read_program_strictly(reply), DONE in reply)


def read_reply(reply: str) -> Reading:
    """Read the program and the `<DONE>` in a reply, leniently.

    Other spellings of the fence count too, and a new program outweighs a `<DONE>` that is only mentioned.
    """
    if (block := program_block(reply)) is None:
        return Reading(None, DONE in reply)
    said = DONE in without_thinking(reply.replace(block, "")) or reply.rstrip().endswith(DONE)
    return Reading(read_program(reply), said)
