"""OpenAI's Batch API: half the price, within a day."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import openai

from judges.client.backends.api import ApiBackend
from judges.client.batch_lines import ROUTE, read_result, request_line
from judges.client.chat import Completion, Request
from judges.client.client import Client
from judges.client.gate import Transient, call_alone
from judges.client.models import Price
from judges.client.store import FORMAT_VERSION, fingerprint, write_atomically
from judges.outcomes import Reason, SetupError, Unscored

T = TypeVar("T")
Answers = dict[str, Completion | Unscored]

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
SUBMISSIONS = 3
FIRST_POLL, LONGEST_POLL = 0.2, 60.0
QUEUE_FULL = "token_limit_exceeded"
FINAL_STATES = ("completed", "failed", "expired", "cancelled")

log = logging.getLogger(__name__)


class _QueueFull(Transient):
    """The batch would take the account past its limit on queued tokens. It cost nothing."""


@dataclass
class _Job:
    """A batch job. It is noted on disk before it is paid for, so that an interrupted run finds it again."""

    model: str
    file_id: str
    keys: list[str]
    batch_id: str | None = None
    """None until the batch is made. Empty if the service refused to make it because its queue was full."""
    version: int = FORMAT_VERSION


class Batches:
    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder / fingerprint(client.options.endpoint.address)[:16]
        self._collected: set[Path] = set()
        self._answers: Answers = {}
        self._most_requests = MOST_REQUESTS
        self._block: Unscored | None = None
        """Set once the provider has blocked the account. Nothing more is sent."""

    def answer(self, requests: Mapping[str, Request]) -> Answers:
        """An answer or a failure for each request. Jobs of an earlier, interrupted run are collected first."""
        self._collect([job for job in self._earlier_jobs() if requests.keys() & job.keys])
        for _ in range(SUBMISSIONS):
            missing = [request for key, request in requests.items() if self._is_open(key)]
            with ExitStack() as reservations:
                affordable = [request for request in missing if self._reserve(request, reservations)]
                self._send(affordable)
        if account := self._client.ledger.close_account():
            log.info("Batches: %s.", account)
        return {key: self._answers[key] for key in requests}

    def forget(self) -> None:
        """Delete the notes of the collected jobs. Call this once their answers are in the cache."""
        for path in self._collected:
            path.unlink(missing_ok=True)

    def _send(self, requests: list[Request]) -> None:
        """Submit the requests as batch files, all at once, and collect the answers.

        Requests for which the account's queue has no room are sent again in smaller files, one at a time.
        """
        if self._most_requests == MOST_REQUESTS and not self._block:
            self._collect([self._submit(model, lines) for model, lines in self._files(requests)])
            requests = [request for request in requests if isinstance(self._answers[request.key], _QueueFull)]
        while requests:
            if self._block:
                self._answers |= {request.key: self._block for request in requests}
                return
            job = self._submit(*next(self._files(requests)))
            self._collect([job])
            if len(job.keys) == 1 or not isinstance(self._answers[job.keys[0]], _QueueFull):
                sent = set(job.keys)
                requests = [request for request in requests if request.key not in sent]

    def _is_open(self, key: str) -> bool:
        return key not in self._answers or isinstance(self._answers[key], Transient)

    def _reserve(self, request: Request, reservations: ExitStack) -> bool:
        try:
            reservations.enter_context(self._client.ledger.reserve(request, self._price(request.model)))
        except Unscored as failure:
            self._answers[request.key] = failure
            return False
        return True

    def _price(self, model: str) -> Price | None:
        price = self._client.price(model)
        return price.in_batch() if price else None

    def _files(self, requests: list[Request]) -> Iterator[tuple[str, dict[str, bytes]]]:
        """Yield the model and the lines of each batch file. A file has one model, and keeps to the size limits."""
        for model in dict.fromkeys(request.model for request in requests):
            lines: dict[str, bytes] = {}
            size = 0
            for request in (request for request in requests if request.model == model):
                line = json.dumps(request_line(request, self._api(model).body(request))).encode() + b"\n"
                if lines and (len(lines) >= self._most_requests or size + len(line) > MOST_BYTES):
                    yield model, lines
                    lines, size = {}, 0
                lines[request.key] = line
                size += len(line)
            yield model, lines

    def _submit(self, model: str, lines: dict[str, bytes]) -> _Job:
        upload = ("requests.jsonl", b"".join(lines.values()))
        file = self._call(model, lambda: self._api(model).sdk.files.create(file=upload, purpose="batch"))
        job = _Job(model, file.id, list(lines))
        self._note(job)
        self._start(job, may_exist=False)
        return job

    def _start(self, job: _Job, *, may_exist: bool) -> None:
        batches = self._api(job.model).sdk.batches

        def start_once() -> str:
            nonlocal may_exist
            # A reply that was lost, or a kill, may have left the batch made but not noted.
            for batch in batches.list(limit=100).data if may_exist else []:
                if batch.input_file_id == job.file_id:
                    return batch.id
            may_exist = True
            try:
                return batches.create(input_file_id=job.file_id, endpoint=ROUTE, completion_window="24h").id
            except openai.APIStatusError as error:
                if QUEUE_FULL not in str(error.body):
                    raise
                return ""

        job.batch_id = self._call(job.model, start_once)
        self._note(job)
        if job.batch_id:
            log.info("Batch %s has %d requests. The same command resumes it.", job.batch_id, len(job.keys))

    def _collect(self, jobs: list[_Job]) -> None:
        for job in jobs:
            if job.batch_id is None:
                self._start(job, may_exist=True)
        for job in jobs:
            found = self._results(job)
            for key in filter(self._is_open, job.keys):
                self._answers[key] = answer = found[key]
                if isinstance(answer, Completion):
                    self._client.ledger.record(answer, self._price(job.model))
                else:
                    answer.detail = self._client.options.endpoint.redact(answer.detail)
                    if answer.reason is Reason.ACCOUNT_BLOCKED:
                        self._block = answer
            self._collected.add(self._path(job))

    def _results(self, job: _Job) -> Answers:
        if not job.batch_id:
            return dict.fromkeys(job.keys, self._queue_full(job, QUEUE_FULL))
        sdk, wait, seen = self._api(job.model).sdk, FIRST_POLL, None
        while (
            batch := self._call(job.model, lambda: sdk.batches.retrieve(str(job.batch_id)))
        ).status not in FINAL_STATES:
            done = batch.request_counts.completed if batch.request_counts else 0
            if seen != (batch.status, done):
                seen = batch.status, done
                log.info("Batch %s is %s: %d of %d.", batch.id, batch.status, done, len(job.keys))
            time.sleep(wait)
            wait = min(LONGEST_POLL, wait * 1.5)
        errors = "; ".join(str(error.message) for error in (batch.errors.data or [])[:3]) if batch.errors else ""
        detail = f"batch {batch.id} is {batch.status} without it. {errors}".strip()
        left_out = (
            self._queue_full(job, detail) if QUEUE_FULL in str(batch.errors) else Transient(Reason.UNAVAILABLE, detail)
        )
        answers: Answers = dict.fromkeys(job.keys, left_out)
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            content = self._call(job.model, lambda: sdk.files.content(file_id).content)  # noqa: B023
            lines = [json.loads(line) for line in content.splitlines() if line.strip()]
            answers |= {line["custom_id"]: read_result(line) for line in lines}
        return answers

    def _queue_full(self, job: _Job, detail: str) -> Unscored:
        self._most_requests = max(1, min(self._most_requests, len(job.keys) // 2))
        log.info(
            "Too many tokens are queued. Batches now go one at a time, with %d requests each.", self._most_requests
        )
        return _QueueFull(Reason.RATE_LIMITED, detail)

    def _call(self, model: str, work: Callable[[], T]) -> T:
        def attempt() -> T:
            with self._api(model).translated_errors():
                return work()

        try:
            return call_alone(attempt, self._client.options.retries)
        except Unscored as trouble:
            raise SetupError(
                f"The Batch API at {self._client.address(model)} failed ({trouble}). The same command resumes; "
                f"to give up the jobs noted so far, remove {self._folder}. vLLM takes a file of requests instead."
            ) from None

    def _api(self, model: str) -> ApiBackend:
        backend = self._client.backend(model)
        if not isinstance(backend, ApiBackend):
            raise SetupError(f"{model} runs in this process, where it is batched anyway. Ask it live.")
        return backend

    def _path(self, job: _Job) -> Path:
        return self._folder / f"{fingerprint(job.file_id)[:16]}.json"

    def _note(self, job: _Job) -> None:
        try:
            write_atomically(self._path(job), json.dumps(asdict(job)).encode(), private=True)
        except OSError as error:
            raise SetupError(f"Batch jobs cannot be noted in {self._folder} ({error}). Make it writable.") from None

    def _earlier_jobs(self) -> list[_Job]:
        jobs = []
        for path in sorted(set(self._folder.glob("*.json")) - self._collected):
            try:
                jobs.append(_Job(**json.loads(path.read_bytes())))
            except (OSError, ValueError, TypeError):
                log.warning("%s is damaged, so its batch cannot be resumed.", path)
        return jobs
