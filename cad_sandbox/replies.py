"""Finding the program in a model's reply, in linear time. IterCAD and `Reward` both read replies with this."""

import re
import textwrap
from collections.abc import Iterator

DONE = "<DONE>"
FENCE = "```"

_OFFICIAL = "```python"
_STRICT_OPENING = re.compile(_OFFICIAL)
_OPENING = re.compile(r"``` ?(?:python3(?=\s)|python|py3?(?=\s))", re.IGNORECASE)
_IMPORTS_CADQUERY = re.compile(r"^[ \t]*(?:import[ \t][\w., \t]*?|from[ \t]+)\bcadquery\b", re.MULTILINE)
_TAG = re.compile(r"<[^<>\s]+>")
_CALL_OR_ASSIGNMENT = re.compile(r"\w\(|=")
_THOUGHT = r"(?i:(?:\w{1,12}[:_])?think|thinking|thought|reasoning|analysis)"
_THINKING_MARK = re.compile(
    rf"(?P<opens><{_THOUGHT}>|◁think▷|\[THINK\]|<\|(?:begin_of_thought|START_THINKING|inner_prefix)\|>"
    r"|(?:<\|channel>|<unused94>)thought|<\|channel\|>analysis|\Aanalysis(?=[A-Z]))"
    rf"|(?P<closes></{_THOUGHT}>|◁/think▷|\[/THINK\]|<\|(?:end_of_thought|END_THINKING|inner_suffix)\|>"
    r"|<channel\|>|<unused95>|<\|channel\|>final<\|message\|>|assistantfinal|\[BEGIN FINAL RESPONSE\])|```"
)


def answer_in(reply: str) -> str:
    """The reply without its thinking. A thought that never ends runs to the end, and a chat template may open one."""
    answer, start = "", 0
    thinking = has_thought = in_code = False
    for mark in _THINKING_MARK.finditer(reply):
        is_quoted = reply[mark.start() - 1 : mark.start()] == reply[mark.end() : mark.end() + 1] == "`"
        if mark[0] == FENCE:
            in_code = not (in_code or thinking)
        elif mark["opens"] and not (thinking or in_code or is_quoted):
            answer, thinking = answer + reply[start : mark.start()], True
        elif mark["closes"] and (thinking or not (has_thought or is_quoted)):
            start, thinking, has_thought, in_code = mark.end(), False, True, False
    return answer if thinking else answer + reply[start:]


def read_program(reply: str, *, variable: str = "r") -> str | None:
    """Return the program in a reply's last Python block, or None if it has none.

    The fence may be tagged `python`, `py` or `python3`, in any case. An untagged block counts if it assigns `variable`.
    """
    block = program_block(reply, variable)
    return None if block is None else _dedented(block).strip()


def read_bare_program(reply: str) -> str | None:
    """Return a reply that has no fence and imports CadQuery, without the sentences before and after its code.

    Nothing else is cut away, so a program that is broken, or that has prose inside it, fails to compile.
    """
    if FENCE in reply or not _IMPORTS_CADQUERY.search(reply):
        return None
    lines = reply.split("\n")
    code = [number for number, line in enumerate(lines) if line.strip() and not _is_prose(line.strip())]
    return textwrap.dedent("\n".join(lines[code[0] : code[-1] + 1])).strip()


def read_program_strictly(reply: str) -> str | None:
    """The program in a reply's last Python block, exactly as IterCAD's official evaluator reads it."""
    blocks = [block for _, block in _blocks(reply, _STRICT_OPENING)]
    return blocks[-1].strip() if blocks else None


def program_block(reply: str, variable: str = "r") -> str | None:
    """The content of the block that holds a reply's program, unchanged. None if there is none."""
    assigns = re.compile(rf"^[ \t]*{re.escape(variable)}[ \t]*=", re.MULTILINE).search
    blocks = [(opening, block) for opening, block in _blocks(reply, _OPENING) if block.strip()]
    if not blocks:  # An untagged block may just as well quote an error, so it has to assign the result.
        untagged = [block for block in reply.split(FENCE)[1:-1:2] if block.startswith(("\n", "\r"))]
        blocks = [(FENCE, block) for block in untagged if assigns(block)]
    if DONE in reply or any(opening == _OFFICIAL for opening, _ in blocks):
        # The official reading has something to act on, which only a whole program may displace.
        blocks = [(tag, block) for tag, block in blocks if tag == _OFFICIAL or ("import" in block and assigns(block))]
    return blocks[-1][1] if blocks else None


def _blocks(reply: str, opening: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Each block's opening and content."""
    position = 0
    while (start := opening.search(reply, position)) and (end := reply.find(FENCE, start.end())) >= 0:
        yield start[0], reply[start.end() : end]
        position = end + len(FENCE)


def _is_prose(line: str) -> bool:
    """Whether a line is a whole sentence with no code in it, or a tag such as `<answer>`."""
    is_sentence = line[0].isalpha() and not line[0].islower() and line.endswith((*".!?:", *"\u3002\uff01\uff1a"))
    return bool(_TAG.fullmatch(line)) or (is_sentence and not _CALL_OR_ASSIGNMENT.search(line))


def _dedented(block: str) -> str:
    """The block without its common indentation. One that has none is unchanged, as `dedent` would empty blank lines."""
    has_margin = block[0] in "\r\n" and all(line[0] in " \t" for line in block.splitlines() if line.strip())
    return textwrap.dedent(block) if has_margin else block
