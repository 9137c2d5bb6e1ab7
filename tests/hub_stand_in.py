"""As much of the Hugging Face Hub as pushing and loading a model needs."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

TOKEN = "hf_test"


def hub_handler(repos, public=()):
    """A handler over `repos`: {repo: {revision: {file: bytes}}}. Only `public` ones are public."""

    class Hub(BaseHTTPRequestHandler):
        def reply(self, content, status=200, **headers):
            body = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def refused(self):
            if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                self.reply({"error": "Unauthorised"}, 401, X_Error_Code="RepoNotFound")
                return True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            parts, base = urlsplit(self.path).path.split("/"), f"http://{self.headers['Host']}"
            if parts[2] == "validate-yaml":
                return self.reply({})
            if self.refused():
                return
            if parts[2] == "repos":
                repo = "{organization}/{name}".format(**json.loads(body))
                repos.setdefault(repo, {})
                return self.reply({"url": f"{base}/{repo}"})
            if parts[5] == "preupload":
                files = json.loads(body)["files"]
                return self.reply(
                    {"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]}
                )
            repo, commit = "/".join(parts[3:5]), hashlib.sha1(body).hexdigest()
            files = [
                line["value"]
                for line in map(json.loads, body.splitlines())
                if line["key"] == "file"
            ]
            content = {file["path"]: base64.b64decode(file["content"]) for file in files}
            repos[repo][commit] = repos[repo][parts[6]] = repos[repo].get(parts[6], {}) | content
            self.reply({"commitUrl": f"{base}/{repo}/commit/{commit}", "commitOid": commit})

        def do_GET(self):
            if self.refused():
                return
            if self.path.startswith("/api/models/"):
                repo = "/".join(urlsplit(self.path).path.split("/")[3:5])
                return self.reply({"id": repo, "private": repo not in public})
            if self.path.startswith("/forbidden/"):
                return self.reply({}, 403)
            _, account, name, _, revision, file = [*self.path.split("/"), *[""] * 5][:6]
            revisions = repos.get(f"{account}/{name}", {})
            if file not in revisions.get(revision, {}):
                kind = "Entry" if f"{account}/{name}" in repos else "Repo"
                return self.reply({}, 404, X_Error_Code=f"{kind}NotFound")
            commit = next(
                key for key in revisions if len(key) == 40 and revisions[key] is revisions[revision]
            )
            content = revisions[revision][file]
            self.reply(content, ETag=f'"{hashlib.sha1(content).hexdigest()}"', X_Repo_Commit=commit)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    return Hub
