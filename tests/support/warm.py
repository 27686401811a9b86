"""What the fork server imports once, so that each real lmms-eval run starts in a second rather than fifteen."""

import functools
import gc
import os
import sys

import lmms_eval.__main__
import lmms_eval.models.chat.openai
import lmms_eval.tasks
import openai.resources.chat  # noqa: F401
import PIL.Image
import pytablewriter  # noqa: F401
from lmms_eval.api.metrics import stderr_for_metric

import lmms_tasks.harness.task  # noqa: F401

_BUILT_IN = os.path.dirname(lmms_eval.tasks.__file__)  # noqa: PTH120
_read_folder = lmms_eval.tasks.TaskManager._get_task_and_group


@functools.cache
def _built_in_index():
    return _read_folder(lmms_eval.tasks.TaskManager("ERROR", include_defaults=False), _BUILT_IN)


def read_built_in_tasks_once(manager):
    read = manager._get_task_and_group
    manager._get_task_and_group = lambda self, folder: (
        dict(_built_in_index()) if folder.rstrip("/") == _BUILT_IN else read(self, folder)
    )


def forget_lmms_eval():
    """Its next import, and ours, is like a first one. PyTorch and the rest stay loaded."""
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lmms_eval", "lmms_tasks")]:
        del sys.modules[name]


def import_anew():
    """For `before=`, or after a change to the settings or the source that an import reads."""
    global lmms_eval
    forget_lmms_eval()
    import lmms_eval.__main__

    read_built_in_tasks_once(lmms_eval.tasks.TaskManager)


read_built_in_tasks_once(lmms_eval.tasks.TaskManager)
_built_in_index()
stderr_for_metric(None, 1)  # Its first call imports NLTK.
PIL.Image.init()
gc.freeze()  # Or each run's collections would copy all of this memory.
