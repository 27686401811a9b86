"""For `conftest.py`: `doctor`'s self-test takes ten seconds, so only its own tests run it."""

import importlib

import pytest


@pytest.fixture(autouse=True)
def without_the_self_test(request, monkeypatch):
    if request.path.name != "test_self_test.py":
        # A check that has nothing to say gets no row.
        monkeypatch.setattr(importlib.import_module("lmms_tasks.workbench.doctor"), "run_self_test", lambda: None)
