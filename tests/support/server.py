"""A scripted HTTP server on loopback, which speaks OpenAI's chat API unless told otherwise."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """What a script may return in place of a plain string. A body of None drops the connection."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", model="scripted", prompt_tokens=10, **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5, "total_tokens": prompt_tokens + 5}
    return Reply(
        {"id": "c", "object": "chat.completion", "created": 0, "model": model, "choices": [choice], "usage": usage}
    )


def error(status, code=None, message="scripted error", headers=None, **fields):
    return Reply({"error": {"message": message, "code": code, **fields}}, status, headers or {})


def with_context(script, characters):
    """`script`, on a server that refuses a longer prompt as vLLM does."""
    too_long = error(400, 400, f"Input length exceeds model's maximum context length ({characters}).")
    return lambda call: too_long if len(call.text) > characters else script(call)


DROP = Reply(None)
QUOTA_SPENT = error(429, "credit_balance_exhausted", "No credit left", type="insufficient_quota")
FILTERED = error(400, "content_filter", "Blocked by the content management policy")


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    raw: bytes
    arrived: float = field(default_factory=time.monotonic)
    answered: float | None = None

    def __post_init__(self):
        self.body = json.loads(self.raw) if "json" in self.headers.get("content-type", "") and self.raw else None

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def parts(self):
        contents = [message["content"] for message in self.messages]
        return [part for c in contents for part in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]

    @property
    def text(self):
        """All text of all messages."""
        return "\n".join(part["text"] for part in self.parts if part["type"] == "text")

    @property
    def images(self):
        return [part["image_url"]["url"] for part in self.parts if part["type"] == "image_url"]

    @property
    def is_preflight(self):
        return isinstance(self.body, dict) and "messages" in self.body and self.text.startswith("Reply with OK.")


class ScriptedServer:
    """Answers each request with `script(call)`: a string, which becomes a chat completion, or a `Reply`.

    A judge's preflight goes to `preflight`, `model_card` and `models` instead, and is not among `calls`.
    Each of `models` is an id, or a whole entry of the server's list.
    """

    def __init__(self, script, delay=0.0):
        self.script, self.delay = script, delay
        self.preflight = lambda call: "OK"
        self.model_card = error(404)
        self.models = ["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-5"]
        self.calls, self.preflights = [], []
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.respond = self._respond
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def has_loaded(self, root="Qwen/Baker-8B", name="tested"):
        """List a model as vLLM does, which says what is behind its name."""
        self.models = [{"id": name, "object": "model", "owned_by": "vllm", "root": str(root), "parent": None}]
        return self

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def _respond(self, call):
        if call.method == "GET" and "/models/" in call.path:
            return self.model_card
        if call.method == "GET" and call.path.partition("?")[0].endswith("/models"):
            if isinstance(self.models, Reply):
                return self.models
            entries = [{"id": each, "object": "model"} if isinstance(each, str) else each for each in self.models]
            return Reply({"object": "list", "data": entries})
        if call.is_preflight:
            self.preflights.append(call)
            return self.preflight(call)
        with self._lock:
            self.calls.append(call)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            time.sleep(self.delay)
            return self.script(call)
        finally:
            call.answered = time.monotonic()
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        import sys

        if not isinstance(sys.exc_info()[1], ConnectionError):  # Clients time out and get killed on purpose.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.respond(Call(self.command, self.path, headers, raw)) if len(raw) == length else DROP
        reply = completion(reply) if isinstance(reply, str) else reply
        if reply.body is None:
            self.close_connection = True
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass
