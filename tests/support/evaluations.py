"""Real runs of lmms-eval's command line, and what they leave behind."""

import json
import multiprocessing.forkserver
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"

_READ_ON_IMPORT = ("HF_ENDPOINT", "LMMS_TASKS_DISABLE")
_AS_AT_THE_START = {name: value for name, value in os.environ.items() if name in _READ_ON_IMPORT}
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.warm"])


@dataclass
class Outcome:
    returncode: int
    output: str
    folder: Path

    @property
    def stored(self):
        """The newest results file. lmms-eval exits with 0 on errors, so that is the proof of a run."""
        files = sorted(self.folder.rglob("*_results.json"))
        assert files, f"lmms-eval wrote no results:\n{self.output[-6000:]}"
        return json.loads(files[-1].read_text())

    @property
    def results(self):
        """`{task: {metric: value}}`."""
        return {
            task: {name.removesuffix(",none"): v for name, v in row.items() if "," in name and "_stderr" not in name}
            for task, row in self.stored["results"].items()
        }

    @property
    def usage(self):
        """The `seconds` and peak `megabytes` of a forked run that ended by itself, imports not counted."""
        return json.loads((self.folder.parent / "usage.json").read_text())

    def log_file(self, task):
        files = [path for path in sorted(self.folder.rglob(f"*_samples_{task}.jsonl")) if "scorings" not in path.parts]
        assert files, f"lmms-eval wrote no samples:\n{self.output[-6000:]}"
        return files[-1]

    def samples(self, task):
        """Our part of each logged sample, with its `score`, by id."""
        lines = [json.loads(line) for line in self.log_file(task).read_bytes().splitlines()]
        return {line["lmms_tasks"]["id"]: {**line["lmms_tasks"], "score": line["score"]} for line in lines}


class Evaluations:
    """Runs lmms-eval in the present environment, from a folder of its own, on the `openai` back end by default."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._count = 0

    def __call__(self, tasks, model, *extra, **options):
        """`model` is a `ScriptedServer`, or the value of `--model_args`."""
        return self.start(tasks, model, *extra, **options).wait()

    def start(self, tasks, model, *extra, backend="openai", name="tested", before=None, output=None):
        """`before` is a module-level function that the new process calls first. `output` is the `--output_path`."""
        arguments, folder = self.arguments(
            tasks, model, [*extra, *(["--output_path", output] if output else [])], backend, name
        )
        if output:  # lmms-eval names its files by the second, and a forked run can end within one.
            last = max((file.stat().st_mtime for file in Path(output).rglob("*_results.json")), default=0)
            time.sleep(max(0, int(last) + 1 - time.time()))
        return self._start(arguments, folder, before, output)

    def with_only(self, *arguments, before=None):
        """With none of the usual arguments."""
        return self.start_with_only(*arguments, before=before).wait()

    def start_with_only(self, *arguments, before=None):
        return self._start(list(map(str, arguments)), self.arguments("", "")[1], before, None)

    def _start(self, arguments, folder, before, output):
        (folder / "output.txt").touch()  # The process may be killed before it opens this.
        # The fork server finds this package through the environment alone.
        os.environ["PYTHONPATH"] = str(ROOT)
        # The fork server starts in whichever test comes first. That test's settings must not hold for all later runs.
        others = {name: value for name, value in os.environ.items() if name not in _READ_ON_IMPORT}
        with mock.patch.dict(os.environ, others | _AS_AT_THE_START, clear=True):
            multiprocessing.forkserver.ensure_running()
        process = _FORKS.Process(target=_evaluate, args=(arguments, dict(os.environ), folder, before))
        process.start()
        return Running(process, folder, output or folder / "out")

    def new_output(self):
        self._count += 1
        return self._folder / f"out{self._count}"

    def on_ranks(self, ranks, tasks, model, *extra):
        """Through `accelerate launch`, in fresh interpreters. Slow."""
        arguments, folder = self.arguments(tasks, model, extra, "openai", "tested")
        launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", str(ranks)]
        launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free_port())]
        environment = {**os.environ, "ACCELERATE_USE_CPU": "true", "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
        return run_fresh([sys.executable, *launch, "-m", "tests.support.cpu_ranks", *arguments], folder, environment)

    def arguments(self, tasks, model, extra=(), backend="openai", name="tested"):
        self._count += 1
        folder = self._folder / f"run{self._count}"
        folder.mkdir(parents=True)
        if not isinstance(model, str):
            model = arguments_of(model, name)
        common = ["--model", backend, "--model_args", model, "--tasks", tasks, "--log_samples"]
        return [*common, "--output_path", str(folder / "out"), *map(str, extra)], folder


@dataclass
class Running:
    process: multiprocessing.Process
    folder: Path
    output: Path

    def wait(self, timeout=400):
        self.process.join(timeout)
        if self.process.exitcode is None:
            self.process.kill()
            raise TimeoutError((self.folder / "output.txt").read_text()[-6000:])
        return Outcome(self.process.exitcode, (self.folder / "output.txt").read_text(errors="replace"), self.output)

    def kill(self):
        self.process.kill()
        return self.wait()


def arguments_of(server, name="tested"):
    return f"model={name},base_url={server.url},api_key=tested-key,max_retries=1,retry_backoff_s=0"


def switched_off():
    """For `before=`: as under `LMMS_TASKS_DISABLE=1`, which the warm process was started without."""
    from lmms_eval import utils
    from lmms_eval.tasks import TaskManager

    os.environ["LMMS_TASKS_DISABLE"] = "1"
    for name in ("task_index", "all_tasks", "all_groups", "all_subtasks"):
        setattr(TaskManager, name, property(getattr(TaskManager, name).fget.__wrapped__))
    utils.load_yaml_config = utils.load_yaml_config.__wrapped__
    for name in ("_config_is_python_task", "load_task_or_group", "load_config"):
        setattr(TaskManager, name, getattr(TaskManager, name).__wrapped__)


def with_lmms_evals_own_requests():
    """For a baseline: our tasks' prompts go the stock way, past our loop and the journal. Nothing is scored."""
    from lmms_tasks.harness.task import BenchmarkTask

    del BenchmarkTask.construct_requests


def run_fresh(command, folder, environment=None):
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=500)
    return Outcome(done.returncode, done.stdout + done.stderr, folder / "out")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _evaluate(arguments, environment, folder, before):
    from tests.support import warm

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    log = os.open("output.txt", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore Ctrl-C.
    sys.argv = ["lmms_eval", *arguments]
    if before:
        before()
    start = time.monotonic()
    warm.lmms_eval.__main__.cli_evaluate()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    (folder / "usage.json").write_text(json.dumps({"seconds": time.monotonic() - start, "megabytes": peak}))
