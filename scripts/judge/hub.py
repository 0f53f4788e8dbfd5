"""Runs Seam and huggingface_hub against one mock hub, and compares their requests and caches.

Each case runs in a home folder of its own, so no real token or cache is touched.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from common import ROOT, Scoreboard, seam_binary

REPO, FILE, COMMIT = "owner/model", "tiny.gguf", "a" * 40
WEIGHTS = (ROOT / "internal/demo/tinyllm/tiny.gguf").read_bytes()

DOWNLOAD = """
import sys
from huggingface_hub import hf_hub_download
hf_hub_download(sys.argv[1], sys.argv[2], revision=sys.argv[3])
"""

Answer = tuple[int, dict[str, str]]


@dataclass
class Request:
    method: str
    path: str
    token: str | None
    at: float


class Hub(ThreadingHTTPServer):
    """Serves one file as the hub does a large one. Scripted answers come first."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers: list[Answer] = []
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, path: str) -> Answer:
        if self.answers:
            return self.answers.pop(0)
        if not path.endswith("/" + FILE):
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
        digest = hashlib.sha256(WEIGHTS).hexdigest()
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{digest}"'}


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        status, headers = 404, dict[str, str]()
        if "/resolve/" in self.path:
            token = self.headers["Authorization"]
            self.server.requests.append(Request(self.command, self.path, token, time.monotonic()))
            status, headers = self.server.answer(self.path)
        body = WEIGHTS if status == 200 else b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass
class Case:
    name: str
    variables: dict[str, str] = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)
    revision: str = "main"
    # The other client has fetched the file before.
    cached: bool = False
    # Ask for a folder's config.json, and compare only what is recorded of that.
    settings: bool = False


GONE = {"X-Error-Code": "EntryNotFound"}
CASES = [
    Case("defaults"),
    Case("HF_HOME with a tilde", {"HF_HOME": "~/hf"}),
    Case("variables in a path", {"HF_HUB_CACHE": "${HOME}/$UNSET_NAME"}),
    Case("XDG_CACHE_HOME", {"XDG_CACHE_HOME": "~/x"}),
    Case("HUGGINGFACE_HUB_CACHE", {"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HOME": "~/hf"}),
    Case("both caches", {"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/new"}),
    Case("a saved token", {"HF_TOKEN_PATH": "~/saved"}),
    Case("the older token", {"HF_TOKEN_PATH": "~/saved", "HUGGING_FACE_HUB_TOKEN": "b"}),
    Case("no implicit token", {"HF_TOKEN": "a", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}),
    Case("no links", {"HF_HUB_DISABLE_SYMLINKS": "1"}),
    Case("offline", {"TRANSFORMERS_OFFLINE": "YES"}),
    Case("offline and cached", {"HF_HUB_OFFLINE": "1"}, cached=True),
    Case("online after all", {"TRANSFORMERS_OFFLINE": "1", "HF_HUB_OFFLINE": "0"}),
    Case("cached", cached=True),
    Case("a commit", revision=COMMIT, cached=True),
    Case("a pull request", revision="refs/pr/1"),
    Case("a branch with a slash", revision="team/v2"),
    Case("a rate limit", answers=[(429, {"RateLimit": '"resolvers";r=0;t=2'})] * 2),
    Case("a login page", answers=[(200, {})], cached=True),
    Case("a proxy's 404", answers=[(404, {})], cached=True),
    Case("a lapsed token", answers=[(401, {})], cached=True),
    Case("a lost branch", answers=[(404, {"X-Error-Code": "RevisionNotFound"})], cached=True),
    Case("absent", settings=True),
    Case("absent by a proxy", answers=[(404, {})], settings=True),
    Case("absent without a code", answers=[(404, {"X-Repo-Commit": COMMIT})], settings=True),
    Case("absent without a commit", answers=[(404, GONE)], settings=True),
]


def fetch(client: str, case: Case, home: Path, hub: Hub) -> bool:
    command = [sys.executable, "-c", DOWNLOAD, REPO]
    command += ["config.json" if case.settings else FILE, case.revision]
    if client == "seam":
        revision = case.revision if "refs/" in case.revision else quote(case.revision, safe="")
        name = f"hf:{REPO}@{revision}" + ("" if case.settings else "/" + FILE)
        command = [str(seam_binary()), "tokenize", name, "--prompt", "hello"]
    variables = {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
    }
    done = subprocess.run(
        command, env=variables | case.variables, cwd=home, capture_output=True, check=False
    )
    return done.returncode == 0


def tree(home: Path) -> dict[str, str]:
    """Each file of the cache with its contents' hash, or its link's target."""
    return {
        str(path.relative_to(home)): (
            str(path.readlink())
            if path.is_symlink()
            else hashlib.sha256(path.read_bytes()).hexdigest()
        )
        for path in sorted(home.rglob("*"))
        if path.is_file() and "models--" in str(path) and ".locks" not in path.parts
    }


def observe(client: str, other: str, case: Case, hub: Hub) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "saved").write_text("from-file\n")
        hub.answers = []
        if case.cached and not fetch(other, Case("", revision=case.revision), home, hub):
            raise RuntimeError(f"{other} could not fill the cache")
        hub.answers, hub.requests = list(case.answers), []
        succeeded, files, requests = fetch(client, case, home, hub), tree(home), hub.requests
        if case.settings:
            return {"marks": [name for name in files if name.endswith("/config.json")]}
        return {
            "succeeded": succeeded,
            "files": files,
            "first request": [r.path for r in requests[:1]],
            "tokens": {r.token for r in requests},
            "downloads": sum(r.method == "GET" for r in requests),
            "waited": bool(requests) and requests[-1].at - requests[0].at >= 3,
        }


def main() -> None:
    board, hub = Scoreboard(), Hub()
    for case in CASES:
        want, got = observe("python", "seam", case, hub), observe("seam", "python", case, hub)
        board.holds(case.name, want == got, "" if want == got else f"{got}, not {want}")
    board.finish()


if __name__ == "__main__":
    main()
