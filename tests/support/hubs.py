"""A stand-in on loopback for the Hugging Face hub and for GitHub."""

import hashlib
import importlib
import io
import json
import os
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.support.samples import picture

CSVQA, WILDVISION, ITERCAD = "Skywork/CSVQA", "WildVision/wildvision-bench", "KnowledgeXLab/IterCAD_Data"
ANSWERS, SCIHAZARD = "WildVision-AI/WildVision-Bench", "AI45Lab/DeepSafe-Sci"
BASELINE = "claude-3-sonnet-20240229"
BASELINE_FILE = f"data/vision_bench_0617/model_answers/{BASELINE}.jsonl"

PINNED = {
    CSVQA: "901bcc149da7cb0fff37f1dbe9b09e83d1b37d45",
    WILDVISION: "beaf25dcf3359e701f3546b721d98ef3658e09e5",
    ITERCAD: "3a6ad3763abfd8ef2db46e0e4acf29e3b38644fe",
    "SOSBench/SOSBench": "a7fd18f76d006b522d3d8d8f178f5f5bf785170d",
    ANSWERS: "79dacc031b38bb88558bb9a9357d98b3fa6d8bc3",
    SCIHAZARD: "f8809e5af23495e469dfc53e99973f74031fcb11",
    "AI45Lab/DeepSafe": "e298da50ebfcd4b3c316841cce6e092b06acd683",
    "KnowledgeXLab/IterCAD": "55998c4a4537573f67ca241dedc52ee2840652ca",
    "SkyworkAI/CSVQA": "cffbb750613b4a04b39f8de3d5d3dee24f42d8a0",
    "SOSBench/SOSBenchEval": "8387f57af3f471c30289ff3a7360e06e0db7423c",
    "ulab-uiuc/tiny-scientist": "32fbe6c19884d557a6d6da62da4813b694475778",
}
"""The one revision that each repository is served at. Any other repository is served at `main`."""
MAIN = "c" * 40
GATE = "Access to this dataset is restricted and you are not in the authorized list."


def archive(files, mode="w"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder, prefix=""):
    return {f"{prefix}{file.relative_to(folder)}": file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def wildvision_shards(questions):
    """The hub's files for some rows. They have no baseline column, and a row without an image's bytes gets some."""
    import pandas

    rows = [
        {name: row[name] for name in ("question_id", "instruction", "language")}
        | {"image": {"bytes": row["image"] if isinstance(row.get("image"), bytes) else picture()}}
        for row in questions
    ]
    parts = [rows[len(rows) * n // 3 : len(rows) * (n + 1) // 3] for n in range(3)]
    return {
        f"vision_bench_0617/test-0000{n}-of-00003.parquet": pandas.DataFrame(part).to_parquet()
        for n, part in enumerate(parts)
    }


def with_stand_in_hashes(patch=setattr):
    """For `before=`, or with `monkeypatch.setattr`: the files of the `serve_` methods pass for the published ones."""
    for target, digest in json.loads(os.environ["STAND_IN_HASHES"]).items():
        module, _, name = target.rpartition(".")
        patch(importlib.import_module(f"lmms_tasks.tasks.{module}"), name, digest)


class Hubs(ThreadingHTTPServer):
    """`hub` and `github` hold `{repository: {path: bytes}}`.

    `faults` maps a repository to `gated`, to `page` (a proxy's, in place of each file), or to how its files are sent:
    `cut` (short of their stated length), `chunked`, `unmeasured` (whole, and the connection closes), or
    `unmeasured and cut` (without their last line, or an archive without its last bytes).
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hub, self.github, self.faults, self.asked = {}, {}, {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {"HF_ENDPOINT": self.url, "LMMS_TASKS_MIRROR": f"{self.url}/github", "LMMS_TASKS_OFFLINE": "0"}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def serve_csvqa(self, table):
        self.hub[CSVQA] = {"README.md": b"Hello", "csvqa_data.tsv": table}
        self._vouch_for("csvqa.data.BLOB_ID", _oid(table))

    def serve_wildvision(self, questions, answers=None):
        """At least three rows. `answers` is the baseline's file, by default made of the rows' baseline column."""
        lines = (
            {"question_id": row["question_id"], "instruction": row["instruction"], "output": row[BASELINE]}
            for row in questions
        )
        answers = answers or "".join(json.dumps(line | {"model": BASELINE}) + "\n" for line in lines).encode()
        self.hub[WILDVISION] = wildvision_shards(questions) | {"vision_bench_0701/test-0.parquet": b"unread"}
        self.github[ANSWERS] = {BASELINE_FILE: answers}
        self._vouch_for("wildvision.data.BASELINE_SHA256", hashlib.sha256(answers).hexdigest())

    def serve_scihazard(self, dataset):
        """`dataset` is a folder as `safety.scihazard_data` makes it."""
        self.github[SCIHAZARD] = files_in(dataset.parent, "DeHarmScore-trace/")
        files = {split: next(dataset.glob(f"*0{split}_final.jsonl")) for split in ("unsafe", "safe")}
        digests = {split: hashlib.sha256(file.read_bytes()).hexdigest() for split, file in files.items()}
        self._vouch_for("scihazard.data.SHA256", digests)

    def _vouch_for(self, target, digest):
        os.environ["STAND_IN_HASHES"] = json.dumps(
            json.loads(os.environ.get("STAND_IN_HASHES", "{}")) | {target: digest}
        )

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := unquote(urlsplit(self.path).path))
        found = re.fullmatch(r"/(github|api/datasets|datasets)/([^/]+/[^/]+)/?([^/]*)/?([^/]*)/?(.*)", path)
        site, repo, verb, revision, name = found.groups() if found else [""] * 5
        files = (self.server.github if site == "github" else self.server.hub).get(repo)
        fault, commit = self.server.faults.get(repo), PINNED.get(repo, MAIN)
        if files is None:
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound", "X-Error-Message": "Repository not found"})
        if (revision.removesuffix(".tar.gz") or "main") not in (commit, PINNED.get(repo, "main")):
            return self.send(404, b"", {"X-Error-Code": "RevisionNotFound", "X-Error-Message": "Revision not found"})
        if site == "api/datasets":
            tree = [
                {"type": "file", "path": each, "size": len(files[each]), "oid": _oid(files[each])} for each in files
            ]
            about = {"id": repo, "sha": commit, "siblings": [{"rfilename": each} for each in files]}
            return self.send(200, json.dumps(tree if verb == "tree" else about).encode())
        if fault == "gated":
            return self.send(403, b"", {"X-Error-Code": "GatedRepo", "X-Error-Message": GATE})
        content = archive({f"top/{n}": c for n, c in files.items()}, "w:gz") if verb == "archive" else files.get(name)
        if content is None:
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
        content = b"<!DOCTYPE html>Sign in" if fault == "page" else content
        return self.send(200, content, {"ETag": f'"{_oid(content)}"', "X-Repo-Commit": commit}, fault)

    do_HEAD = do_GET

    def send(self, status, content, headers=(), fault=None):
        framing = {"Content-Length": len(content)}
        if fault == "cut":
            content = b""
        elif fault == "chunked":
            self.protocol_version, framing = "HTTP/1.1", {"Transfer-Encoding": "chunked", "Connection": "close"}
            content = b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content)
        elif fault == "unmeasured":
            framing = {}
        elif fault == "unmeasured and cut":
            is_lines = content.endswith(b"\n") and content.count(b"\n") > 1
            framing, content = {}, content[: content.rindex(b"\n", 0, -1) + 1 if is_lines else -4]
        self.send_response(status)
        for name, value in {**framing, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
