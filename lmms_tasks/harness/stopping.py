"""Stopping a run that cannot go well."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from judges import SetupError
from lmms_tasks.harness import internals


class LoadError(SetupError, SystemExit):
    """A task cannot run. A program can catch it as any exception; uncaught, it ends the program with its message."""

    def __init__(self, message: str) -> None:
        SetupError.__init__(self, message)
        self.code = message


def stop(cause: str) -> NoReturn:
    """End the run with a message. On the command line it is a `SystemExit`: an `Exception` would exit with 0."""
    message = f"lmms-tasks: {cause.removeprefix('lmms-tasks: ')}"
    raise (SystemExit(message) if internals.callers().command_line else LoadError(message)) from None


@contextmanager
def stopping_the_run() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        stop(str(error))
