"""Captions in the official `captions.json`: `{"<id>": {"zh": ["..."], "en": ["..."]}}`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from judges import Judge, Question, Reason, SetupError, Unscored, user
from judges.client import fingerprint, map_concurrently
from lmms_tasks.core.benchmark import Doc
from lmms_tasks.core.groups import some_of
from lmms_tasks.core.pictures import picture_of, undamaged
from lmms_tasks.core.records import FAULT
from lmms_tasks.files.finding import find_file
from lmms_tasks.files.rows import read_json
from lmms_tasks.files.writing import new_file, write_json

from .utils import LANGUAGES

Captions = dict[str, dict[str, list[str]]]

UNKNOWN_CAPTIONER = "a model that is not recorded"
_NOTE_VERSION = 1

log = logging.getLogger(__name__)


def read_captions(path: Path) -> Captions:
    """The captions in a file, by question id and language. Empty captions are left out."""
    file = find_file(path, "captions.json", "*.json")
    content = read_json(file)
    if not isinstance(content, dict) or not all(isinstance(entry, dict) for entry in content.values()):
        raise SetupError(f'{file} must look like {{"<id>": {{"zh": ["..."], "en": ["..."]}}}}.')
    return {
        name.strip(): {language.lower(): texts for language, value in entry.items() if (texts := _texts(value))}
        for name, entry in content.items()
    }


def captioner_of(path: Path) -> str:
    """The models that wrote the captions: from our note beside the file, or from the official script's folders."""
    file = find_file(path, "captions.json", "*.json")
    if models := _noted_captioners(file):
        return " and ".join(models)
    in_official_layout = re.search(r"(?:^|/)captions/([^/]+)/\d+/captions\.json$", file.as_posix())
    return in_official_layout[1] if in_official_layout else UNKNOWN_CAPTIONER


def write_captions(exercises: Sequence[Doc], judge: Judge, output: Path, max_tokens: int) -> tuple[int, int]:
    """Add the captions that `output` lacks, and return how many it then has and lacks. Each is cached as it arrives."""
    from tqdm import tqdm

    captions = read_captions(output) if output.is_file() else {}
    has_captions = any(language in entry for entry in captions.values() for language in LANGUAGES)
    if not (has_captions or _note_of(output).exists()):
        new_file(output)
    captioners = [*(_noted_captioners(output) or [captioner_of(output)])] if captions else []
    wanted = [(each, language) for each in exercises if FAULT not in each for language in LANGUAGES]
    missing = [(each, language) for each, language in wanted if language not in captions.get(each["id"], {})]
    if missing:
        judge.preflight(images=True, max_tokens=max_tokens, temperature=1.0)

    def describe(job: tuple[Doc, str]) -> str | Unscored:
        exercise, language = job
        try:
            image = undamaged(picture_of(exercise))
            request = user(judge.prompts.render(name := f"csvqa_{language}_describe"), image)
            if name in judge.prompts.verbatim:
                request["content"].reverse()  # Officially the image comes first.
            return judge.ask(
                Question("caption", [request], str.strip, max_tokens, 1.0, expected_tokens=300, may_be_cut_off=True)
            ).value
        except Unscored as failure:
            return failure
        finally:
            progress.update()

    with tqdm(total=len(missing), desc="Captioning") as progress:
        results = map_concurrently(describe, missing, workers=judge.client.options.concurrency)
    for (exercise, language), result in zip(missing, results, strict=True):
        if isinstance(result, str):
            captions.setdefault(exercise["id"], {})[language] = [result]
    if any(isinstance(result, str) for result in results) and judge.model not in captioners:
        captioners.append(judge.model)
    write_json(output, captions)
    write_json(_note_of(output), {"version": _NOTE_VERSION, "captions": fingerprint(captions), "models": captioners})
    failed = [
        (job[0]["id"], result) for job, result in zip(missing, results, strict=True) if isinstance(result, Unscored)
    ]
    faults = {each["id"]: each[FAULT] for each in exercises if FAULT in each}
    faults |= {name: failure.detail for name, failure in failed if failure.reason is Reason.BAD_DATA}
    if faults:
        first = next(iter(faults.values()))
        log.warning("These rows cannot be used, and get no caption: %s. The first: %s", some_of(list(faults)), first)
    if failures := [failure for name, failure in failed if name not in faults]:
        log.warning(
            "%d captions failed, the first with %s. The same command finishes them.", len(failures), failures[0]
        )
    return len(wanted) - len(failed), len(failures)


def _note_of(file: Path) -> Path:
    """The path of the note that names a file's captioners, for which the official format has no place."""
    return file.with_name(f"{file.name}.captioner")


def _noted_captioners(file: Path) -> list[str]:
    """The captioners in a file's note. Empty if there is none, or the captions have changed since it was written."""
    note: Any = read_json(_note_of(file)) if _note_of(file).exists() else None
    is_current = isinstance(note, dict) and note.get("captions") == fingerprint(read_captions(file))
    return list(map(str, note.get("models", ()))) if is_current else []


def _texts(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    return texts if texts and isinstance(texts[0], str) and texts[0].strip() else []
