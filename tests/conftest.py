import gc
import importlib
import json
import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tests.support.evaluations import SHARED, Evaluations
from tests.support.hubs import Hubs
from tests.support.isolation import isolated_settings, refusing_url
from tests.support.samples import csvqa_data, tiktoken_vocabulary, wildvision_data, write_jsonl
from tests.support.server import ScriptedServer
from tests.support.small_models import quick_smolvlm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would scan all that the tests have imported.


@pytest.fixture(scope="session")
def dead_url():
    with refusing_url() as url:
        yield url


@pytest.fixture(autouse=True)
def isolated(tmp_path, dead_url):
    with isolated_settings(tmp_path, dead_url):
        os.environ["JUDGE_RETRIES"] = "1"
        yield


@pytest.fixture(autouse=True)
def without_the_self_test(request, monkeypatch):
    """That of `doctor` takes ten seconds, so only its own tests run it. A check with nothing to say gets no row."""
    if request.path.name != "test_self_test.py":
        monkeypatch.setattr(importlib.import_module("lmms_tasks.workbench.doctor"), "run_self_test", lambda: None)


@pytest.fixture
def serve():
    """`serve(script, delay=0)` starts a `ScriptedServer`."""
    servers = []

    def start(script, delay=0.0):
        servers.append(ScriptedServer(script, delay))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def serve_judge(serve, monkeypatch):
    """Like `serve`, and the settings point to it."""

    def start(script, delay=0.0):
        server = serve(script, delay)
        monkeypatch.setenv("JUDGE_BASE_URL", server.url)
        return server

    return start


@pytest.fixture
def lmms_eval(tmp_path):
    return Evaluations(tmp_path)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """`cli(*arguments)` runs `lmms-tasks`. It must succeed, unless `fails=True`. `cli.json` parses the result."""
    from lmms_tasks.cli.group import commands

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    run.json = lambda *arguments, **options: json.loads(run(*arguments, "--format", "json", **options).stdout)
    return run


@pytest.fixture
def shared():
    """`shared("data/...")` is the path of public data that is kept outside the project."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is absent")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def smolvlm(tmp_path_factory):
    return quick_smolvlm(tmp_path_factory.mktemp("models"))


@pytest.fixture
def vocabulary(monkeypatch, tmp_path):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tiktoken_vocabulary(tmp_path)))


@pytest.fixture
def wildvision(monkeypatch, tmp_path):
    """`wildvision(count, **columns)` makes a data set, and the settings point to it."""

    def make(count=6, **columns):
        path = wildvision_data(tmp_path / "wildvision", count, **columns)
        monkeypatch.setenv("WILDVISION_DATA", str(path))
        return path

    return make


@pytest.fixture
def csvqa(monkeypatch, tmp_path):
    """`csvqa(rows)` makes a data set, and the settings point to it."""

    def make(rows):
        path = csvqa_data(tmp_path / "csvqa", rows)
        monkeypatch.setenv("CSVQA_DATA", str(path))
        return path

    return make


@pytest.fixture
def everything(monkeypatch, tmp_path):
    """Data and scripted servers for all six benchmarks, and the settings point to them."""
    from tests.support.everything import Everything

    with Everything(tmp_path / "data") as world:
        for name, value in world.settings.items():
            monkeypatch.setenv(name, value)
        yield world


@pytest.fixture
def hubs(monkeypatch):
    """An empty stand-in for the hub and GitHub, and the settings point to it."""
    with Hubs() as server:
        for name, value in server.settings.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def stock_task(tmp_path):
    """A task of lmms-eval's own kind, on local data."""
    data = write_jsonl(
        tmp_path / "stock/data.jsonl", [{"q": f"Question {n}, stock", "a": "Mine." if n else "x"} for n in range(4)]
    )
    config = {
        "task": "stock",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}},
        "test_split": "test",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "generation_kwargs": {"max_new_tokens": 8},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (tmp_path / "stock/stock.yaml").write_text(json.dumps(config))
    return "--include_path", tmp_path / "stock"


@pytest.fixture
def made_up_hashes(tmp_path, monkeypatch):
    """The wording of the made-up repositories passes for the official one."""
    from tests.support.official import write_made_up_hashes

    file = write_made_up_hashes(tmp_path / "hashes.json")
    monkeypatch.setattr("lmms_tasks.core.wording.folders.HASHES", file)
    monkeypatch.setenv("HASHES", str(file))


@pytest.fixture
def official(hubs, made_up_hashes, monkeypatch):
    """`hubs`, with the official wording, which is the default again."""
    from tests.support.official import serve_made_up_wording

    serve_made_up_wording(hubs)
    monkeypatch.delenv("LMMS_TASKS_OFFICIAL")
    return hubs
