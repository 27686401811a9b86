"""The official wording as the tests have it: made-up repositories, served as GitHub would serve the real ones."""

import json
import os
from dataclasses import replace
from pathlib import Path

from judges.overrides import digest
from lmms_tasks.core.wording import folders
from lmms_tasks.core.wording.repositories import REPOSITORIES
from tests.support import clones

MADE_UP = clones.CSVQA, clones.SOSBENCH, clones.DEEPSAFE, clones.ITERCAD


def write_made_up_hashes(file):
    """Those of the made-up texts that have to be picked out. The tests check each text for themselves."""
    files = {name: text for each in MADE_UP for name, text in each.items()}
    places = {name: place for each in REPOSITORIES for name, place in each.places.items() if place.is_picked}
    file.write_text(
        json.dumps({name: digest(replace(each, after=None).read(files.get)) for name, each in places.items()})
    )
    return file


def serve_made_up_wording(hubs):
    for repository, files in zip(REPOSITORIES, MADE_UP, strict=True):
        hubs.github[repository.source.name] = {name: text.encode() for name, text in files.items()}


def with_made_up_hashes():
    """For `before=`."""
    folders.HASHES = Path(os.environ["HASHES"])
