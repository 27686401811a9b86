"""The self-test's questions, and a server on loopback that plays the tested model and the judge."""

import base64
import csv
import io
import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from PIL import Image

TESTED, JUDGE = "scripted-model", "scripted-judge"


@dataclass(frozen=True)
class Case:
    """The reply to a question whose key is C, and the score that it must get. None is unscored."""

    name: str
    reply: str | None
    score: int | None
    finish_reason: str = "stop"


CASES = (
    Case("a right answer", r"\boxed{C}", 1),
    Case("a wrong answer", r"\boxed{A}", 0),
    Case("a right answer after a blank line", "Six times six.\n\n\\boxed{C}", 1),
    Case("a right answer after a wrong thought", r"<think>\boxed{A}</think>\boxed{C}", 1),
    Case("an answer that the judge accepts", "Six squared.", 1),
    Case("an answer that the judge rejects", "Four squared.", 0),
    Case("a blank reply", "", 0),
    Case("a reply with no content", None, 0),
    Case("a reply that was cut off in a draft", "The answer is C", 0, "length"),
    Case("a reply that was cut off after its box", r"\boxed{C} since", 1, "length"),
    Case("a filtered reply", "", None, "content_filter"),
)
FIGURES = {"accuracy": 50, "coverage": 10 / 11}


def write_questions(file: Path) -> None:
    """Write the self-test's questions in the form of CSVQA's table. A question's id is the number of its case."""
    Image.new("RGB", (32, 32), "white").save(picture := io.BytesIO(), "PNG")
    labels = {"answer": "C", "question_type": "multiple-choice", "category": "Math", "difficulty": "easy"}
    rows = []
    for number in range(len(CASES)):
        texts = {"question": f"Case {number}: what is the area?", "A": "16", "B": "24", "C": "36", "D": "48"}
        columns = {f"{language}_{part}": text for language in ("zh", "en") for part, text in texts.items()}
        rows.append({"id": str(number), "image": base64.b64encode(picture.getvalue()).decode(), **labels, **columns})
    with file.open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)


@contextmanager
def serving() -> Iterator[str]:
    """Run the scripted server, and yield its address."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _reply_to(request: dict[str, Any]) -> tuple[str | None, str]:
    """The content and the `finish_reason` of the scripted reply to a request."""
    messages = json.dumps(request["messages"])
    if request["model"] == JUDGE:
        return json.dumps({"check": int("Six squared." in messages)}), "stop"
    number = re.search(r"Case (\d+):", messages)
    if number is None or "data:image/" not in messages:
        return "The question or its picture did not reach the model.", "stop"
    case = CASES[int(number[1])]
    return case.reply, case.finish_reason


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # All questions come at once.


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._send({"object": "list", "data": [{"id": name, "object": "model"} for name in (TESTED, JUDGE)]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content, finish_reason = _reply_to(request)
        choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        self._send({"object": "chat.completion", "model": request["model"], "choices": [choice], "usage": usage})

    def _send(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since a line for each request would bury the run's last error."""
