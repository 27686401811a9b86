"""Progress and warnings go to stderr, so that stdout holds results alone."""

import logging
import sys

from lmms_tasks.core.layout import PACKAGE
from lmms_tasks.core.output import plain_lines


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # Its `write` puts a message above the line of progress.

        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        tqdm.write(f"lmms-tasks: {level}{plain_lines(self.format(record))}", file=sys.stderr)
        sys.stderr.flush()


def show_messages() -> None:
    for name in (PACKAGE, "judges", "cad_sandbox"):
        logger = logging.getLogger(name)
        if not logger.handlers:
            logger.addHandler(_Stderr())
            logger.setLevel(logging.INFO)
            logger.propagate = False
