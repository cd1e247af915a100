"""A loopback server with the part of the Hub's HTTP API that reading uses."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "0123456789abcdef0123456789abcdef01234567"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        route = re.match(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/?]+)/?([^?]*)", self.path)
        repo, action, revision, file = route.groups()
        if repo not in hub.repositories:
            return self.reply(401, X_Error_Code="RepoNotFound")
        if revision not in ("main", "0123456", COMMIT):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        files = {path.name: path.read_bytes() for path in hub.repositories[repo].iterdir() if path.is_file()}
        if action == "revision":
            return self.reply(200, json.dumps({"id": repo, "sha": COMMIT}).encode())
        if action == "tree":
            return self.reply(200, json.dumps([_entry(name, data) for name, data in files.items()]).encode())
        if repo in hub.gated:
            return self.reply(403, X_Error_Code="GatedRepo")
        data, span = files[file], re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if self.command == "GET" and not span:
            hub.downloads.append((file, revision))
        part = data[int(span[1]) : int(span[2]) + 1] if span else data
        return self.reply(
            206 if span else 200, part, ETag=f'"{hashlib.sha256(data).hexdigest()}"', X_Repo_Commit=COMMIT
        )

    do_HEAD = do_GET


def _entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return entry | ({"lfs": lfs} if name.endswith((".bin", ".safetensors")) else {})


@contextlib.contextmanager
def serve(home, repositories, gated=()):
    """`env` points a client at the server, with a cache of its own. `downloads` lists the files sent whole."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.repositories, hub.gated, hub.downloads = repositories, gated, []
        hub.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
        }
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
