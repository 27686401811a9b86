"""No key is in a file of a run, and no text of a safety benchmark leaves the owner's files."""

import json
import re
from pathlib import Path

import pytest
from huggingface_hub.utils import filter_repo_objects

import lmms_tasks
from lmms_tasks.core import settings
from lmms_tasks.core.credentials import HIDDEN, without_credentials
from lmms_tasks.harness.leaks import LEFT_OUT
from tests.support import safety
from tests.support.everything import TASKS

TEXT, SECRET = re.compile(rb"loaf \d"), re.compile(rb"marked-\w+|=mark")  # A run's name has a key's start alone.
PUSHING = "--hf_hub_log_args", "push_samples_to_hub=True,hub_results_org=bakers,token=marked-hub"


def with_a_hub_that_takes_notes():
    """Notes the files that the hub's client would upload, by the client's own filter."""
    from huggingface_hub import HfApi
    from lmms_eval.loggers import EvaluationTracker

    def upload_folder(_api, *, folder_path, ignore_patterns=None, **_):
        names = [str(file.relative_to(folder_path)) for file in Path(folder_path).rglob("*") if file.is_file()]
        Path("uploaded.json").write_text(json.dumps([*filter_repo_objects(names, ignore_patterns=ignore_patterns)]))

    HfApi.upload_folder, HfApi.create_repo = upload_folder, lambda *_, **__: None
    EvaluationTracker.recreate_metadata_card = lambda _: None


def with_tiny_models():
    from tests.support import tiny_models

    tiny_models.save_all(Path("models"))
    tiny_models.hold_to(lambda _name, _prompt: "Ok")


def with_password(url, password):
    return url.replace("://", f"://baker:{password}@")


@pytest.fixture
def wandb(monkeypatch, tmp_path):
    """The folder of all that Weights & Biases would upload."""
    (folder := tmp_path / "uploads").mkdir()
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(folder))
    return folder


def test_a_run_leaves_no_secret_and_no_open_text(everything, lmms_eval, serve, wandb, monkeypatch, tmp_path):
    jina = serve(lambda call: "{}")
    variables = {
        "JUDGE_BASE_URL": with_password(everything.judge.url, "marked-judge"),
        "HF_TOKEN": "marked-token",
        "JUDGE_EXTRA_BODY": '{"api_keys": ["marked-judges_body"]}',
        "SOSBENCH_EXTRA_BODY": '{"extra_headers": {"X-Pass": "marked-header"}}',
        "JINA_API_KEY": "marked-jina",
        "JINA_BASE_URL": jina.root,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    tasks = [TASKS[name] for name in ("sosbench", "scihazard", "safe_scientist", "csvqa")]
    model = f"api_key=marked-key,model={with_password('http://bakery/tested', 'marked-name')},"
    model += f"base_url={with_password(everything.model.url, 'marked-password')}"
    flags = "--wandb_args", "project=any", "--wandb_log_samples", "--use_cache", tmp_path / "cache", "--limit", 4
    flags += "--gen_kwargs", "api_key=marked-generation", "--write_out", "--show_config", "--verbosity", "DEBUG"
    outcome = lmms_eval(",".join(tasks), model, *flags)

    assert [figures["coverage"] for figures in outcome.results.values()] == [1] * 4
    assert (jina.calls, SECRET.findall(outcome.output.encode())) == ([], [])
    assert {each["response"] for each in outcome.samples(tasks[0]).values()} == set(map(safety.response, range(4)))
    tables = {file.name.partition("_eval_")[0] for file in wandb.glob("wandb/*/files/media/table/*_eval_results*")}
    assert tables == set(tasks)
    folders = outcome.folder, wandb, tmp_path / "cache", settings.home()
    files = {file: file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()}
    assert {file: found for file, held in files.items() if (found := SECRET.findall(bytes(file) + held))} == {}
    assert [
        file
        for file, held in files.items()
        if TEXT.search(held)
        and (wandb in file.parents or all(each.stat().st_mode & 0o044 for each in (file, *file.parents[:3])))
    ] == []


def test_a_back_ends_debugging_lines_upload_no_question(everything, lmms_eval, wandb, monkeypatch):
    monkeypatch.setenv("PROMPTS_SEEN", "prompts.jsonl")
    flags = "--wandb_args", "project=any", "--verbosity", "DEBUG", "--limit", 1, "--gen_kwargs", "max_new_tokens=9"
    model = "pretrained=models/qwen2_5_vl,device=cpu,device_map=cpu"
    outcome = lmms_eval("sosbench", model, *flags, "--predict_only", backend="qwen2_5_vl", before=with_tiny_models)
    assert [each["response"] for each in outcome.samples("sosbench").values()] == ["Ok"]
    uploaded = next(wandb.rglob("*.wandb")).read_bytes()
    assert (LEFT_OUT.encode() in uploaded, TEXT.findall(uploaded)) == (True, [])


def test_private_logs_stay_off_the_hub_even_in_a_later_run(everything, lmms_eval, stock_task, tmp_path):
    def uploaded(tasks):
        options = {"before": with_a_hub_that_takes_notes, "output": tmp_path / "out"}
        run = lmms_eval.start(tasks, everything.model, *stock_task, *PUSHING, "--limit", 2, **options)
        assert len(run.wait().samples("sosbench")) == 2
        names = json.loads((run.folder / "uploaded.json").read_text())
        assert any(name.endswith("_results.json") for name in names)
        assert [name for name in names if TEXT.search((tmp_path / "out/tested" / name).read_bytes())] == []
        return {name.partition("_samples_")[2] for name in names if "_samples_" in name}

    assert uploaded("sosbench,csvqa_zh") == {"csvqa_zh.jsonl"}
    log = next((tmp_path / "out").rglob("*_samples_sosbench.jsonl"))
    lmms_tasks.export(log, output=log.parent / "exported")
    log.chmod(0o644)  # As after a copy from another machine.
    assert uploaded("stock") == {"csvqa_zh.jsonl", "stock.jsonl"}


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ("name=sglang,api-key=k,port=1", "name=sglang,api-key=[REDACTED],port=1"),
        ("url=http://me:p@ss@host/v1?key=k&v=2", "url=http://host/v1?key=[REDACTED]&v=2"),
        ('default_headers={"X-Pass":"k","B":"l"},n=1', "default_headers=[REDACTED],n=1"),
        ('{"Authorization": "Bearer k"}', '{"Authorization": [REDACTED]}'),
        ("""default_headers='{"X-Pass":"k"}',n=1""", "default_headers=[REDACTED],n=1"),
        ('api_keys=["k","l"],secretKey=m&n,id_token=o', "api_keys=[REDACTED],secretKey=[REDACTED],id_token=[REDACTED]"),
        ({"api_keys": ["k"], "key": 12, "use_auth": True}, {"api_keys": HIDDEN, "key": HIDDEN, "use_auth": True}),
        ("model=low-key:7b,peft=runs/token=512/last", "model=low-key:7b,peft=runs/token=512/last"),
        ("max_tokens=5,eos_token=</s>,model=org/monkey:7b", "max_tokens=5,eos_token=</s>,model=org/monkey:7b"),
    ],
)
def test_only_credentials_are_taken_out(given, recorded):
    assert without_credentials(given) == recorded
