"""A loopback server that speaks the Hub's HTTP and LFS protocol, and fails when told to."""

import base64
import contextlib
import hashlib
import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

from tests.support.hub_state import Repository, entry, is_large, sha256_of

WRITE_TOKEN, READ_TOKEN, NARROW_TOKEN = (f"hf_{letter * 34}" for letter in "wrn")
CI_TOKEN = "hf_jwt_" + "eyJhbGci.eyJzdWIi.c2lnbmF0dXJl"  # of a Trusted Publisher, which is no user
FINE_GRAINED = (
    "Please enable access to public gated repositories in your fine-grained token settings to view this repository."
)
ROLES = {WRITE_TOKEN: "write", CI_TOKEN: "write", READ_TOKEN: "read", NARROW_TOKEN: "fineGrained"}
LICENCES = ("apache-2.0", "mit", "gemma", "other")
_REPO = r"(?P<repo>[^/]+/[^/]+)"
_API = rf"/api/(?:models|datasets)/{_REPO}"
ROUTES = {
    "whoami": r"GET /api/whoami-v2",
    "check_card": r"POST /api/validate-yaml",
    "create": r"POST /api/repos/create",
    "info": rf"GET {_API}(?:/revision/(?P<revision>[^/]+))?",
    "tree": rf"GET {_API}/tree/(?P<revision>[^/]+)/?",
    "discussions": rf"GET {_API}/discussions",
    "preupload": rf"POST {_API}/preupload/(?P<revision>[^/]+)",
    "commit": rf"POST {_API}/commit/(?P<revision>[^/]+)",
    "branch": rf"POST {_API}/branch/(?P<name>[^/]+)",
    "tag": rf"POST {_API}/tag/(?P<revision>[^/]+)",
    "batch": rf"POST /{_REPO}\.git/info/lfs/objects/batch",
    "put": r"PUT /lfs/(?P<oid>\w+)(?:/(?P<part>\d+))?",
    "verify": r"POST /lfs/verify",
    "complete": r"POST /lfs/(?P<oid>\w+)",
    "download": rf"(?:GET|HEAD) (?:/datasets)?/{_REPO}/resolve/(?P<revision>[^/]+)/(?P<file>.+)",
}
WRITES = ("create", "commit", "branch", "tag", "batch", "put", "complete")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        if self.mute:
            return self.hang_up()
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        return self.command == "HEAD" or self.wfile.write(body)

    def hang_up(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def route(self):
        hub, request = self.server, f"{self.command} {urlsplit(self.path).path}"
        name, match = next((name, match) for name, path in ROUTES.items() if (match := re.fullmatch(path, request)))
        found = {
            key: value and unquote(value) for key, value in match.groupdict("main" if name == "info" else None).items()
        }
        self.length = int(self.headers.get("Content-Length", 0))
        self.token = self.headers.get("Authorization", "")[7:]
        self.role = ROLES.get(self.token)
        self.body = b"" if name == "put" else self.rfile.read(self.length)
        hub.requests.append(name)
        fault = hub.faults[name].pop(0) if hub.faults.get(name) else None
        fault = fault(self) if callable(fault) else fault
        self.mute = fault == "lose the reply"
        if fault == "drop":
            return self.hang_up()
        if fault == "stay silent":
            return self.rfile.read()  # until the client hangs up
        if fault == "cut short":
            return self.reply(200, b"x", Content_Length=1000)
        if isinstance(fault, int | tuple):
            status, headers = fault if isinstance(fault, tuple) else (fault, {"Retry-After": 0})
            self.rfile.read(self.length if name == "put" else 0)
            return self.reply(status, {"error": headers.get("X-Error-Message", "injected")}, **headers)
        if name in ("create", "commit", "branch", "tag", "batch") and self.role != "write":
            return self.reply(403 if self.role else 401, {"error": "You don't have the rights to do that."})
        if "repo" in found:
            self.name, self.repo = found["repo"], hub.repositories.get(found.pop("repo"))
            if self.repo is None or (self.repo.private and not self.role):
                return self.reply(404 if self.role else 401, X_Error_Code="RepoNotFound")
        if "revision" in found and not self.repo.resolve(found["revision"]):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        return getattr(self, name)(**found)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def whoami(self):
        orgs = [{"name": "my-org", "roleInOrg": "write"}, {"name": "watched", "roleInOrg": "read"}]
        me = {"name": "me", "orgs": orgs, "auth": {"accessToken": {"role": self.role}}}
        if self.role and self.token != CI_TOKEN:
            return self.reply(200, me)
        return self.reply(401, {"error": "Invalid credentials in Authorization header"})

    def check_card(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("\n---")[0])
        errors = [] if metadata.get("license", "mit") in LICENCES else ['"license" must be one of the known ones']
        errors += [] if re.fullmatch(r"\w[\w.-]*/[\w.-]+", metadata.get("base_model", "a/b")) else ["bad base_model"]
        self.reply(400 if errors else 200, {"errors": [{"message": error} for error in errors], "warnings": []})

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if asked["organization"] == "watched":  # only a resource group lets a reader write, to what exists
            return self.reply(403, {"error": "You don't have the rights to create a model under this namespace."})
        if not (existed := name in self.server.repositories):
            self.server.repositories[name] = Repository(asked.get("private", False))
            self.server.push(name, {".gitattributes": "*.bin filter=lfs\n"})
        return self.reply(409 if existed else 200, {"url": f"{self.server.url}/{name}"})

    def info(self, revision):
        self.reply(200, {"id": self.name, "sha": self.repo.resolve(revision), "private": self.repo.private})

    def tree(self, revision):
        deep = "recursive=True" in self.path
        files = [(name, path) for name, path in self.repo.files(revision).items() if deep or "/" not in name]
        start = int(parse_qs(urlsplit(self.path).query).get("cursor", [0])[0])
        end = start + self.server.page_size
        following = f"{self.server.url}{urlsplit(self.path).path}?recursive={deep}&cursor={end}"
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(files) else {}
        self.reply(200, [entry(*file) for file in files[start:end]], **headers)

    def discussions(self):
        common = {"status": "open", "repo": {"name": self.name, "type": "model"}, "author": {"name": "me"}}
        common |= {"isPullRequest": True, "createdAt": "2026-01-01T00:00:00.000Z"}
        found = [{**common, "num": num, "title": title} for num, title in enumerate(self.repo.pull_requests, 1)]
        self.reply(200, {"discussions": found, "count": len(found), "start": 0})

    def download(self, revision, file):
        if self.name in self.server.gated and self.role == "fineGrained":
            return self.reply(403, X_Error_Message=FINE_GRAINED)
        if self.name in self.server.gated:
            return self.reply(403, X_Error_Code="GatedRepo")
        if (path := self.repo.files(revision).get(file)) is None:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=self.repo.resolve(revision))
        data, span = path.read_bytes(), re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if self.command == "GET" and not span:
            self.server.downloads.append((file, revision))
        part = data[int(span[1]) : int(span[2]) + 1] if span else data
        return self.reply(
            206 if span else 200, part, ETag=f'"{sha256_of(path)}"', X_Repo_Commit=self.repo.resolve(revision)
        )

    def preupload(self, revision):
        asked, there = json.loads(self.body), self.repo.files(revision)
        ignored = asked.get("gitIgnore", there[".gitignore"].read_text() if ".gitignore" in there else "").split()
        files = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if is_large(file["path"], file["size"]) else "regular",
                "shouldIgnore": any(file["path"].endswith(pattern.lstrip("*")) for pattern in ignored),
            }
            for file in asked["files"]
        ]
        self.reply(200, {"files": files})

    def batch(self):
        hub, objects = self.server, json.loads(self.body)["objects"]
        for item in (item for item in objects if not (hub.objects / item["oid"]).exists()):
            href, parts = f"{hub.url}/lfs/{item['oid']}", range(1, -(-item["size"] // hub.part_size) + 1)
            header = {"chunk_size": str(hub.part_size), **{str(part): f"{href}/{part}" for part in parts}}
            upload = {"href": href, "header": header if len(parts) > 1 else {}}
            item["actions"] = {"upload": upload, "verify": {"href": f"{hub.url}/lfs/verify"}}
        self.reply(200, {"transfer": "basic", "objects": objects})

    def put(self, oid, part):
        left = self.length
        with (self.server.objects / f"{oid}.{int(part or 0):06}").open("wb") as file:
            while left and (data := self.rfile.read(min(left, 1 << 20))):
                left -= file.write(data)
        return self.reply(400) if left else self.reply(200, ETag=f'"{part}"') if part else self.complete(oid)

    def complete(self, oid):
        whole = self.server.objects / f"whole-{oid}"
        with whole.open("wb") as file:
            for part in sorted(self.server.objects.glob(f"{oid}.*")):
                with part.open("rb") as piece:
                    shutil.copyfileobj(piece, file)
                part.unlink()
        if sha256_of(whole) != oid:
            return self.reply(400, {"error": "The checksum does not match."})
        whole.replace(self.server.objects / oid)
        self.server.received.append(oid)
        return self.reply(200, {})

    def verify(self):
        self.reply(200 if (self.server.objects / json.loads(self.body)["oid"]).exists() else 404, {})

    def commit(self, revision):
        (header, *operations), files = map(json.loads, self.body.splitlines()), dict(self.repo.files(revision))
        if header["value"].get("parentCommit") not in (None, self.repo.resolve(revision)):
            return self.reply(412, {"error": "A commit has happened since. Please refresh and try again."})
        for kind, value in ((operation["key"], operation["value"]) for operation in operations):
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind == "file":
                files[value["path"]] = self.server.keep(base64.b64decode(value["content"]))
            elif (self.server.objects / value["oid"]).exists():
                files[value["path"]] = self.server.objects / value["oid"]
            else:
                return self.reply(400, {"error": "An LFS pointer pointed to a file that does not exist."})
        url = f"{self.server.url}/{self.name}"
        if "create_pr=1" in self.path:
            self.repo.pull_requests.append(header["value"]["summary"])
            revision = f"refs/pr/{len(self.repo.pull_requests)}"
        oid, proposal = self.repo.commit(revision, files), f"{url}/discussions/{len(self.repo.pull_requests)}"
        return self.reply(200, {"commitOid": oid, "commitUrl": f"{url}/commit/{oid}", "pullRequestUrl": proposal})

    def branch(self, name):
        self.new_ref(name, json.loads(self.body).get("startingPoint", "main"))

    def tag(self, revision):
        self.new_ref(json.loads(self.body)["tag"], revision)

    def new_ref(self, name, revision):
        existed = name in self.repo.refs
        self.repo.refs.setdefault(name, self.repo.resolve(revision))
        self.reply(409 if existed else 200, {})


class Hub(ThreadingHTTPServer):
    """`env` points a client at it, with a cache of its own. `downloads` lists the files sent whole.

    `faults[route]` is used up one request at a time: a status, a status with its headers, "drop", "cut short",
    "stay silent", "lose the reply", None for no fault, or a function of the handler that returns one of these.
    """

    def __init__(self, home, folders, gated):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.objects, self.part_size = f"http://127.0.0.1:{self.server_port}", home / "objects", 200_000
        self.page_size = 10  # the Hub's is 1,000; with this, every test of a whole model reads several pages
        self.objects.mkdir(parents=True, exist_ok=True)
        self.repositories, self.gated = {name: Repository.of(folder) for name, folder in folders.items()}, gated
        self.downloads, self.requests, self.received, self.faults = [], [], [], {}
        self.env = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_TOKEN": ""}

    @property
    def writes(self):
        return [name for name in self.requests if name in WRITES]

    def keep(self, data):
        (path := self.objects / hashlib.sha256(data).hexdigest()).write_bytes(data)
        return path

    def push(self, name, texts):
        """As the repository's owner would in a browser."""
        repo = self.repositories.setdefault(name, Repository())
        files = repo.files() if repo.refs else {}
        return repo.commit("main", files | {file: self.keep(text.encode()) for file, text in texts.items()})


@contextlib.contextmanager
def serve(home, folders, gated=()):
    with Hub(home, folders, gated) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
